from itertools import count, islice

from hypothesis import given
from hypothesis import strategies as st

from scanwarden.utils.sequences import DiskBackedList, prefetch_jobs


@given(st.lists(st.text() | st.integers(), min_size=1))
def test_a_disk_backed_list_behaves_like_a_list(items):
    disk_list = DiskBackedList(items[:-1])
    assert list(disk_list) == items[:-1]
    disk_list.append(items[-1])
    assert (list(disk_list), disk_list[-1], len(disk_list)) == (items, items[-1], len(items))


def test_prefetching_preserves_order_and_is_bounded():
    started = []
    jobs = prefetch_jobs(lambda item: started.append(item) or -item, count())
    assert list(islice(jobs, 1000)) == [(item, -item) for item in range(1000)]
    assert 1000 < len(started) < 1500
