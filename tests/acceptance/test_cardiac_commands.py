import json
import shutil

import pytest

import scanwarden
from scanwarden.analyzers.cardiac.training.acdc import read_labelled_heart
from scanwarden.errors import InputError
from scanwarden.inputs.acdc import read_patient
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.ml.model_store import ModelStore
from tests.support.hearts import get_measurement_values, save_cine
from tests.support.service import run_cli


@pytest.fixture
def acdc(corpus):
    return corpus / "cardiac" / "acdc"


def test_a_reference_fitted_on_a_table_of_dilated_hearts_finds_a_normal_one_strange(acdc, tmp_path):
    rows = ["Path;Height (cm);Weight (kg)"]
    for number in range(2, 15):
        patient = read_patient(acdc / f"patient{number:03}")
        save_cine(patient.load(), tmp_path / f"{number}.nii")
        rows.append(
            f"{number}.nii;{patient.body.height_cm};{patient.body.weight_kg}".replace(".0", ",0")
        )
    (tmp_path / "cohort.csv").write_text("\n".join(rows))
    models = tmp_path / "models"
    fitted = run_cli("fit", "cardiac-sax", tmp_path / "cohort.csv", "--out", models, "--json")
    assert json.loads(fitted.stdout)["scans"] >= 11
    assert [directory.name for directory in models.iterdir()] == ["cardiac-sax"]

    normal = save_cine(read_patient(acdc / "patient066").load(), tmp_path / "normal.nii.gz")
    options = ("--as=cardiac-sax", "--height-cm=180", "--weight-kg=80", "--json")
    result = run_cli("screen", normal, "--out", tmp_path / "qc", "--models", models, *options)
    report = json.loads(result.stdout)
    assert (result.returncode, report["measurements"]["bsa"]["value"]) == (1, 2)
    assert "LV volume at ES is" in report["findings"][0]["message"]

    (shipped,) = scanwarden.screen(normal, route="cardiac-sax", height_cm=180, weight_kg=80)
    assert (shipped.verdict, get_measurement_values(shipped)["bsa"]) == ("pass", 2)


def test_train_reads_the_acdc_layout(acdc, tmp_path):
    for name in ("patient002", "patient090"):
        shutil.copytree(acdc / name, tmp_path / "training" / name)
    name, options = "cardiac-segmentation", ("--out", tmp_path / "models", "--steps=2", "--json")
    result = json.loads(run_cli("train", name, tmp_path / "training", *options).stdout)
    assert (result["scans"], 0 < result["loss"] < 15) == (2, True)
    trained, shipped = (ModelStore(d).load_network(name) for d in (tmp_path / "models", None))
    assert (trained.version != shipped.version, trained.arrays.keys()) == (
        True,
        shipped.arrays.keys(),
    )


@pytest.mark.parametrize(
    ("info", "words"),
    [
        ("ED: 1\nGroup: NOR", "does not give the frames"),
        ("ED: 1\nES: 3", "_frame03.nii.gz"),
        ("ED: 1\nES: 12\nHeight: tall", "Height in its Info.cfg is not a plain number"),
    ],
)
def test_a_broken_patient_directory_is_refused_with_the_cause(info, words, acdc, tmp_path):
    for path in (acdc / "patient001").glob("*.nii.gz"):
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "Info.cfg").write_text(info)
    with pytest.raises(InputError, match=words):
        read_labelled_heart(ManifestEntry(path=tmp_path))
