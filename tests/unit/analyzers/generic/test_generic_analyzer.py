"""The generic analyzer alone, and after another analyzer."""

from io import BytesIO

import nibabel
import numpy as np
import pytest
from PIL import Image

from scanwarden.analysis.common_definitions import GHOSTING, MOTION, SPIKE
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import AnalyzerResult, Artifact, Skipped
from scanwarden.analyzers.generic.analyzer import GenericAnalyzer
from scanwarden.schemas.report import Measurement
from tests.support import artefacts
from tests.support.dicom import (
    analyze_scan,
    build_image,
    build_synthetic_head,
    discover_scans,
    get_finding_codes,
    save_datasets,
)


@pytest.fixture
def volume():
    return build_synthetic_head().voxels.T[36:48:2].copy()


def save_series(volume, directory, **attributes):
    images = [
        build_image(
            image, ImagePositionPatient=[0, 0, 4 * index], PixelSpacing=[2, 2], **attributes
        )
        for index, image in enumerate(volume)
    ]
    (scan,) = discover_scans(*save_datasets(images, directory))
    return scan


def run_analyzer(scan, settings, *earlier_results):
    context, analyzer = ScanContext(scan, settings), GenericAnalyzer()
    context.earlier_results += earlier_results
    match = analyzer.match_scan(context)
    return match if isinstance(match, Skipped) else analyzer.analyze_scan(context, match, None)


def test_a_volume_file_without_a_suffix_passes_its_checks(volume, tmp_path, models, settings):
    nibabel.Nifti1Image(volume.T, np.diag([2, 2, 4, 1])).to_filename(tmp_path / "knee.nii")
    (scan,) = discover_scans(tmp_path)
    report = analyze_scan(scan, models, settings).report
    assert (report.analyzer, report.verdict) == ("generic", "pass")
    passed = {check.name for check in report.checks if check.status == "passed"}
    assert {"quality.zipper", "quality.spike", "quality.blank", "quality.signal_loss"} <= passed


def test_a_finding_has_the_slice_the_cause_and_a_figure(volume, tmp_path, models, settings):
    volume[1] = 0
    volume[4] = artefacts.add_bright_line(volume[4], 500, None, 20)
    report, result = analyze_scan(save_series(volume, tmp_path), models, settings)
    assert get_finding_codes(report) == ["quality.blank", "quality.zipper"]
    blank, zipper = (finding.message for finding in report.findings)
    assert "no signal in slice 2," in blank
    assert "column 21 crosses slice 5. The likely cause is an open door" in zipper
    figure = result.artifacts["figure"]
    assert [[panel.label for panel in row.panels][:1] for row in figure.content] == [
        ["slice 2"],
        ["slice 5"],
    ]
    assert Image.open(BytesIO(figure.encode(figure.content))).format == "PNG"


def test_the_checks_and_the_figure_of_an_earlier_analyzer_stay(volume, tmp_path, settings):
    earlier = AnalyzerResult(
        checks={MOTION: None},
        measurements={"ghosting": Measurement(value=1, unit="%", high=5)},
        artifacts={"figure": Artifact("png", bytes, b"")},
    )
    clean = run_analyzer(save_series(volume, tmp_path / "clean"), settings, earlier)
    assert not clean.artifacts
    assert not {MOTION, GHOSTING} & clean.checks.keys()
    volume[2] = 0
    faulty = run_analyzer(save_series(volume, tmp_path / "faulty"), settings, earlier)
    assert list(faulty.artifacts) == ["artefacts"]


@pytest.mark.parametrize(("description", "is_exempt"), [("cine_tagging", True), ("stage", False)])
def test_tagging_stripes_are_no_spike(volume, tmp_path, settings, description, is_exempt):
    volume[3] = artefacts.add_sine_wave(volume[3], 150, np.random.default_rng(0))
    result = run_analyzer(save_series(volume, tmp_path, SeriesDescription=description), settings)
    assert bool(result.checks[SPIKE]) == is_exempt
    assert [finding.code for finding in result.findings] == ([] if is_exempt else [SPIKE.code])


def test_tiny_and_derived_images_are_skipped(volume, tmp_path, settings):
    tiny = save_series(volume[:, :31], tmp_path / "tiny")
    derived = save_series(volume, tmp_path / "derived", ImageType=["DERIVED", "SECONDARY", "MPR"])
    assert "fewer than 32 pixels" in run_analyzer(tiny, settings).reason
    assert "derived" in run_analyzer(derived, settings).reason
