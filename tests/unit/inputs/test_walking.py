import gzip
import os
from io import BytesIO

import pytest
from pydicom import Dataset, dcmwrite
from pydicom.fileset import FileSet

from scanwarden.inputs.entries import FileKind
from tests.support.archives import encode_series, encode_zip, write_files
from tests.support.dicom import build_axial_series, build_image

IMAGE = encode_series(1)[0][1]
BINARY, PNG = bytes(range(256)), b"\x89PNG\r\n\x1a\n\x00"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("study", b"7z\xbc\xaf\x27\x1c\x00", "7z archive"),
        ("study.txt", b"Rar!\x1a\x07\x00", "RAR archive"),
        ("study.z01", BINARY, "split archive"),
        ("meas_MID00012_t1.dat", BINARY, "k-space"),
        ("viewer/P12345.7", BINARY, "k-space"),
        (".hidden.nrrd", b"NRRD0004\n", "NRRD"),
        ("head.img", BINARY, "header file is missing"),
        ("head", bytes(344) + b"n+1\x00", "NIfTI"),
        ("slice12.png", PNG, "picture"),
        ("study.zip", b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("study.zip", b"<html>Not found</html>", "does not match its name"),
        ("study.zip", encode_zip([]), "empty archive"),
        ("IM0001", b"", "it is empty"),
        ("IM0001", b"Access denied", "not DICOM"),
        ("export.bin", BINARY, "not DICOM"),
        ("M\udcfcller.dcm", IMAGE, "not UTF-8"),
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
def test_a_file_that_may_hold_a_scan_has_its_cause(name, content, expected, tmp_path, walk_path):
    (entry,) = walk_path(write_files(tmp_path, [(name, content)])).values()
    assert expected in entry.cause


def test_housekeeping_is_only_counted(tmp_path, walk_path):
    files = {
        **dict.fromkeys(("README", "NOTES", "sub-1_T1w.json", "dwi.bval", "AUTORUN.INF"), b"text"),
        **dict.fromkeys(("Thumbs.db", ".DS_Store", "START.EXE", "__MACOSX/._1.dcm"), BINARY),
        **dict.fromkeys(("Viewer/data/x.pak", "bin/qt.dll", "bin/icudtl.dat"), BINARY),
        **dict.fromkeys(("thumbnail_1.png", "IHE_PDI/1.png", f"{'a' * 32}.figure.png"), PNG),
        **dict.fromkeys(("report.docx", "viewer.jar"), encode_zip([("a", BINARY)])),
        **dict.fromkeys(("empty.txt", ".gitkeep"), b""),
        "sub-1_physio.tsv.gz": gzip.compress(b"1\t2"),
    }
    write_files(tmp_path, [*files.items(), (".git/annex/objects/1.dcm", IMAGE)])
    kinds = {name: entry.kind for name, entry in walk_path().items()}
    assert kinds == dict.fromkeys([*files, ".git"], FileKind.HOUSEKEEPING)


@pytest.mark.parametrize("name", [".1", ".hidden/1", "viewer/1.txt"])
def test_dicom_is_read_whatever_its_name(name, tmp_path, walk_path):
    assert walk_path(write_files(tmp_path, [(name, IMAGE)]))[name].kind is FileKind.DICOM


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_dicom_needs_no_preamble_or_extension(implicit, little, tmp_path, walk_path):
    dataset = Dataset(dict(build_image().items()))
    dcmwrite(buffer := BytesIO(), dataset, implicit_vr=implicit, little_endian=little)
    entries = walk_path(write_files(tmp_path, [("IM1", buffer.getvalue())]))
    assert entries["IM1"].kind is FileKind.DICOM


def test_links_and_pipes_are_listed_without_being_opened(tmp_path, walk_path):
    (tmp_path / "a.nii.gz").symlink_to("absent")
    (tmp_path / "cycle").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    assert {name: entry.cause for name, entry in walk_path().items()} == {
        "a.nii.gz": "it is a symbolic link whose target is missing",
        "pipe": "it is a device, pipe or socket",
    }
    assert list(walk_path(tmp_path / "a.nii.gz")) == ["a.nii.gz"]


def test_a_voxel_file_leads_to_its_header(tmp_path, walk_path):
    write_files(tmp_path, [("a.hdr", BINARY), ("a.img", BINARY)])
    kinds = {name: entry.kind for name, entry in walk_path(tmp_path / "a.img").items()}
    assert kinds == {"a.hdr": FileKind.VOLUME, "a.img": FileKind.HOUSEKEEPING}


@pytest.fixture
def dicomdir(tmp_path):
    file_set = FileSet()
    attributes = {"StudyDate": "20250101", "StudyTime": "10", "StudyID": "1", "SeriesNumber": 1}
    for dataset in build_axial_series(range(3), InstanceNumber=1, **attributes):
        file_set.add(dataset)
    file_set.write(tmp_path)
    return tmp_path / "DICOMDIR"


@pytest.mark.parametrize("suffix", ["", ";1", ".dcm"])
def test_a_dicomdir_leads_to_its_files_in_any_letter_case(suffix, dicomdir, tmp_path, walk_path):
    for path in sorted(tmp_path.rglob("*0*"), reverse=True):
        path.rename(path.with_name(path.name.lower() + suffix * path.is_file()))
    for path in (dicomdir, tmp_path):
        kinds = [entry.kind for entry in walk_path(path).values()]
        assert kinds == [FileKind.HOUSEKEEPING, *[FileKind.DICOM] * 3]


def test_a_dicomdir_names_its_missing_files_and_its_truncation(dicomdir, tmp_path, walk_path):
    next(tmp_path.rglob("IM*")).unlink()
    assert "1 of its 3 files are missing" in walk_path()["DICOMDIR"].cause
    dicomdir.write_bytes(dicomdir.read_bytes()[:-300])
    assert "truncated" in walk_path(dicomdir)["DICOMDIR"].cause
