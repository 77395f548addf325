import csv

import numpy as np
import pytest

from scanwarden.cohort import page
from scanwarden.cohort.comparisons import Difference
from scanwarden.cohort.features import CohortOptions
from scanwarden.cohort.review import describe_case
from scanwarden.cohort.run import analyze_table
from scanwarden.errors import InputError
from scanwarden.outputs.summary import write_summary
from scanwarden.pipeline.settings import load_settings
from tests.support.trial_reports import build_report


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    """The result and the directory of 30 subjects at two visits, with labels that are numbers."""
    directory, rng = tmp_path_factory.mktemp("qc"), np.random.default_rng(0)
    values = rng.normal(10, 1, (60, 3))
    values[0, 0] = 40
    reports = [
        build_report(
            f"{index // 2:03}",
            site=("01", "02", "Leeds")[index // 20],
            visit=str(index % 2),
            path=f"{index}.nii",
            values=dict(zip(("snr", "cjv", "fwhm"), row, strict=True)),
        )
        for index, row in enumerate(values)
    ]
    write_summary(reports, directory / "summary.csv")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(page, "_plot_figures", lambda *_: {})
        return analyze_table(directory, CohortOptions(), load_settings(), directory), directory


def test_the_labels_of_an_output_directory_stay_text(analysis):
    result, directory = analysis
    with (directory / "assignments.csv").open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["subject"], first["visit"], first["site"]) == ("000", "0", "01")
    assert "000, 0, 01" in (directory / "report.html").read_text()
    assert set(result.model.cohort.features) == {"snr", "cjv", "fwhm"}


def test_the_visits_of_a_subject_share_a_fold(analysis):
    folds = analysis[0].model.folds
    assert folds[::2].tolist() == folds[1::2].tolist()


def test_only_an_outlier_is_called_unusual(analysis):
    result, _ = analysis
    texts = {case.row: describe_case(case, result.model) for case in result.cases}
    assert "is 40" in texts[0]
    assert "not an outlier" not in texts[0].lower()
    ordinary = [texts[case.row] for case in result.cases if case.p > 0.05]
    assert "Not an outlier." in ordinary
    assert not any("combination" in text for text in ordinary)


def test_a_difference_counts_its_significant_tests():
    p_values = [(0.29, 0.4), (0.29, 0.01), (0.001, 0.01)]
    assert [Difference(1, 2, "x", *pair).significant_count for pair in p_values] == [0, 1, 2]


def test_a_directory_without_a_summary_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"has no summary\.csv"):
        analyze_table(tmp_path, CohortOptions(), load_settings(), tmp_path)
