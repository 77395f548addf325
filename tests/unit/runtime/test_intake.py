from concurrent.futures import Future
from unittest.mock import Mock

import pytest

from scanwarden.runtime import intake
from scanwarden.runtime.alternating_executor import AlternatingExecutor
from scanwarden.storage.tables import InstanceRow
from tests.support.dicom import build_axial_series


@pytest.mark.parametrize(("is_spare_free", "expected"), [(True, [2, 2]), (False, [4, 0])])
def test_a_backlog_uses_the_spare_reader_only_while_it_is_free(is_spare_free, expected):
    readers = [Mock(**{"submit.return_value": Future()}) for _ in range(2)]
    executor = AlternatingExecutor(*readers, lambda: is_spare_free)
    for _ in range(4):
        executor.submit(print)
    assert [reader.submit.call_count for reader in readers] == expected


def test_a_batch_is_indexed_again_after_a_failure(start_service, monkeypatch):
    *images, last = build_axial_series(range(3))
    (service := start_service()).receive(images)
    with monkeypatch.context() as patch:
        patch.setattr(intake, "index_instances", Mock(side_effect=OSError))
        with pytest.raises(OSError):  # noqa: PT011
            service.advance(0)
    service.receive([last])
    service.advance(0)
    assert len(service.select(InstanceRow)) == 3
