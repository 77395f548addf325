import csv
import json
import re

import numpy as np
import pytest
from scipy import stats

import scanwarden
from scanwarden.analyzers.cardiac.models import load_cardiac_models
from scanwarden.inputs.acdc import read_patient
from scanwarden.ml.model_store import ModelStore
from tests.support.hearts import save_cine
from tests.support.service import run_cli
from tests.support.simulated_hearts import ABNORMAL_IDS, simulate_cohort, write_table


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_simulated_cohort_shows_its_abnormal_hearts_and_gives_a_reference(corpus, tmp_path):
    ids, columns = simulate_cohort(0, 1000)
    ids[ids.index("rv-1")] = hostile = "=<script>alert(1)</script>"
    abnormal = {*ABNORMAL_IDS, hostile} - {"rv-1"}
    scanner = {"$scanner^ <b>": 2 * columns["rv_ef"] + 1}
    table = write_table(tmp_path / "t.csv", ids, columns | scanner)
    result = run_cli(
        "cohort", table, "--out", tmp_path, "--json", "--reference=rv_ef=$scanner^ <b>"
    )
    summary = json.loads(result.stdout)
    assert summary["selected_features"] == [name for name in columns if name != "lv_ef"]
    assert summary["covariance_type"] in ("tied", "diag", "full")
    assert summary["n_components"] > len(summary["small_clusters"]) >= 2
    in_small = {name for members in summary["small_clusters"] for name in members}
    assert (len(in_small & abnormal) >= 13, len(in_small - abnormal) <= 5) == (True, True)
    assert summary["agreement"][0]["slope"] == pytest.approx(2, abs=0.01)

    rows = {row["id"]: row for row in read_rows(tmp_path / "assignments.csv")}
    assert (len(rows), f"'{hostile}" in rows) == (1000, True)
    assert "DCM" in rows["lv-0"]["acdc_definitions"]
    page = (tmp_path / "report.html").read_text()
    assert ("<script" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)
    assert [link[:5] for link in re.findall(r'(?:src|href)="([^#][^"]*)', page)] == ["data:"] * 6

    reference = load_cardiac_models(ModelStore(tmp_path)).reference.content
    p_values = {
        name: reference.compare(
            {feature: values[row] for feature, values in columns.items()}
        ).rarity.p
        for row, name in enumerate(ids)
    }
    assert max(p_values[name] for name in abnormal) < 0.01
    assert sum(p < 0.01 for p in p_values.values()) < 15 + 20
    # This heart has no BSA and no ten frames, and is still judged.
    heart = save_cine(read_patient(corpus / "cardiac/acdc/patient002").load(), tmp_path / "a.nii")
    (report,) = scanwarden.screen(heart, route="cardiac-sax", models=tmp_path)
    assert report.findings[0].code == "cardiac.outlier"


def test_any_table_is_clustered_and_its_large_clusters_compared(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    x[:80] += 9
    table = write_table(tmp_path / "t.csv", range(200), {"Width": x, "Depth": y})
    result = run_cli("cohort", table, "--out", tmp_path / "out")
    assert (result.returncode, "Components: 2" in result.stdout) == (0, True)
    width, depth = read_rows(tmp_path / "out" / "tests.csv")
    assert float(width["mann_whitney_p"]) < 1e-20
    expected = stats.ttest_ind(y[:80], y[80:], equal_var=False).pvalue
    assert float(depth["welch_p"]) == pytest.approx(expected, rel=1e-3)
    assert not any(path.is_dir() for path in (tmp_path / "out").iterdir())


def test_the_summary_of_screened_brains_gives_a_ranking_and_a_quality_reference(corpus, tmp_path):
    heads = sorted((corpus / "brain" / "ixi").glob("*_T1w.nii.gz"))[:23]
    glioma = corpus / "brain" / "brats" / "Brats18_sample_0_T1w.nii.gz"
    t2 = next((corpus / "brain" / "ds000011").glob("*_T2w.nii.gz"))
    list(scanwarden.screen([*heads, glioma, t2], out=tmp_path / "qc"))
    out = tmp_path / "cohort"
    summary = json.loads(
        run_cli("cohort", tmp_path / "qc/summary.csv", "--out", out, "--json").stdout
    )
    assert list(summary["left_out"].values()) == ["its route is brain-t2, not brain-t1"]
    first = read_rows(out / "assignments.csv")[0]
    assert (first["path"], "From screen: The " in first["reason"]) == (str(glioma), True)
    page = (out / "report.html").read_text()
    assert ("ReNA reconstruction error</h2>" in page, "Example cases" in page) == (True, True)

    usual, unusual = scanwarden.screen([heads[1], glioma], models=out)
    assert (usual.verdict, usual.measurements["quality_p"].value > 0.05) == ("pass", True)
    assert "quality.outlier" in [finding.code for finding in unusual.findings]
    assert "brain-t1-quality" in unusual.versions
