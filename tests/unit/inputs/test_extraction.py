import bz2
import gzip
import lzma
import stat
import tarfile
import zipfile
from compression import zstd
from functools import partial, reduce

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scanwarden.inputs import archives, extraction
from scanwarden.inputs.entries import FileKind
from scanwarden.inputs.workspace import Workspace
from tests.support.archives import encode_series, encode_tar, encode_zip, write_files

SERIES = encode_series()
IMAGE = SERIES[0][1]
ENCODERS = {
    "zip": encode_zip,
    "zip-stored": partial(encode_zip, compression=zipfile.ZIP_STORED),
    "zip-bzip2": partial(encode_zip, compression=zipfile.ZIP_BZIP2),
    "tar": encode_tar,
    **{f"tar-{name}": partial(encode_tar, compression=name) for name in ("gz", "bz2", "xz", "zst")},
}
reuse_fixtures = settings(
    max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def read_dicom_files(entries):
    return {n: e.path.read_bytes() for n, e in entries.items() if e.kind is FileKind.DICOM}


@pytest.mark.parametrize("name", ["export", "export.dcm", "export.zip.txt"])
@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_an_archive_is_recognized_by_its_content(encode, name, tmp_path, walk_path):
    (tmp_path / name).write_bytes(encode(SERIES))
    assert read_dicom_files(walk_path()) == {f"{name}/{member}": data for member, data in SERIES}


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd])
def test_a_compressed_file_keeps_its_own_path(module, tmp_path, walk_path):
    (tmp_path / "1.dcm.gz").write_bytes(module.compress(IMAGE))
    assert read_dicom_files(walk_path()) == {"1.dcm.gz": IMAGE}


def test_nested_archives_are_read(tmp_path, walk_path):
    inner = encode_tar([("1.gz", gzip.compress(IMAGE))], "gz")
    (tmp_path / "a.zip").write_bytes(encode_zip([("b\\c.tgz", inner)]))
    assert read_dicom_files(walk_path()) == {"a.zip/b/c.tgz/1.gz": IMAGE}


def test_a_compressed_file_may_hold_a_zip_or_another_compressed_file(tmp_path, walk_path):
    files = [("a.zip.gz", encode_zip([("1", IMAGE)])), ("b", gzip.compress(IMAGE))]
    write_files(tmp_path, [(name, gzip.compress(content)) for name, content in files])
    assert read_dicom_files(walk_path()) == {"a.zip.gz/1": IMAGE, "b": IMAGE}


@reuse_fixtures
@given(
    names=st.lists(
        st.lists(st.sampled_from(["a", "b", "..", "", "~2", "é" * 200, "a\\..\\.."]), max_size=20)
        .map("/".join)
        .filter(lambda name: name and not name.endswith("/")),
        min_size=1,
        max_size=6,
    ),
    encode=st.sampled_from([encode_zip, encode_tar]),
)
def test_any_member_names_give_one_file_each_inside_the_workspace(
    names, encode, tmp_path, workspace, walk_path
):
    files = [(name, IMAGE + bytes([index])) for index, name in enumerate(names)]
    (tmp_path / "a").write_bytes(encode(files))
    entries = walk_path()
    assert sorted(read_dicom_files(entries).values()) == [content for _, content in files]
    assert all(entry.path.resolve().is_relative_to(workspace.root) for entry in entries.values())


def test_a_member_name_need_not_be_utf8(tmp_path, walk_path):
    (tmp_path / "a.tar").write_bytes(encode_tar([("M\udcfcller/1", IMAGE)]))
    assert read_dicom_files(walk_path()) == {"a.tar/M\ufffdller/1": IMAGE}


def test_links_and_devices_are_listed_and_not_created(tmp_path, workspace, walk_path):
    members = []
    for member_type in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE):
        members.append((info := tarfile.TarInfo(f"IM{member_type.decode()}"), b""))
        info.type, info.linkname = member_type, str(tmp_path / "a.zip")
    (link := zipfile.ZipInfo("IM0")).external_attr = stat.S_IFLNK << 16
    write_files(tmp_path, [("a.tar", encode_tar(members)), ("a.zip", encode_zip([(link, b"x")]))])
    assert [("link" in e.cause, e.kind) for e in walk_path().values()] == [
        (True, FileKind.UNRECOGNIZED)
    ] * 4
    assert not list(workspace.root.glob("*/*"))


@pytest.mark.parametrize(
    ("offset", "value", "expected"), [(8, 1, "encrypted"), (10, 9, "deflate64")]
)
def test_an_unsupported_zip_member_names_the_cause(offset, value, expected, tmp_path, walk_path):
    content = bytearray(encode_zip(SERIES[:1]))
    content[content.rindex(b"PK\x01\x02") + offset] = value
    (tmp_path / "a.zip").write_bytes(content)
    (entry,) = walk_path().values()
    assert (entry.kind, expected in entry.cause) == (FileKind.UNRECOGNIZED, True)


@reuse_fixtures
@given(st.sampled_from([encode(SERIES) for encode in ENCODERS.values()]), st.floats(0, 1))
def test_a_truncated_archive_loses_nothing_silently(tmp_path, walk_path, content, fraction):
    (tmp_path / "a.zip").write_bytes(content[: int(fraction * len(content))])
    entries = walk_path()
    extracted = set(read_dicom_files(entries).values())
    assert extracted <= set(dict(SERIES).values())
    assert len(extracted) == len(SERIES) or any(entry.cause for entry in entries.values())


def test_a_tar_that_ends_between_members_is_truncated(tmp_path, walk_path):
    content = encode_tar(SERIES)
    (tmp_path / "a.tar").write_bytes(content[: content.index(SERIES[2][0].encode())])
    entries = walk_path()
    assert (len(read_dicom_files(entries)), "truncated" in entries["a.tar"].cause) == (2, True)


def test_a_zip_whose_index_hides_entries_is_damaged(tmp_path, walk_path):
    content = bytearray(encode_zip(SERIES))
    comment_length_offset = 32
    content[content.index(b"PK\x01\x02") + comment_length_offset] = 255
    (tmp_path / "a.zip").write_bytes(content)
    entries = walk_path()
    assert (len(read_dicom_files(entries)), "damaged" in entries["a.zip"].cause) == (1, True)


def test_a_member_with_a_wrong_checksum_is_listed_and_the_others_are_read(tmp_path, walk_path):
    content = ENCODERS["zip-stored"](SERIES).replace(b"Secret", b"Sacred", 1)
    (tmp_path / "a.zip").write_bytes(content)
    entries = walk_path()
    assert len(read_dicom_files(entries)) == 2
    assert "damaged" in entries["a.zip/DICOM/IM0"].cause


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (ENCODERS["zip-bzip2"]([("a", bytes(2 << 20))]), "expands past the limit of 1 MB"),
        (encode_tar([("a", bytes(2 << 20))], "xz"), "expands past the limit of 1 MB"),
        (bz2.compress(bytes(2 << 20)), "expands past the limit of 1 MB"),
        (encode_zip([(n, bz2.compress(bytes(600_000))) for n in "ab"]), "expands past"),
        (encode_zip([(str(index), b"") for index in range(11)]), "entries"),
        (encode_tar([(str(index), IMAGE) for index in range(11)]), "200,000 entries"),
        (encode_tar([(str(index), b"") for index in range(6)]), "nearly empty entries"),
        (encode_tar([("a" * (2 << 20), b"")], "bz2"), "list of its entries"),
        (reduce(lambda inner, _: encode_zip([("a", inner)]), range(7), IMAGE), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_past_a_limit_is_refused_whole(
    content, expected, tmp_path, workspace, walk_path, monkeypatch
):
    monkeypatch.setattr(extraction, "RATIO_EXEMPT_BYTES", 1 << 20)
    monkeypatch.setattr(extraction, "MAX_SMALL_ENTRIES", 5)
    for module in (archives, extraction):
        monkeypatch.setattr(module, "MAX_ENTRIES", 10)
    (tmp_path / "a").write_bytes(content)
    ((name, entry),) = walk_path().items()
    assert (name, entry.kind, expected in entry.cause) == ("a", FileKind.UNREADABLE, True)
    assert not workspace.root or not list(workspace.root.iterdir())


def test_a_workspace_deletes_its_own_and_abandoned_files_but_not_those_in_use(tmp_path):
    write_files(tmp_path, [("scanwarden-extracted-abandoned/1.dcm", IMAGE)])
    with Workspace(tmp_path) as first, Workspace(tmp_path) as second:
        for workspace in (first, second):
            workspace.create_directory(tmp_path / "a.zip", has_members=True)
        assert set(tmp_path.iterdir()) == {first.root, second.root}
        assert stat.S_IMODE(first.root.stat().st_mode) == 0o700
    assert not list(tmp_path.iterdir())
