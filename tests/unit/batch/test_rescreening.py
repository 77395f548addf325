"""A repeated run reads only what has changed, and gives the results of a fresh run."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import scanwarden
from scanwarden.batch import screening
from scanwarden.batch.scan_index import ScanIndex
from scanwarden.errors import InputError
from scanwarden.inputs import discovery_cache, walking
from scanwarden.inputs.workspace import Workspace
from tests.support.archives import encode_series, encode_zip, write_files
from tests.support.dicom import build_axial_series, build_uids, save_datasets
from tests.unit.batch.test_screening import SEVEN_ZIP, VOLUME

PATIENT = {"PatientName": "Doe^Jane", "PatientID": "MRN778899"}
DATABASE = Path("out", discovery_cache.FILENAME)


@pytest.fixture(autouse=True)
def opened(monkeypatch, tmp_path):
    """Write the inputs, and return a list that receives the name of each file that is opened."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(screening, "create_worker_pool", lambda _: ThreadPoolExecutor(1))
    # Each change in these tests also changes the size, the inode or the mtime, or waits for a tick.
    monkeypatch.setattr(discovery_cache, "_FINE_TICK_NS", -1)
    monkeypatch.setattr(discovery_cache, "_COARSE_TICK_NS", -1)
    paths, classify_file = [], walking.classify_file

    def record_path(path, **options):
        paths.append(str(path))
        return classify_file(path, **options)

    monkeypatch.setattr(walking, "classify_file", record_path)
    series = build_axial_series(range(4), **build_uids(1), **PATIENT)
    save_datasets(series[:2], Path("in/a"))
    save_datasets(series[2:], Path("in/b"))
    save_datasets(build_axial_series(range(3), **build_uids(2)), Path("in/sub-02"))
    for depth in range(3):  # one series, split by an anonymizer
        attributes = build_uids(10 + depth) | {"InstanceNumber": depth + 1, "SeriesNumber": 9}
        save_datasets(build_axial_series([depth], **attributes), Path("in/split"))
    members = [("sub-03_PDw.nii", VOLUME), ("x.7z", SEVEN_ZIP), ("README", b"text")]
    Path("in/c.zip").write_bytes(encode_zip([*encode_series(**build_uids(3)), *members]))
    return paths


def find_scans(output_directory=None, path="in", *, needs_sources=False):
    """Return the summaries and the housekeeping count, and the sources' fingerprints if needed."""
    housekeeping = []
    with Workspace() as workspace, ThreadPoolExecutor(1) as executor:
        index = ScanIndex(executor, workspace, None, output_directory and Path(output_directory))
        summaries = index.find_scans([Path(path)], lambda: housekeeping.append(1))
        keys = [index.load_source(item).cache_key for item in summaries if needs_sources]
    return summaries, len(housekeeping), keys


def overwrite_keeping_size_and_mtime():
    status = (path := Path("in/a/00000.dcm")).stat()
    content = path.read_bytes().replace(b"Doe^Jane", b"Roe^Jane")
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def write_sites():
    Path("in/participants.tsv").write_text("participant_id\tsite\nsub-02\tA\nsub-03\tB\n")


CHANGES = {
    "overwritten": overwrite_keeping_size_and_mtime,
    "replaced": lambda: Path("in/sub-02/00000.dcm").replace("in/a/00000.dcm"),
    "removed": lambda: Path("in/b/00001.dcm").unlink(),
    "truncated": lambda: os.truncate("in/b/00001.dcm", Path("in/b/00001.dcm").stat().st_size - 9),
    "directory_removed": lambda: shutil.rmtree("in/a"),
    "directory_renamed": lambda: Path("in/sub-02").rename("in/sub-04"),
    "series_grown": lambda: save_datasets(
        build_axial_series([4], **build_uids(1), **PATIENT), Path("in/d")
    ),
    "archived_series_grown": lambda: save_datasets(
        build_axial_series([3], **build_uids(3)), Path("in/d")
    ),
    "fragment_removed": lambda: Path("in/split/00000.dcm").unlink(),
    "archive_replaced": lambda: Path("in/c.zip").write_bytes(encode_zip(encode_series(2))),
    "sites_added": write_sites,
}


def test_an_unchanged_run_opens_no_file(opened):
    expected = find_scans("out")
    assert (len(expected[0]), expected[1]) == (6, 1)
    opened.clear()
    assert (find_scans("out"), opened) == (expected, [])
    assert find_scans("out", needs_sources=True) == find_scans(needs_sources=True)


def test_a_new_study_is_read_alone(opened):
    find_scans("out")
    paths = save_datasets(build_axial_series(range(2), **build_uids(4)), Path("in/a"))
    opened.clear()
    find_scans("out")
    assert opened == list(map(str, paths))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_gives_the_scans_of_a_fresh_run(change):
    before = find_scans("out")
    CHANGES[change]()
    expected = find_scans()
    assert expected != before
    assert find_scans("out") == find_scans("out") == expected


def test_a_link_to_a_cached_file_is_not_a_duplicate():
    expected = find_scans("out")
    Path("in/b/link.dcm").symlink_to("../a/00000.dcm")
    assert find_scans("out") == find_scans("out") == expected


def test_a_changed_manifest_gives_the_scans_of_a_fresh_run():
    for rows in ("in,S1", "in,S2", "in,S2\nin/c.zip,S3\nin/sub-02,S2"):
        Path("scans.csv").write_text(f"path,subject\n{rows}\n")
        expected = find_scans(path="scans.csv")
        assert find_scans("out", "scans.csv") == find_scans("out", "scans.csv") == expected


def change_stored_values():
    with closing(sqlite3.connect(DATABASE)) as connection, connection:
        connection.execute("UPDATE items SET value = CAST(replace(value, '1', '2') AS BLOB)")


@pytest.mark.parametrize(
    "damage",
    [
        DATABASE.unlink,
        lambda: os.truncate(DATABASE, 5000),
        lambda: DATABASE.write_bytes(b"x" * 9000),
        change_stored_values,
    ],
)
def test_a_damaged_cache_is_rebuilt(damage, opened):
    expected = find_scans("out")
    damage()
    assert find_scans("out") == expected
    opened.clear()
    assert (find_scans("out"), opened) == (expected, [])


def test_the_cache_holds_no_patient_identifier():
    find_scans("out")
    assert not [text for text in PATIENT.values() if text.encode() in DATABASE.read_bytes()]


def test_a_file_that_has_just_changed_has_no_stamp(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(discovery_cache.time, "time_ns", lambda: 10_500_000_000)
    stamps = [
        discovery_cache.build_stamp(
            "a", SimpleNamespace(st_size=1, st_ino=1, st_mtime_ns=0, st_ctime_ns=changed_ns)
        )
        for changed_ns in (10_499_000_000, 9_000_000_000, 10_400_000_000, 8_000_000_000)
    ]
    assert list(map(bool, stamps)) == [False, False, True, True]


def test_a_file_that_vanishes_during_a_run_stops_it():
    find_scans("out")
    with Workspace() as workspace, ThreadPoolExecutor(1) as executor:
        index = ScanIndex(executor, workspace, None, Path("out"))
        first, *_ = index.find_scans([Path("in/a"), Path("in/b")], lambda: None)
        Path("in/b/00000.dcm").unlink()
        with pytest.raises(InputError, match="during the run"):
            index.load_source(first)
    assert not DATABASE.exists()


def test_screen_analyzes_cached_scans_again_for_a_new_protocol(opened):
    def screen_inputs(**options):
        reports = scanwarden.screen("in", **options)
        return [report.model_dump(exclude={"created_at", "files"}) for report in reports]

    before = screen_inputs(out="out")
    opened.clear()
    assert (screen_inputs(out="out"), opened) == (before, [])
    rules = b'applies_to = { Modality = "MR" }\nparameters = { slices = 4 }'
    protocols = write_files(Path("protocols"), [("p.toml", rules)])
    after = screen_inputs(out="out", protocols=protocols)
    assert before != after == screen_inputs(protocols=protocols)
