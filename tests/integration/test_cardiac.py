"""The cardiac analyzer on real cines. The patients are of the train and tune splits."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread

from scanwarden import resources
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import compute_verdict
from scanwarden.analyzers.cardiac.segmentation import segment_heart
from scanwarden.imaging.body import Body
from scanwarden.imaging.series import load_series
from scanwarden.inputs.acdc import read_patient
from scanwarden.ml.store import load_model, save_model
from scanwarden.pipeline.models import load_models
from scanwarden.schemas.cardiac_labels import STRUCTURES
from scanwarden.workers.report_files import write_report_files
from tests.support import hearts
from tests.support.dicom import (
    analyze_paths,
    analyze_scan,
    build_cine_slice,
    build_enhanced_object,
    discover_scans,
    get_finding_codes,
    save_datasets,
)
from tests.support.hearts import get_measurement_values
from tests.support.validation import check_schema, list_iod_errors

NORMAL, DILATED = "patient066", "patient001"
RELEASED_NETWORK_DIGEST = "6eaf4074b44f61aa3e8a864b89b3f605"
INFO_CODES = {"cardiac.pattern", "cardiac.definition"}


def get_non_info_codes(result):
    return [code for code in get_finding_codes(result) if code not in INFO_CODES]


@pytest.fixture(scope="module")
def patient(corpus):
    return read_patient(corpus / "cardiac" / "acdc" / NORMAL)


@pytest.fixture(scope="module")
def cine(patient):
    return patient.load()


@pytest.fixture(scope="module")
def analyze_heart(models, settings):
    return lambda cine, **options: hearts.analyze_cine(cine, models, settings, **options)


@pytest.fixture(scope="module")
def normal_result(analyze_heart, cine):
    return analyze_heart(cine)


@pytest.fixture(scope="module")
def ge_stack(corpus):
    (stack,) = discover_scans(corpus / "dicom" / "ge_cine-sax_SCD0000101")
    return stack


def screen_cine_file(path, models, settings, **options):
    (scan,) = discover_scans(path, route="cardiac-sax")
    return write_report_files(analyze_scan(scan, models, settings, **options), scan, path.parent)


def test_a_normal_heart_passes_with_the_experts_labels_on_its_own_grid(
    patient, cine, models, settings, tmp_path
):
    path = hearts.save_cine(cine, tmp_path / "heart.nii.gz")
    report = screen_cine_file(path, models, settings, body=patient.body)
    check_schema(report.model_dump(mode="json"))
    assert (report.verdict, get_finding_codes(report)) == ("pass", ["cardiac.pattern"])
    assert "resembles: normal" in report.headline

    source, result = nibabel.load(path), nibabel.load(report.files["segmentation"])
    assert (result.affine == source.affine).all()
    assert result.header.get_zooms() == source.header.get_zooms()
    labels, truth = np.asarray(result.dataobj), patient.load("_gt").pixels.transpose(2, 3, 1, 0)
    assert min(hearts.compute_dice(labels == k, truth == k) for k in (1, 2, 3)) > 0.87
    values, voxel_ml = get_measurement_values(report), np.prod(source.header.get_zooms()) / 1000
    assert values["lv_edv"] == pytest.approx(np.sum(labels[..., 0] == 3) * voxel_ml, rel=1e-3)
    bsa = patient.body.surface_area
    assert values["rv_esv_index"] == pytest.approx(values["rv_esv"] / bsa, rel=2e-3)
    ratio = values["rv_edv"] / values["lv_edv"]
    assert values["rv_lv_volume_ratio"] == pytest.approx(ratio, rel=2e-3)
    assert "fewer than 10 frames" in report.measurements["rmd"].reason


def test_a_dilated_heart_is_an_anatomy_finding_that_names_the_deviating_features(
    corpus, analyze_heart
):
    patient = read_patient(corpus / "cardiac" / "acdc" / DILATED)
    result = analyze_heart(patient.load(), body=patient.body)
    findings = {finding.code: finding for finding in result.findings}
    assert (compute_verdict(result.findings), findings["cardiac.outlier"].kind) == (
        "review",
        "anatomy",
    )
    assert "LV ejection fraction is" in findings["cardiac.outlier"].message
    assert "none of the 16" in findings["cardiac.outlier"].message
    assert result.measurements["outlier_p"].value >= 1 / 17
    assert result.measurements["outlier_score"].is_outside_range
    assert result.measurements["lv_edv"].is_outside_range
    for code in INFO_CODES:
        assert "resembles" in findings[code].message
        assert "(DCM)" in findings[code].message


def test_without_a_plausible_size_only_the_indexed_values_are_null(
    analyze_heart, cine, normal_result
):
    in_meters = analyze_heart(cine, body=Body(height_cm=1.8, weight_kg=80))
    assert "units" in in_meters.measurements["lv_esv_index"].reason
    assert get_measurement_values(in_meters) == get_measurement_values(normal_result)
    assert (
        compute_verdict(normal_result.findings),
        get_measurement_values(normal_result)["outlier_p"] > 0.005,
    ) == (None, True)


def test_a_child_is_measured_and_not_scored(analyze_heart, cine):
    result = analyze_heart(cine, is_child=True)
    assert (get_finding_codes(result), get_measurement_values(result)["outlier_p"]) == (
        ["cardiac.needs_reference"],
        None,
    )
    assert get_measurement_values(result)["lv_ef"] > 50


@pytest.mark.parametrize(
    "transform",
    [
        lambda c: replace(c, pixels=c.pixels[:, ::-1].copy()),
        lambda c: replace(c, pixels=c.pixels[::-1].copy()),
        lambda c: replace(c, pixels=c.pixels.swapaxes(2, 3) * 3e4),
        lambda c: replace(c, pixels=c.pixels - 1024),
        lambda c: replace(c, pixels=np.where(c.pixels == c.pixels.max(), 1e9, c.pixels)),
        lambda c: replace(c, pixels=np.pad(c.pixels, [(0, 0), (0, 0), (120, 0), (0, 60)])),
        lambda c: replace(c, pixels=c.pixels.repeat(2, axis=2), spacing=c.spacing / [2, 1]),
    ],
    ids=[
        "apex first",
        "ES first",
        "mirrored and scaled",
        "offset",
        "hot pixel",
        "off centre",
        "oblong pixels",
    ],
)
def test_measurements_do_not_depend_on_the_storage_layout(
    transform, analyze_heart, cine, normal_result
):
    result = analyze_heart(transform(cine))
    assert get_finding_codes(result) == get_finding_codes(normal_result)
    for name in ("lv_edv", "lv_ef", "rv_edv", "lv_mass"):
        assert get_measurement_values(result)[name] == pytest.approx(
            get_measurement_values(normal_result)[name], rel=0.04
        )


@pytest.mark.parametrize(
    ("fault", "code", "phrase"),
    [
        (lambda c: hearts.select_slices(c, slice(2, None)), "cardiac.coverage", "of the base"),
        (lambda c: hearts.select_slices(c, slice(-2)), "cardiac.coverage", "of the apex"),
        (lambda c: hearts.select_slices(c, slice(None, None, 2)), "cardiac.coverage", "20.0 mm"),
        (lambda c: replace(c, depths=c.depths - 4 * (c.depths > 35)), "cardiac.coverage", "4.0 mm"),
        (lambda c: hearts.shift_middle_slice(c, 15), "quality.misalignment", "out of line"),
        (lambda c: hearts.add_noise(c, 0.9), "quality.contrast", "hard to tell"),
    ],
)
def test_a_fault_of_acquisition_is_named(fault, code, phrase, analyze_heart, cine):
    findings = [
        f for f in analyze_heart(fault(cine)).findings if f.code == code and phrase in f.message
    ]
    assert [finding.kind for finding in findings] == ["acquisition"]


@pytest.mark.parametrize(
    ("fault", "phrase", "code"),
    [
        (
            lambda c: replace(c, pixels=c.pixels[[0, 0]]),
            "does not contract",
            "quality.segmentation",
        ),
        (
            lambda c: replace(c, pixels=c.pixels * (c.depths != 40)[:, None, None]),
            "slice",
            "quality.blank",
        ),
    ],
    ids=["one moment twice", "a blank slice"],
)
def test_an_implausible_heart_has_null_measurements_with_a_reason(
    fault, phrase, code, cine, models, settings, tmp_path
):
    report = screen_cine_file(
        hearts.save_cine(fault(cine), tmp_path / "heart.nii"), models, settings
    )
    assert (report.verdict, [finding.code for finding in report.faults]) == ("review", [code])
    assert phrase in report.headline
    assert phrase in report.measurements["lv_ef"].reason
    assert get_measurement_values(report)["outlier_p"] is None
    assert report.files.keys() - {"artefacts"} == {"figure"}


def test_an_uncertain_outline_withholds_the_ejection_fraction_and_keeps_the_cause(
    analyze_heart, cine
):
    result = analyze_heart(hearts.add_noise(cine, 1))
    assert get_finding_codes(result)[-2:] == ["quality.contrast", "quality.segmentation"]
    assert result.measurements["contour_uncertainty"].is_outside_range
    for name in ("lv_ef", "rv_edv", "outlier_p"):
        assert "too uncertain" in result.measurements[name].reason
    assert (result.sample, result.artifacts.keys()) == (None, {"figure", "segmentation"})


def test_a_reference_from_other_networks_still_scores_and_says_so(
    cine, normal_result, settings, tmp_path
):
    stored = load_model(resources.MODELS_DIRECTORY / "cardiac-sax")
    stored.parameters["network_digest"] = "other networks"
    save_model(tmp_path / "cardiac-sax", stored.parameters, {})
    result = hearts.analyze_cine(cine, load_models(tmp_path), settings)
    assert (get_non_info_codes(result), get_non_info_codes(normal_result)) == (
        ["cardiac.stale_reference"],
        [],
    )
    assert result.measurements["outlier_p"] == normal_result.measurements["outlier_p"]


@pytest.mark.parametrize(
    ("depth_factor", "spacing_factor", "phrase"),
    [(0.1, 1, "1 mm apart"), (4, 1, "40 mm apart"), (1, 0.5, "mm long")],
)
def test_a_wrong_voxel_size_is_inconsistent_and_gives_no_volume(
    depth_factor, spacing_factor, phrase, analyze_heart, cine
):
    result = analyze_heart(
        replace(cine, depths=cine.depths * depth_factor, spacing=cine.spacing * spacing_factor)
    )
    assert (result.findings[0].code, phrase in result.findings[0].message) == (
        "input.inconsistent",
        True,
    )
    assert get_measurement_values(result).get("lv_edv") is None


def test_the_segmentation_keeps_the_axis_order_of_the_input(
    patient, cine, models, settings, tmp_path
):
    affine = np.diag([*cine.spacing, cine.slice_widths[0], 1])[:, [2, 0, 1, 3]]
    nibabel.Nifti1Image(cine.pixels.transpose(1, 2, 3, 0), affine).to_filename(tmp_path / "a.nii")
    result = nibabel.load(
        screen_cine_file(tmp_path / "a.nii", models, settings).files["segmentation"]
    )
    truth = patient.load("_gt").pixels.transpose(1, 2, 3, 0)
    assert hearts.compute_dice(np.asarray(result.dataobj) == 3, truth == 3) > 0.87
    assert result.affine == pytest.approx(affine)


@pytest.mark.parametrize("axis", [2, 3])
def test_a_heart_that_is_cut_by_the_field_of_view_is_not_measured(
    axis, patient, cine, analyze_heart
):
    start_index = np.nonzero(patient.load("_gt").pixels)[axis].min() + 12
    pixels = cine.pixels.take(range(start_index, cine.pixels.shape[axis]), axis)
    assert (
        "runs off the edge"
        in analyze_heart(replace(cine, pixels=pixels)).measurements["rv_edv"].reason
    )


def test_a_head_or_a_long_axis_view_is_never_measured_as_a_heart(
    corpus, analyze_heart, cine, settings
):
    head = nibabel.load(corpus / "brain" / "ds000011" / "ds011-02_T1w.nii.gz")
    stacks = [head.get_fdata(dtype=np.float32)[..., 30:75:5].transpose(2, 0, 1)[None][[0, 0]]]
    for series in (corpus / "dicom" / "siemens_cine-longaxis_1").iterdir():
        frames = [dcmread(path).pixel_array for path in sorted(series.iterdir())[:10:9]]
        stacks.append(np.float32(frames)[:, None].repeat(9, axis=1))
    for pixels in stacks:
        result = analyze_heart(replace(cine, pixels=pixels, depths=10.0 * np.arange(9)))
        assert (compute_verdict(result.findings), get_measurement_values(result).get("lv_ef")) == (
            "review",
            None,
        )


def test_a_ge_cine_gives_motion_files_and_an_sr_with_standard_codes(
    ge_stack, models, settings, dciodvfy, tmp_path
):
    report = write_report_files(analyze_scan(ge_stack, models, settings), ge_stack, tmp_path)
    values = get_measurement_values(report)
    assert get_non_info_codes(report) == ["cardiac.outlier"]
    assert 25 < values["lv_ef"] < 45
    assert values["rmd"] > 0.1
    assert values["tmd"] > 0.3

    labels = np.asarray(nibabel.load(report.files["segmentation"]).dataobj)
    assert labels.shape == (256, 256, 12, 20)
    assert (labels[:, :, 2:9] == 3).any(axis=(0, 1)).all()
    assert not labels[:, :, 10:].any()  # the atria
    assert np.asarray(Image.open(report.files["figure"])).std() > 20

    sr = dcmread(report.files["sr"])
    values_by_code = {
        item.ConceptNameCodeSequence[0].get("CodeValue"): item.MeasuredValueSequence[0].NumericValue
        for item in sr.ContentSequence[-1].ContentSequence[0].ContentSequence
        if item.ValueType == "NUM"
    }
    names_by_code = {"8821-1": "lv_edv", "8823-7": "lv_esv", "8822-9": "rv_edv", "8824-5": "rv_esv"}
    names_by_code |= {"8811-2": "lv_ef", "8818-7": "rv_ef", "18087-7": "lv_mass"}
    assert {code: values_by_code[code] for code in names_by_code} == {
        c: values[n] for c, n in names_by_code.items()
    }
    assert "resembles" not in str(sr.to_json())
    assert not [e for e in list_iod_errors(dciodvfy, report.files["sr"]) if "0008,0104" in e]


def test_weights_without_a_draft_network_label_every_frame_alike(ge_stack, models, settings):
    cine = ScanContext(ge_stack, settings).require_cine()
    cine = replace(cine, pixels=cine.pixels[::4], trigger_times=None)
    networks = models.by_analyzer["cardiac"].networks
    weights = networks["cardiac-segmentation"]
    arrays = {k: a for k, a in weights.arrays.items() if not k.startswith("draft.")}
    assert len(arrays) < len(weights.arrays)
    drafted, full = (
        hearts.uncrop_labels(segment_heart(cine, networks | {"cardiac-segmentation": item}))
        for item in (weights, replace(weights, arrays=arrays))
    )
    for label in STRUCTURES:
        assert hearts.compute_dice(drafted == label, full == label) > 0.88


def test_the_pixel_checks_share_the_pixels_of_a_cine_file(cine, settings, tmp_path):
    path = hearts.save_cine(cine, tmp_path / "heart.nii.gz")
    context = ScanContext(*discover_scans(path, route="cardiac-sax"), settings)
    loaded, shared, expected = context.require_cine(), context.require_series(), load_series(path)
    assert np.shares_memory(loaded.pixels, shared.pixels)
    np.testing.assert_array_equal(shared.pixels, expected.pixels)
    np.testing.assert_array_equal(shared.affine, expected.affine)


def test_samples_of_the_released_networks_stay_valid(models):
    assert models.compute_network_digest("cardiac-sax") == RELEASED_NETWORK_DIGEST


def test_a_mistriggered_slice_is_found(ge_stack, analyze_heart, settings):
    cine = ScanContext(ge_stack, settings).require_cine()
    halved = replace(cine, pixels=cine.pixels[::2], trigger_times=None)
    assert "quality.triggering" in get_finding_codes(
        analyze_heart(hearts.delay_middle_slice(halved, 0.3))
    )


def build_dicom_slices(cine, frames, **attributes):
    """Return each slice's images, 40 ms apart. `frames` holds 0 for ED and 1 for ES."""
    slices = []
    for slice_index in range(len(cine.depths)):
        slices.append(build_cine_slice(slice_index, np.arange(len(frames)) / 2, **attributes))
        for dataset, frame in zip(slices[-1], frames, strict=True):
            dataset.PixelSpacing = cine.spacing[::-1].round(5).tolist()
            pixels = np.ascontiguousarray(cine.pixels[frame, slice_index].T, np.uint16)
            dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    return slices


BEAT_FRAMES = [0, 0, 1, 1, 0, 0]


def test_an_enhanced_cine_matches_the_nifti_and_provides_the_bsa(cine, normal_result, tmp_path):
    slices = build_dicom_slices(cine, BEAT_FRAMES, PatientSize=1.8, PatientWeight=80)
    save_datasets([build_enhanced_object([item for images in slices for item in images])], tmp_path)
    (report,) = analyze_paths(tmp_path)
    assert (report.verdict, get_measurement_values(report)["bsa"]) == ("pass", 2)
    for name in ("lv_edv", "lv_esv", "rv_ef"):
        assert get_measurement_values(report)[name] == pytest.approx(
            get_measurement_values(normal_result)[name], rel=0.02
        )


def test_a_slice_with_more_phases_is_complete_and_a_longer_rr_interval_is_flagged(cine, tmp_path):
    slices = build_dicom_slices(cine, BEAT_FRAMES, CardiacNumberOfImages=6)
    slices[3] = build_dicom_slices(cine, [*BEAT_FRAMES, 0], CardiacNumberOfImages=7)[3]
    for item in slices[5]:
        item.TriggerTime *= 1.5
    save_datasets([item for images in slices for item in images], tmp_path)
    (report,) = analyze_paths(tmp_path)
    assert (get_non_info_codes(report), get_measurement_values(report)["rr_spread"]) == (
        ["quality.triggering"],
        50,
    )


@pytest.mark.parametrize("incomplete_slices", [[2], range(5)], ids=["one slice", "every slice"])
def test_a_missing_phase_fails_the_cine_unmeasured(incomplete_slices, tmp_path):
    phases = [[p for p in range(10) if p != 4 or n not in incomplete_slices] for n in range(5)]
    save_datasets([item for n in range(5) for item in build_cine_slice(n, phases[n])], tmp_path)
    (report,) = analyze_paths(tmp_path)
    assert (report.verdict, get_finding_codes(report)) == ("fail", ["series.incomplete"])
    assert f"lacks {len(incomplete_slices)} of the images" in report.headline
    assert set(get_measurement_values(report).values()) == {None}


def test_phases_missing_from_every_slice_are_detected_from_the_header(tmp_path):
    save_datasets(
        [i for n in range(5) for i in build_cine_slice(n, CardiacNumberOfImages=12)], tmp_path
    )
    assert "lacks 10 of the images" in analyze_paths(tmp_path)[0].headline


@pytest.mark.parametrize(
    ("shape", "verdict", "phrase"),
    [
        ((32, 32, 8), "error", "this has 8 of 1"),
        ((32, 32, 1, 20), "error", "at least 3 slices"),
        ((32, 32, 8, 2, 3), "error", "not (x, y, slice, frame)"),
        ((4, 4, 100, 100), "error", "limit of 8,000"),
        ((32, 32, 8, 2), "fail", "No object is visible"),
        ((1, 1, 3, 2), "review", "no heart was found"),
    ],
)
def test_a_nifti_that_is_not_a_cine_is_reported_with_the_reason(shape, verdict, phrase, tmp_path):
    affine = np.diag([2, 2, 8, 1])
    nibabel.Nifti1Image(np.zeros(shape, np.uint8), affine).to_filename(tmp_path / "a.nii")
    (report,) = analyze_paths(tmp_path, route="cardiac-sax")
    assert report.verdict == verdict
    assert phrase in report.headline
