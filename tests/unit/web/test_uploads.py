import gzip
from io import BytesIO
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from pydicom import Dataset, dcmwrite

from scanwarden.network.transfer import RefusalReason
from scanwarden.storage.spool import Spool
from scanwarden.web.uploads import Upload
from tests.support.archives import encode_series, encode_tar, encode_zip
from tests.support.dicom import build_image

SERIES = encode_series()


@pytest.fixture
def upload_parts(settings, tmp_path):
    """A function that returns the outcomes of its parts, and the bytes of the stored objects."""

    def upload_parts(*parts, min_free_bytes=0):
        spool = Spool(tmp_path, min_free_bytes, SimpleNamespace(now=lambda: 1.0))
        upload = Upload(Mock(data=Mock(spool=spool), settings=settings), is_bulk=False)
        for part in parts:
            upload.begin_part()
            upload.write_chunk(part, 0, len(part))
            upload.end_part()
        upload.commit_objects()
        upload.discard_objects()
        assert not list(tmp_path.glob("partial/*"))
        return upload.outcomes, {path.read_bytes() for path in tmp_path.glob("inbox/*")}

    return upload_parts


def test_containers_are_replaced_by_their_objects(upload_parts):
    dataset = Dataset(dict(build_image(SOPInstanceUID="1.5").items()))
    dcmwrite(buffer := BytesIO(), dataset, implicit_vr=True, little_endian=True)
    nested = encode_zip([("a.tgz", encode_tar(SERIES[1:], "gz"))])
    outcomes, stored = upload_parts(gzip.compress(SERIES[0][1]), nested, buffer.getvalue())
    assert stored == {*dict(SERIES).values(), buffer.getvalue()}
    assert [(o.part_number, o.refusal) for o in outcomes] == [(n, None) for n in (1, 2, 2, 3)]
    assert outcomes[-1].uids[1] == "1.5"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"7z\xbc\xaf\x27\x1c", "It is a 7z archive"),
        (encode_zip(SERIES)[:-30], "It is a truncated or damaged archive"),
        (encode_zip([("README", b"text")]), "It holds no DICOM file"),
        (encode_zip([("a/b.nii", b"\x00")]), "a/b.nii: It is a volume file"),
        (encode_zip([("a.dcm", b"text")]), "a.dcm: It is not a DICOM file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_part_that_is_not_read_has_its_cause(content, expected, upload_parts):
    (outcome,), stored = upload_parts(content)
    assert (outcome.refusal, stored) == (RefusalReason.NOT_DICOM, set())
    assert outcome.explanation.startswith(expected)


def test_an_archive_on_a_full_disk_can_be_sent_again(upload_parts):
    (outcome,), stored = upload_parts(encode_zip(SERIES), min_free_bytes=1 << 60)
    assert (outcome.refusal, stored) == (RefusalReason.DISK_FULL, set())
