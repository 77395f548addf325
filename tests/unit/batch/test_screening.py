import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pytest

import scanwarden
from scanwarden.batch import screening
from tests.support.archives import encode_series, encode_zip, write_files
from tests.support.dicom import get_finding_codes

SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c\x00"
VOLUME = nibabel.Nifti1Image(np.ones((4, 4, 4), np.int16), np.eye(4)).to_bytes()


@pytest.fixture(autouse=True)
def _run_in_process(monkeypatch, tmp_path):
    monkeypatch.setattr(screening, "create_worker_pool", lambda _: ThreadPoolExecutor(1))
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.chdir(tmp_path)


def test_an_archive_gives_the_reports_of_its_directory_and_can_be_resumed(tmp_path):
    sidecar = json.dumps({"Manufacturer": "Siemens", "EchoTime": 0.003}).encode()
    files = [*encode_series(), ("sub-1_PDw.nii", VOLUME), ("sub-1_PDw.json", sidecar)]
    Path("a.zip").write_bytes(encode_zip(files))
    expected = list(scanwarden.screen(write_files(Path("unpacked"), files)))
    reports = list(scanwarden.screen("a.zip", out="out"))
    assert [sorted(report.source.paths) for report in reports] == [
        [f"a.zip/DICOM/IM{index}" for index in range(3)],
        ["a.zip/sub-1_PDw.nii"],
    ]
    differing = {"id", "created_at", "source", "files"}
    assert [report.model_dump(exclude=differing) for report in reports] == [
        report.model_dump(exclude=differing) for report in expected
    ]
    assert list(scanwarden.screen("a.zip", out="out")) == reports
    os.utime("a.zip")
    for before, after in zip(reports, scanwarden.screen("a.zip", out="out"), strict=True):
        assert (after.id, after.created_at > before.created_at) == (before.id, True)
    assert not list((tmp_path / "temporary").iterdir())


def test_a_changed_sidecar_invalidates_the_report(tmp_path):
    write_files(tmp_path, [("sub-1_PDw.nii", VOLUME), ("sub-1_PDw.json", b"{}")])
    (before,) = scanwarden.screen(".", out="out")
    Path("sub-1_PDw.json").write_text('{"EchoTime": 0.003}')
    (after,) = scanwarden.screen(".", out="out")
    assert after.created_at > before.created_at


def test_every_unread_file_is_in_a_report_and_many_of_one_kind_share_it():
    files = [
        *((f"many/{index}.7z", SEVEN_ZIP) for index in range(50)),
        *((f"notes/{index}.dcm", b"Not an image. " * 20) for index in range(6)),
        *((f"few/{index}.7z", SEVEN_ZIP) for index in range(2)),
    ]
    reports = list(scanwarden.screen(write_files(Path(), files), out="out"))
    paths = [path for report in reports for path in report.source.paths]
    assert sorted(paths) == sorted(dict(files))
    assert sorted((len(r.source.paths), r.verdict, *get_finding_codes(r)) for r in reports) == [
        (1, "review", "input.unrecognized"),
        (1, "review", "input.unrecognized"),
        (6, "error", "input.unreadable"),
        (50, "review", "input.unrecognized"),
    ]
    assert "50 files were not read. Each: it is a 7z archive" in " ".join(
        report.headline for report in reports
    )


def test_every_manifest_row_has_a_report(tmp_path):
    files = [("empty/README", b"text"), ("a.zip", encode_zip(encode_series()))]
    write_files(tmp_path, [*files, ("scans.csv", b"path\nempty\na.zip\nlink.nii\nabsent\na.zip")])
    Path("link.nii").symlink_to("absent")
    empty, series, link, absent = scanwarden.screen("scans.csv")
    assert "holds no scan" in empty.headline
    assert series.source.instances == 3
    assert "target is missing" in link.headline
    assert "no such file" in absent.headline
