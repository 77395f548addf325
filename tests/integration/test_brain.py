"""The brain analyzer on real heads, and on faults made in them. Accuracy is for the benchmarks."""

import gzip
import json
from dataclasses import replace
from io import BytesIO

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine
from PIL import Image

import scanwarden
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import compute_verdict
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.deviation_file import encode_deviation
from scanwarden.analyzers.brain.figure import encode_figure
from scanwarden.analyzers.brain.matching import require_brain
from scanwarden.analyzers.brain.measuring import measure_brain
from scanwarden.analyzers.brain.peaks import DeviationMap
from scanwarden.analyzers.brain.similarity import get_interior_points, measure_similarity
from scanwarden.analyzers.brain.stripping import predict_brain_mask
from scanwarden.imaging.interpolation import interpolate_volume, resample_volume
from scanwarden.imaging.nifti import NiftiScan, load_nifti
from scanwarden.imaging.volume import Volume
from scanwarden.schemas.report import Route
from tests.support import faults
from tests.support.dicom import (
    MPRAGE,
    analyze_paths,
    analyze_scan,
    discover_scans,
    get_finding_codes,
    save_datasets,
    slice_volume,
)

HEAD, MASK = "ds011-02_T1w.nii.gz", "ds011-02_brainmask.nii.gz"


@pytest.fixture(scope="module")
def head(corpus):
    return load_nifti(corpus / "brain" / "ds000011" / HEAD)


@pytest.fixture(scope="module")
def mask(corpus):
    return load_nifti(corpus / "brain" / "ds000011" / MASK).voxels > 0


@pytest.fixture
def analyze_volume(tmp_path, models, settings):
    def analyze(volume, name="sub-1_T1w.nii"):
        nibabel.Nifti1Image(volume.voxels.astype(np.float32), volume.affine).to_filename(
            tmp_path / name
        )
        return analyze_scan(NiftiScan(path=str(tmp_path / name)), models, settings)

    return analyze


@pytest.fixture(scope="module")
def lesion_center(head, mask):
    """A point (RAS) in the white matter of the left frontal lobe."""
    return apply_affine(head.affine, np.argwhere(mask)).mean(axis=0) + np.array([-25, 30, 25])


def get_values(report):
    return {name: item.value for name, item in report.measurements.items()}


def get_check(report, name):
    return next(check for check in report.checks if check.name == name)


def test_a_healthy_head_passes_with_every_measurement_and_the_same_numbers_twice(
    head, analyze_volume
):
    first, second = analyze_volume(head).report, analyze_volume(head).report
    assert (first.verdict, get_finding_codes(first)) == ("pass", [])
    assert None not in get_values(first).values()
    assert first.measurements == second.measurements


def test_scale_and_the_order_of_axes_change_nothing(head, analyze_volume):
    image = nibabel.Nifti1Image(head.voxels * 1000, head.affine).as_reoriented(
        [[2, -1], [0, 1], [1, -1]]
    )
    expected = get_values(analyze_volume(head).report)
    actual = get_values(
        analyze_volume(Volume(voxels=image.get_fdata(), affine=image.affine)).report
    )
    for name in ("rena_mse", "brain_volume", "cjv", "snr", "fwhm", "inu_range", "gm_fraction"):
        assert actual[name] == pytest.approx(expected[name], rel=0.05), name


@pytest.mark.parametrize(("factor", "shade"), [(0.6, "darker"), (1.4, "brighter")])
def test_a_lesion_is_flagged_located_mapped_and_drawn(
    factor, shade, head, lesion_center, analyze_volume
):
    report, result = analyze_volume(faults.add_lesion(head, lesion_center, factor))
    deviation = result.artifacts["deviation"].content
    assert (report.verdict, get_finding_codes(report)) == ("review", ["brain.outlier"])
    assert report.findings[0].kind == "anatomy"
    assert all(phrase in report.headline for phrase in ("left frontal", shade))

    deviation_image = nibabel.Nifti1Image.from_bytes(gzip.decompress(encode_deviation(deviation)))
    deviations = deviation_image.get_fdata()
    peak = np.unravel_index(np.abs(deviations).argmax(), deviations.shape)
    assert deviation_image.shape == head.voxels.shape
    np.testing.assert_allclose(deviation_image.affine, head.affine, atol=1e-4)
    assert np.linalg.norm(apply_affine(deviation_image.affine, peak) - lesion_center) < 17
    assert deviations[peak] == pytest.approx(deviation.peaks[0].height, rel=0.1)

    # The patient's left is on the right of the axial panel, and the front at its top.
    axial = np.asarray(Image.open(BytesIO(encode_figure(deviation))), dtype=int)[26:306, :280]
    row, column = np.argwhere((axial[..., 0] - axial[..., 2]) * np.sign(factor - 1) > 60).mean(0)
    assert column > 150
    assert row < 130


def test_the_map_of_a_1_mm_dicom_head_is_on_its_grid(corpus, models, settings):
    (stack,) = discover_scans(corpus / "dicom" / "philips_t1-mprage-elition_1")
    deviation = analyze_scan(stack, models, settings).result.artifacts["deviation"].content
    deviation_image = nibabel.Nifti1Image.from_bytes(gzip.decompress(encode_deviation(deviation)))
    assert deviation_image.shape == (256, 256, 170)
    resampled = resample_volume(
        Volume(voxels=deviation_image.get_fdata(dtype=np.float32), affine=deviation_image.affine),
        deviation.scan_volume.affine,
        deviation.scan_volume.voxels.shape,
    )
    assert np.nanmax(np.abs(resampled - deviation.scan_volume.voxels)) < 0.3 * abs(
        deviation.peaks[0].height
    )


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"ContrastBolusAgent": "Gadovist"}, "with contrast agent"),
        ({"SeriesDescription": "SAG T1 +C"}, "with contrast agent"),
        ({"PatientAge": "007Y"}, "child"),
        ({"PatientBirthDate": "20200301", "StudyDate": "20270102"}, "child"),
    ],
)
def test_a_scan_outside_the_reference_is_measured_and_not_scored(
    header, reason, head, lesion_center, tmp_path
):
    lesioned = faults.add_lesion(head, lesion_center, 0.6)
    (report,) = analyze_paths(*save_datasets(slice_volume(lesioned, **MPRAGE, **header), tmp_path))
    assert (report.verdict, get_finding_codes(report)) == ("pass", ["brain.needs_reference"])
    assert reason in report.headline
    assert [name for name, value in get_values(report).items() if value is None] == ["outlier_p"]
    check = get_check(report, "brain.outlier")
    assert (check.status, reason in check.reason) == ("not_run", True)


def test_an_enhanced_t1_without_an_agent_in_its_header_is_not_judged_or_mapped(
    head, mask, analyze_volume
):
    report, result = analyze_volume(faults.add_enhancement(head, mask))
    assert (report.verdict, get_finding_codes(report)) == ("pass", ["brain.needs_reference"])
    assert "veins are brighter" in report.findings[0].message
    assert not any(isinstance(item.content, DeviationMap) for item in result.artifacts.values())


def test_contrast_agent_in_a_sidecar_needs_a_reference(build_case):
    (report,) = analyze_paths(build_case("bids_sidecar_contrast"))
    assert (report.verdict, get_finding_codes(report)) == ("pass", ["brain.needs_reference"])


def test_the_background_of_a_uni_volume_raises_no_finding(build_case):
    (report,) = analyze_paths(build_case("nifti_mp2rage_background"))
    assert (report.route, report.verdict) == ("brain-t1", "pass")
    assert "MP2RAGE" in report.measurements["snr"].reason


def test_a_dicom_uni_image_is_measured_like_its_source(head, mask, tmp_path):
    uni = faults.simulate_uni(head, mask, np.random.default_rng(0))
    (report,) = analyze_paths(*save_datasets(slice_volume(uni, **MPRAGE), tmp_path))
    assert (report.verdict, get_finding_codes(report)) == ("pass", [])
    expected_ml = mask.sum() * np.prod(head.spacing) / 1000
    assert get_values(report)["brain_volume"] == pytest.approx(expected_ml, rel=0.05)


@pytest.mark.parametrize("contrast", ["T2w", "FLAIR"])
def test_a_lesion_in_clinical_thick_slices_is_flagged_with_a_supported_rarity(
    contrast, corpus, analyze_volume
):
    volume = load_nifti(corpus / "clinical" / "brain" / f"toshiba-ms10_{contrast}.nii.gz")
    control, result = analyze_volume(volume, f"sub-1_ce-gad_{contrast}.nii")
    assert (control.verdict, get_check(control, "brain.outlier").status) == ("pass", "passed")

    pose = result.artifacts["deviation"].content.brain.found.alignment.pose
    lesioned = faults.add_lesion(volume, pose @ [28, 40, 15, 1], 1.8, volume_ml=40)
    report = analyze_volume(lesioned, f"sub-1_{contrast}.nii").report
    assert get_finding_codes(report) == ["brain.outlier"]
    assert all(phrase in report.headline for phrase in ("right", "brighter", "calibration scans"))
    score = report.measurements["outlier_score"]
    assert score.value > score.high
    assert 0.04 < get_values(report)["outlier_p"] < 0.06


def test_an_anonymized_age_is_not_treated_as_a_child(head, lesion_center, tmp_path):
    lesioned = faults.add_lesion(head, lesion_center, 0.6)
    (report,) = analyze_paths(
        *save_datasets(slice_volume(lesioned, **MPRAGE, PatientAge="000Y"), tmp_path)
    )
    assert get_finding_codes(report) == ["brain.outlier"]


def test_a_small_head_is_aligned_and_not_scored_as_an_adult(head, analyze_volume):
    report = analyze_volume(faults.rotate_affine(head, [0, 0, 0], 0.75)).report
    assert (get_finding_codes(report), "far smaller" in report.headline) == (
        ["brain.needs_reference"],
        True,
    )


def test_a_t2_named_as_a_t1_is_not_scored(head, mask, analyze_volume):
    inverted = np.where(mask, 1.3 * np.quantile(head.voxels[mask], 0.99) - head.voxels, 0)
    report = analyze_volume(Volume(voxels=inverted.clip(0), affine=head.affine)).report
    assert "contrast is unlike" in report.measurements["outlier_p"].reason


@pytest.mark.parametrize("code", faults.FAULTS)
def test_a_fault_raises_its_own_finding(code, head, analyze_volume):
    report = analyze_volume(faults.FAULTS[code](head, np.random.default_rng(0))).report
    assert code in get_finding_codes(report)
    assert report.verdict.needs_attention


@pytest.mark.parametrize("seed", [1, 2], ids=["zeroed", "cropped"])
def test_a_missing_top_is_named(seed, head, analyze_volume):
    report = analyze_volume(faults.crop_top(head, np.random.default_rng(seed), 25)).report
    assert "The top of the brain is cut off" in report.headline


def test_lost_tissue_contrast_is_a_finding(head, mask, analyze_volume):
    median_signal = np.median(head.voxels[mask])
    low_contrast = np.where(
        mask & (head.voxels > 0.6 * median_signal),
        0.9 * median_signal + 0.1 * head.voxels,
        head.voxels,
    )
    noisy = faults.add_noise(
        Volume(voxels=low_contrast, affine=head.affine), np.random.default_rng(0), 0.05
    )
    assert "quality.contrast" in get_finding_codes(analyze_volume(noisy).report)


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [
        ([20, 15, 40], []),
        ([0, 0, 180], ["quality.orientation"]),
        ([0, 90, 0], ["quality.orientation"]),
    ],
)
def test_measurements_do_not_depend_on_head_orientation(degrees, expected, head, analyze_volume):
    upright, report = (
        analyze_volume(head).report,
        analyze_volume(faults.rotate_affine(head, degrees)).report,
    )
    assert get_finding_codes(report) == expected
    for name in ("rena_mse", "brain_volume"):
        assert get_values(report)[name] == pytest.approx(get_values(upright)[name], rel=0.03)


@pytest.mark.parametrize("kind", ["whole", "stripped", "shaded", "thick"])
def test_the_mask_agrees_with_the_corpus(kind, head, mask, models):
    thick = np.repeat(head.voxels[:, :, :126].reshape(80, 128, 42, 3).mean(axis=3), 3, axis=2)
    volume = {
        "whole": head,
        "stripped": Volume(voxels=head.voxels * mask, affine=head.affine),
        "shaded": faults.add_bias_field(head, np.random.default_rng(0), 5),
        "thick": Volume(voxels=thick, affine=head.affine),
    }[kind]
    stripped = predict_brain_mask(
        align_template(volume), models.by_analyzer["brain"].networks["brain-mask"]
    )
    predicted = resample_volume(stripped, head.affine, mask.shape) > 0.5
    assert 2 * (predicted & mask).sum() / (predicted.sum() + mask.sum()) > 0.96


def test_a_flair_without_inner_contrast_is_still_a_brain(corpus):
    (report,) = analyze_paths(corpus / "brain" / "brats" / "Brats18_sample_5_FLAIR.nii.gz")
    assert (report.route, get_values(report)["rena_mse"] > 0) == ("brain-flair", True)


def test_a_t2_with_wide_fluid_spaces_is_aligned(corpus):
    (report,) = analyze_paths(corpus / "clinical" / "brain" / "toshiba-ms13_T2w.nii.gz")
    assert get_check(report, "quality.alignment").status == "passed"


def test_a_zeroed_background_gives_no_background_measurements(head, mask, analyze_volume):
    report = analyze_volume(Volume(voxels=head.voxels * mask, affine=head.affine)).report
    reasons = {name: item.reason for name, item in report.measurements.items() if item.reason}
    assert reasons.keys() == {"snr", "efc", "fber", "image_noise"}
    assert reasons["snr"] == "the background is zeroed"


def test_a_failed_alignment_is_reported_and_not_scored(corpus, models, settings):
    context = ScanContext(NiftiScan(path=str(corpus / "brain" / "ds000011" / HEAD)), settings)
    brain = require_brain(context, Route.BRAIN_T1)
    wrong_pose = brain.alignment.pose + np.outer([10, 20, -22], [0, 0, 0, 1])
    interior = interpolate_volume(brain.alignment.flat, wrong_pose, get_interior_points())
    alignment = replace(brain.alignment, pose=wrong_pose, similarity=measure_similarity(interior))
    brain = replace(brain, alignment=alignment)
    result = measure_brain(brain, Route.BRAIN_T1, models.by_analyzer["brain"], settings)
    assert (compute_verdict(result.findings), get_finding_codes(result)) == (
        "review",
        ["quality.alignment"],
    )
    assert (set(get_values(result).values()), result.artifacts) == ({None}, {})
    assert {check.code: bool(reason) for check, reason in result.checks.items()} == {
        "quality.alignment": False,
        "brain.outlier": True,
    }


def test_thick_slices_of_all_three_contrasts_give_a_subject_score(corpus, tmp_path):
    reports = list(scanwarden.screen(corpus / "brain" / "mslub", out=tmp_path))
    assert {(r.route, r.verdict, *get_finding_codes(r)) for r in reports} == {
        ("brain-t1", "pass", "brain.needs_reference"),
        ("brain-t2", "pass"),
        ("brain-flair", "pass"),
    }
    errors = {report.id: get_values(report)["rena_mse"] for report in reports}
    studies = [json.loads(path.read_text()) for path in tmp_path.glob("studies/*.json")]
    assert [len(study["reports"]) for study in studies] == [3, 3, 3]
    for study in studies:
        expected = np.mean([errors[entry["id"]] for entry in study["reports"]])
        assert study["measurements"]["rena_mse"]["value"] == pytest.approx(expected, rel=1e-3)
