import csv
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pytest

import scanwarden
from scanwarden.ml.store import load_model
from tests.support.dicom import (
    MPRAGE,
    build_axial_series,
    build_synthetic_head,
    save_datasets,
    slice_volume,
)
from tests.support.service import run_cli
from tests.support.validation import check_schema


def save_nifti(path, voxels=None):
    head = build_synthetic_head()
    nibabel.Nifti1Image(head.voxels if voxels is None else voxels, head.affine).to_filename(path)
    return path


def test_screen_prints_a_table_and_writes_every_output(tmp_path):
    save_datasets(
        slice_volume(build_synthetic_head(), SeriesDescription="[bold]T1", **MPRAGE),
        tmp_path / "in" / "a",
    )
    save_datasets(build_axial_series([0, 1, 3], SeriesInstanceUID="1.2.3.2"), tmp_path / "in" / "b")
    (tmp_path / "in" / "notes.txt").write_text("no scan")
    for _ in range(2):  # the second run meets the first one's files inside its input
        result = run_cli("screen", "in", "--out", "in/qc", cwd=tmp_path)
        assert (result.returncode, result.stderr) == (1, "")
    assert all(text in result.stdout for text in ("[bold]T1", "brain-t1", "has a gap", "1 fail"))

    out = tmp_path / "in" / "qc"
    rows = list(csv.DictReader((out / "summary.csv").read_text("utf-8-sig").splitlines()))
    assert {row["route"]: row["rena_mse"] != "" for row in rows} == {
        "brain-t1": True,
        "none": False,
    }
    reports = [json.loads(path.read_text()) for path in out.glob("reports/*.json")]
    assert {report["id"] for report in reports} == {row["id"] for row in rows}
    assert all((tmp_path / report["files"]["sr"]).is_file() for report in reports)
    (study,) = [json.loads(path.read_text()) for path in out.glob("studies/*.json")]
    check_schema(study, "study")
    assert (study["verdict"], len(study["reports"])) == ("fail", 2)


def test_bad_files_get_reports_and_the_rest_is_screened(tmp_path):
    good = save_nifti(tmp_path / "good.nii.gz")
    (tmp_path / "cut.nii.gz").write_bytes(good.read_bytes()[:50_000])
    save_nifti(tmp_path / "movie.nii", np.zeros((4, 4, 4, 3), np.float32))
    (tmp_path / "text.dcm").write_text("These are notes, saved under the wrong name.\n" * 9)
    result = run_cli("screen", tmp_path, "--as", "brain-t1", "--out", tmp_path / "out", "--json")
    reports = {
        Path(r["source"]["paths"][0]).name: r for r in map(json.loads, result.stdout.splitlines())
    }
    assert result.returncode == 1
    assert reports.pop("good.nii.gz")["measurements"]["rena_mse"]["value"] > 0
    causes = {
        "cut.nii.gz": "truncated",
        "movie.nii": "one 3D volume",
        "text.dcm": "not a DICOM file",
    }
    assert reports.keys() == causes.keys()
    for name, cause in causes.items():
        assert (reports[name]["verdict"], cause in reports[name]["findings"][0]["message"]) == (
            "error",
            True,
        )


def test_nothing_to_attend_to_exits_with_0(tmp_path):
    save_datasets(build_axial_series([0]), tmp_path)
    assert run_cli("screen", tmp_path, "--out", tmp_path / "out").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["screen", "gone", "--out", "o"], "no file or directory at gone"),
        (["screen", ".", "--out", "o"], "no DICOM or NIfTI scan"),
        (["screen", ".", "--out", "o", "--models", "."], "holds no model"),
        (["screen", ".", "--out", "o", "--config", "gone.toml"], "gone.toml"),
        (["screen", ".", "--out", "o", "--as", "liver"], "liver"),
        (["fit", "none", ".", "--out", "o"], "not none"),
        (["train", "cardiac-flow", ".", "--out", "o"], "Info.cfg"),
        (["fit", "brain-t1", ".", "--out", "o"], "at least 10 subjects"),
        (["train", "liver", ".", "--out", "o"], "not liver"),
        (["train", "brain-mask", ".", "--out", "o"], "needs a CSV table"),
    ],
)
def test_a_wrong_call_exits_with_2_and_names_the_cause(arguments, named, tmp_path):
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, named in result.stderr) == (2, "", True)


def test_three_lines_of_python_need_no_main_guard(tmp_path):
    save_nifti(tmp_path / "sub-1_T1w.nii")
    script = tmp_path / "script.py"
    script.write_text(
        "import scanwarden\nfor report in scanwarden.screen(['.']):\n    print(report.route)"
    )
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("brain-t1\n", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["script.py", "sub-1_T1w.nii"]


def test_fit_makes_a_reference_that_screen_uses(corpus, tmp_path):
    *cohort, new = sorted((corpus / "brain" / "ds000011").glob("*_T2w.nii.gz"))
    broken = tmp_path / "broken_T2w.nii"
    broken.write_text("no image")
    (tmp_path / "cohort.csv").write_text("\n".join(map(str, ["path", *cohort, cohort[0], broken])))
    result = run_cli(
        "fit", "brain-t2", tmp_path / "cohort.csv", "--out", tmp_path / "models", "--json"
    )
    summary = json.loads(result.stdout)
    assert (result.returncode, summary["scans"], list(summary["left_out"])) == (
        0,
        10,
        [str(broken)],
    )
    assert "10 scans of 10 subjects" in (tmp_path / "models" / "brain-t2" / "README.md").read_text()

    glioma = corpus / "brain" / "brats" / "Brats18_2013_23_1_T2w.nii.gz"
    healthy, ill = scanwarden.screen([new, glioma], models=tmp_path / "models")
    assert (healthy.verdict, ill.verdict, "brain-t2" in healthy.versions) == (
        "pass",
        "review",
        True,
    )


def test_fit_sets_aside_the_abnormal_tenth_of_an_unlabelled_directory(corpus, tmp_path):
    healthy = sorted((corpus / "brain" / "ixi").glob("*_T1w.nii.gz"))[:18]
    *ill, new = [corpus / "brain" / "brats" / f"Brats18_sample_{n}_T1w.nii.gz" for n in (0, 6, 7)]
    (tmp_path / "cohort").mkdir()
    for path in (*healthy, *ill):
        (tmp_path / "cohort" / path.name).symlink_to(path)
    result = run_cli("fit", "brain-t1", tmp_path / "cohort", "--out", tmp_path / "models", "--json")
    left_out = {Path(path).name for path in json.loads(result.stdout)["left_out"]}
    assert {path.name for path in ill} <= left_out
    assert len(left_out) <= 3
    (report,) = scanwarden.screen(new, models=tmp_path / "models")
    assert "brain.outlier" in [finding.code for finding in report.findings]


def test_train_makes_networks_that_screen_uses(corpus, tmp_path):
    head = corpus / "brain" / "ds000011" / "ds011-02_T1w.nii.gz"
    good, bad = sorted((corpus / "sagittal" / "abide").glob("UM_*.png"))[:2]
    tables = {
        "brain-mask": f"path;mask\n{head};{str(head).replace('T1w', 'brainmask')}",
        "brain-motion": f"path,site,rating\n{head},a,\n{good},b,Accept\n{bad},b,Exclude",
    }
    models = tmp_path / "models"
    for name, table in tables.items():
        (tmp_path / "data.csv").write_text(table)
        result = run_cli(
            "train", name, tmp_path / "data.csv", "--out", models, "--steps=3", "--json"
        )
        assert 0 < json.loads(result.stdout)["loss"] < 5
        assert "3 steps" in (models / name / "README.md").read_text()
    (report,) = scanwarden.screen(head, models=models)
    assert {name: report.versions[name] for name in tables} == {
        name: load_model(models / name).version for name in tables
    }

    (tmp_path / "data.csv").write_text(f"path,rating\n{good},fine")
    result = run_cli("train", "brain-motion", tmp_path / "data.csv", "--out", models)
    assert (result.returncode, "its rating is 'fine'" in result.stderr) == (2, True)


def test_the_wheel_works_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    save_nifti(tmp_path / "sub-1_T1w.nii")
    script = (
        "import scanwarden, scanwarden.storage.database as d; d.open_database('db');"
        "import scanwarden.web.pages.rendering as r;"
        "assert (r.STATIC_DIRECTORY / 'style.css').is_file();"
        "r._TEMPLATES.get_template('worklist.html');"
        "print(scanwarden.__file__, *next(scanwarden.screen('sub-1_T1w.nii')).versions)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert output.startswith(str(tmp_path / "site"))
    assert "brain-t1" in output
