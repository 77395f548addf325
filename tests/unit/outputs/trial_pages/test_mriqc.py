import csv

from scanwarden.outputs.trial_pages.mriqc import COLUMNS_BY_SUFFIX
from scanwarden.outputs.trial_pages.writing import write_trial_pages
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import Measurement
from tests.support.trial_reports import build_report


def read_rows(directory, suffix):
    with (directory / "mriqc" / f"group_{suffix}.tsv").open() as file:
        return {row["bids_name"]: row for row in csv.DictReader(file, delimiter="\t")}


def test_every_exported_measurement_is_defined():
    names = {name for columns in COLUMNS_BY_SUFFIX.values() for name in columns.values()}
    assert names <= CATALOG.measurements.keys()


def test_tables_have_the_names_and_units_of_mriqc(tmp_path):
    measurements = {
        "snr": Measurement(value=31.5),
        "gm_fraction": Measurement(value=42.5, unit="%"),
        "efc": Measurement(value=None, reason="the background is zeroed"),
    }
    head = build_report("01", path="sub-01_ses-a_run-2_T1w.nii.gz", measurements=measurements)
    run = build_report("=P\t02", route="none", analyzer="fmri", values={"dvars": 1.1})
    write_trial_pages([head, run, build_report("03", route="cardiac-sax")], [], tmp_path)
    (row,) = read_rows(tmp_path, "T1w").values()
    assert row["bids_name"] == "sub-01_ses-a_run-2_T1w"
    assert (row["snrd_wm"], row["icvs_gm"], row["efc"]) == ("31.5", "0.425", "")
    assert read_rows(tmp_path, "bold")["sub-P02_ses-baseline_bold"]["dvars_std"] == "1.1"


def test_equal_names_are_distinguished_and_a_stale_table_is_removed(tmp_path):
    write_trial_pages([build_report("01", route="brain-t2")], [], tmp_path)
    reports = [build_report("01", site=site, path=f"{site}/sub-01_T1w.nii") for site in "AB"]
    write_trial_pages(reports, [], tmp_path)
    assert set(read_rows(tmp_path, "T1w")) == {f"sub-01_desc-{r.id[:8]}_T1w" for r in reports}
    assert [path.name for path in (tmp_path / "mriqc").iterdir()] == ["group_T1w.tsv"]
