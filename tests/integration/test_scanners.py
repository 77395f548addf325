"""Whether a scan is from the scanner that its header names."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydicom import dcmread

from benchmarks.corpus import list_all_slices
from scanwarden.analysis.scanner import find_class_index
from scanwarden.analysis.site import BaselineModel, Site
from scanwarden.analyzers.brain.models import SIGNATURE
from scanwarden.analyzers.brain.signature.prediction import KnownScanners, predict_scanner
from scanwarden.analyzers.brain.training.signature_scans import read_labeled_scan
from scanwarden.imaging.nifti import load_nifti
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.report import Route
from scanwarden.training.monitoring_baselines import save_scanner_baseline
from tests.support.dicom import (
    MPRAGE,
    analyze_paths,
    analyze_scan,
    build_enhanced_object,
    discover_scans,
    save_datasets,
    slice_volume,
)
from tests.support.service import run_cli

GE = {"Manufacturer": "GE MEDICAL SYSTEMS", "MagneticFieldStrength": 1.5}
SIEMENS = {"Manufacturer": "SIEMENS", "MagneticFieldStrength": 3}


def get_mismatch_findings(report):
    return {f.parameter: f for f in report.findings if f.code == "scanner.mismatch"}


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("siemens_fmri-mosaic_1", {"Manufacturer": "GE MEDICAL SYSTEMS"}, {"vendor"}),
        ("siemens_phantom-bold-xa60-7t_1", {"Manufacturer": "Philips"}, {"vendor"}),
        ("ge_fmri_1", {"Manufacturer": "SIEMENS"}, {"vendor"}),
        ("philips_phantom-t1ffe-cs4_1", {"Manufacturer": "TOSHIBA_MEC"}, {"vendor"}),
        ("siemens_fmri-mosaic_1", {"MagneticFieldStrength": 1.5}, {"field_t"}),
        ("siemens_phantom-bold-xa60-7t_1", {"MagneticFieldStrength": 3}, {"field_t"}),
        ("uih_dwi-grid_1", {"MagneticFieldStrength": 1.5}, {"field_t"}),
        ("ge_fmri_1", {"MagneticFieldStrength": 15000, "ImagingFrequency": 638579410}, set()),
        ("ge_fmri_1", {"ImagedNucleus": "23NA", "ImagingFrequency": 33.8}, set()),
        ("ge_fmri_1", {"Manufacturer": "ANONYMIZED"}, set()),
        ("siemens_derived-mpr_1", {"Manufacturer": "Philips"}, set()),
    ],
)
def test_a_header_that_contradicts_itself(name, overrides, expected, corpus, tmp_path):
    dataset = dcmread(min((corpus / "dicom" / name).iterdir()))
    dataset.update(overrides)
    dataset.private_block(0x7001, "SIEMENS SYNGO INDEX SERVICE", create=True)  # added by a PACS
    save_datasets([dataset], tmp_path)
    (report,) = analyze_paths(tmp_path)
    assert get_mismatch_findings(report).keys() == expected
    assert (report.verdict == "review") == bool(expected)


def test_a_header_that_contradicts_its_senders_settings(corpus, tmp_path):
    dataset = dcmread(min((corpus / "dicom" / "siemens_fmri-mosaic_1").iterdir()))
    dataset.file_meta.SendingApplicationEntityTitle = "WEST"
    save_datasets([dataset], tmp_path / "in")

    def find_mismatches(sender, expect):
        text = f'[[scanners]]\nid = "west"\nmatch = {{ sender = "{sender}" }}\nexpect = {expect}'
        (tmp_path / "site.toml").write_text(text)
        return get_mismatch_findings(
            *analyze_paths(tmp_path / "in", settings=load_settings(tmp_path / "site.toml"))
        )

    assert not find_mismatches("west", '{ vendor = "SIEMENS", model = "trio*", field_t = 2.89 }')
    assert not find_mismatches("east", "{ field_t = 1.5 }")
    findings_by_parameter = find_mismatches("west", '{ model = "Aera", field_t = 1.5 }')
    assert findings_by_parameter.keys() == {"expect.model", "expect.field_t"}
    assert (
        "'TrioTim', but the settings say that scanner west has 'Aera'"
        in findings_by_parameter["expect.model"].message
    )


def test_the_shipped_network_names_known_scanners_and_abstains_on_others(corpus, models, settings):
    def is_prediction_correct(row, known_scanners):
        entry = ManifestEntry(
            path=Path(row["path"]), vendor=row["vendor"], field_t=float(row["field_t"])
        )
        scan = read_labeled_scan(ScanSource(entry=entry), settings)
        prediction = predict_scanner(
            scan.midline,
            scan.texture,
            models.by_analyzer["brain"].networks[SIGNATURE],
            known_scanners,
        )
        return prediction and find_class_index(prediction.vendor, prediction.field_t) == scan.label

    rows, known_scanners = (
        [r for r in list_all_slices() if r["subject_split"] == "test"][::3],
        models.by_analyzer["brain"].known_scanners,
    )
    results = [is_prediction_correct(row, known_scanners) for row in rows]
    assert False not in results
    assert results.count(True) > 0.7 * len(rows)
    others = np.flatnonzero(known_scanners.classes != find_class_index("GE", 3))
    without_ge = KnownScanners(
        clouds=[known_scanners.clouds[i] for i in others], classes=known_scanners.classes[others]
    )
    assert {
        is_prediction_correct(r, without_ge)
        for r in rows
        if (r["vendor"], r["field_t"]) == ("GE", "3.0")
    } == {None}


@pytest.fixture(scope="module")
def two_scanners(corpus, tmp_path_factory):
    """Real heads of two sites as DICOM with synthetic headers, and a held-out head of each."""
    with (corpus / "brain" / "scans.csv").open() as file:
        rows = [
            r
            for r in csv.DictReader(file)
            if (r["contrast"], r["skull_stripped"]) == ("T1", "False")
        ]
    directory, held_out = tmp_path_factory.mktemp("scanners"), {}
    for site, header in (("IXI-HH", GE), ("ds000011", SIEMENS)):
        *heads, held_out[site] = [
            load_nifti(corpus / "brain" / r["path"]) for r in rows if r["site"] == site
        ][:11]
        for number, head in enumerate(heads):
            write_head(
                head,
                directory / site,
                f"1.{len(held_out)}.{number + 1}",
                DeviceSerialNumber=site,
                **header,
            )
    return directory, held_out


def write_head(head, directory, uid, **attributes):
    images = slice_volume(head, StudyInstanceUID=uid, SeriesInstanceUID=uid, **MPRAGE | attributes)
    return discover_scans(*save_datasets([build_enhanced_object(images)], directory))[0]


def test_enrollment_detects_a_head_labeled_as_another_scanner(
    two_scanners, models, settings, tmp_path
):
    (directory, held_out), enrolled = two_scanners, []
    for site in held_out:
        analyses = (
            analyze_scan(scan, models, settings) for scan in discover_scans(directory / site)
        )
        enrolled.append(
            BaselineModel(
                kind=BaselineKind.SCANNER,
                scanner=site,
                route=Route.BRAIN_T1,
                name=site,
                directory=tmp_path / site,
                is_approved=True,
            )
        )
        save_scanner_baseline(
            enrolled[-1], [a.result.observations[BaselineKind.SCANNER] for a in analyses]
        )
    own, other = enrolled
    genuine, mislabeled = (
        write_head(head, tmp_path / "in", "1.9", **GE) for head in held_out.values()
    )

    def find_pixel_mismatch(scan, own, *others):
        site = Site(baselines=[own], other_scanners=others)
        return get_mismatch_findings(analyze_scan(scan, models, settings, site=site).report).get(
            "pixels"
        )

    assert find_pixel_mismatch(genuine, own, other) is None
    finding = find_pixel_mismatch(mislabeled, own, other)
    assert (finding.severity, "but like those of ds000011" in finding.message) == ("review", True)
    assert "another scanner or coil" in find_pixel_mismatch(mislabeled, own).message
    assert (
        find_pixel_mismatch(mislabeled, replace(own, is_approved=False), other).severity == "info"
    )


def test_a_site_trains_the_network_on_its_own_headers(two_scanners, tmp_path):
    directory, held_out = two_scanners
    output_directory = tmp_path / "models"
    result = run_cli(
        "train", SIGNATURE, directory, "--out", output_directory, "--steps", 120, "--json"
    )
    assert '"scans": 20' in result.stdout, result.stderr
    settings = load_settings(None, {"analysis": {"models_dir": output_directory}})

    def analyze_head(**header):
        scan = write_head(held_out["ds000011"], tmp_path / "in", "1.9", **header)
        return analyze_scan(scan, load_models(output_directory), settings).report

    genuine, unlabeled, mislabeled = analyze_head(**SIEMENS), analyze_head(), analyze_head(**GE)
    assert (genuine.scanner.predicted.vendor, genuine.findings) == ("Siemens", ())
    assert [f.code for f in unlabeled.findings] == ["scanner.predicted"]
    assert (get_mismatch_findings(mislabeled)["class"].severity, mislabeled.verdict) == (
        "info",
        "pass",
    )
    too_few_result = run_cli("train", SIGNATURE, tmp_path / "in", "--out", output_directory)
    assert (too_few_result.returncode, "needs 10 T1 heads" in too_few_result.stderr) == (2, True)
