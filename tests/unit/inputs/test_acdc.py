import shutil
from pathlib import Path

import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.pipeline.settings import load_settings
from tests.support.sources import discover_sources, save_volume


def save_patient(directory, suffixes=("frame01", "frame01_gt", "frame09", "frame09_gt")):
    for suffix in suffixes:
        shape = (8, 8, 6, 12) if suffix == "4d" else (8, 8, 6)
        save_volume(directory / f"{directory.name}_{suffix}.nii.gz", shape)
    (directory / "Info.cfg").write_text("ED: 1\nES: 9\nHeight: 180.0\nWeight: 75\n")


@pytest.mark.parametrize("is_archive", [False, True])
def test_each_patient_is_one_scan_from_the_cine_or_else_two_frames(tmp_path, is_archive):
    save_patient(tmp_path / "acdc/p1")
    save_patient(tmp_path / "acdc/p2", ("4d", "frame01", "frame01_gt", "frame09"))
    if is_archive:
        shutil.make_archive(tmp_path / "acdc", "zip", tmp_path / "acdc")
        shutil.rmtree(tmp_path / "acdc")
    sources = discover_sources(tmp_path, "path,weight_kg\n.,80")

    cines = [ScanContext(source.scan, load_settings()).require_cine() for source in sources]
    assert [len(cine.pixels) for cine in cines] == [2, 12]
    assert [source.subject for source in sources] == ["p1", "p2"]
    assert (sources[0].body.height_cm, sources[0].body.weight_kg) == (180, 80)


def test_a_patient_without_the_es_frame_gets_one_error(tmp_path):
    save_patient(tmp_path / "p1", ("frame01", "frame01_gt"))
    (source,) = discover_sources(tmp_path)
    assert source.subject == "p1"
    assert "no file that ends in _frame09.nii" in source.scan.damaged[0].cause


def test_a_change_to_the_es_frame_changes_the_cache_key(tmp_path):
    save_patient(tmp_path / "p1")
    (source,) = discover_sources(tmp_path)
    original_key = source.cache_key
    save_volume(Path(source.scan.es_path), (9, 9, 6))
    assert source.cache_key != original_key
