"""Protocols that are learned from real series and checked against them."""

import shutil
from pathlib import Path

import pytest
from pydicom import dcmread

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.site import Site
from scanwarden.batch.protocol_learning import learn_from_files
from scanwarden.checks.compliance import (
    find_protocol_deviations,
    is_protocol_applicable,
)
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.checks.series import describe_series
from scanwarden.errors import InputError
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from tests.support.dicom import analyze_scan, discover_scans, get_finding_codes, save_datasets

EXAMPLES = Path(__file__).parents[2] / "config" / "protocols"
FLASH, MPRAGE = "siemens_t1-2dflash-hfs_1", "siemens_t1-mprage-prisma_1"
ENHANCED, PHILIPS = "siemens_t1-xa30-enhanced_1", "philips_t1-mprage-elition_1"
CINE = "ge_cine-sax_SCD0000301"


@pytest.fixture(scope="module")
def learn_from_corpus(corpus, settings, tmp_path_factory):
    cache = {}

    def learn(*names):
        if names not in cache:
            output_path = tmp_path_factory.mktemp("protocols") / "p.toml"
            protocol = learn_from_files(
                [corpus / "dicom" / n for n in names], "good", settings, output_path
            )
            assert load_protocols(output_path.parent) == (protocol,)
            cache[names] = protocol
        return cache[names]

    return learn


def describe_largest_stack(directory, route=Route.NONE):
    stack = max(discover_scans(directory), key=lambda stack: len(stack.members))
    return describe_series(ScanContext(stack, load_settings()), route)


def copy_with_edit(directory, output_directory, edit, count=3):
    datasets = [dcmread(path) for path in sorted(directory.glob("*.dcm"))[:count]]
    for dataset in datasets:
        edit(dataset)
    save_datasets([dataset for dataset in datasets if "PixelData" in dataset], output_directory)
    return output_directory


def build_element_setter(keyword, value):
    """Return a function that sets `keyword` to `value` at every nesting level of a dataset."""

    def edit(dataset):
        elements = [e for e in dataset.iterall() if keyword in (e.keyword, e.tag)]
        assert elements or "PixelData" not in dataset
        for element in elements:
            element.value = value

    return edit


@pytest.mark.parametrize(
    ("name", "keyword", "value", "parameter", "actual", "expected"),
    [
        (MPRAGE, "Manufacturer", "GE MEDICAL SYSTEMS", "vendor", "'GE'", "'Siemens'"),
        (MPRAGE, "ManufacturerModelName", "Skyra", "model", "'Skyra'", "'Prisma_fit'"),
        (MPRAGE, "MagneticFieldStrength", 1.5, "field_t", "1.5 T", "3 +/-"),
        (MPRAGE, "SoftwareVersions", "syngo MR XA30", "software", "XA30", "E11"),
        (MPRAGE, 0x0051100F, "BC", "coil", "'BC'", "'HE1-4;NE1,2'"),
        (MPRAGE, "RepetitionTime", 1900, "tr_ms", "1900 ms", "2250 +/- 45 ms"),
        (MPRAGE, "EchoTime", 4.6, "te_ms", "4.6 ms", "4.11"),
        (MPRAGE, "InversionTime", 1100, "ti_ms", "1100 ms", "925"),
        (MPRAGE, "FlipAngle", 12, "flip_deg", "12 degrees", "9"),
        (MPRAGE, "PixelBandwidth", 240, "bandwidth_hz", "240 Hz", "150"),
        (MPRAGE, "PixelSpacing", [1.2, 1.2], "voxel_mm", "1.2 x 1.2 x 1 mm", "1 x 1 x 1"),
        (MPRAGE, "AcquisitionMatrix", [0, 256, 192, 0], "matrix", "256 x 192", "256 x 256"),
        (MPRAGE, "ImageOrientationPatient", [1, 0, 0, 0, 1, 0], "orientation", "axial", "sagittal"),
        (MPRAGE, "InPlanePhaseEncodingDirection", "COL", "phase_direction", "COL", "ROW"),
        (MPRAGE, 0x00511011, "p3", "acceleration", "is 3", "allows 2"),
        (MPRAGE, 0x00511011, "", "acceleration", "is 1", "allows 2"),
        (FLASH, "SliceThickness", 6, "voxel_mm", "x 6 mm", "x 4"),
        (PHILIPS, "ParallelReductionFactorOutOfPlane", 3, "acceleration", "is 3", "allows 2"),
        (PHILIPS, 0x2001101B, 700, "ti_ms", "700 ms", "900"),
        ("ge_fmri_1", 0x00431083, [0.25, 1], "acceleration", "is 4", "allows 2"),
        (ENHANCED, "EffectiveEchoTime", 4.6, "te_ms", "4.6 ms", "allows"),
        (ENHANCED, "InversionTimes", 500, "ti_ms", "500 ms", "allows"),
        (ENHANCED, "ReceiveCoilName", "Body", "coil", "'Body'", "'HeadNeck_64'"),
        (ENHANCED, "ParallelReductionFactorInPlane", 4, "acceleration", "is 4", "allows 2"),
        (ENHANCED, "InPlanePhaseEncodingDirection", "COLUMN", "phase_direction", "COL", "ROW"),
        (ENHANCED, "MRAcquisitionPhaseEncodingStepsInPlane", 96, "matrix", "128 x 96", "128 x 128"),
    ],
)
def test_each_changed_parameter_is_named_with_both_values(
    name, keyword, value, parameter, actual, expected, learn_from_corpus, corpus, tmp_path
):
    # The protocol of a time series has its number of slices.
    edit, count = build_element_setter(keyword, value), None if "fmri" in name else 3
    series = describe_largest_stack(copy_with_edit(corpus / "dicom" / name, tmp_path, edit, count))
    assert is_protocol_applicable(learn_from_corpus(name), series)
    (finding,) = find_protocol_deviations(learn_from_corpus(name), series)
    assert (finding.code, finding.parameter) == ("protocol.deviation", parameter)
    actual_text, expected_text = finding.message.split("; protocol good")
    assert actual in actual_text
    assert expected in expected_text


def test_fewer_cine_phases_are_named(learn_from_corpus, corpus, tmp_path):
    datasets = [dcmread(path) for path in sorted((corpus / "dicom" / CINE).glob("*.dcm"))]
    save_datasets([d for d in datasets if (d.InstanceNumber - 1) % 2 == 0], tmp_path)
    series = describe_largest_stack(tmp_path, Route.CARDIAC_SAX)
    assert is_protocol_applicable(learn_from_corpus(CINE), series)
    assert [
        finding.message for finding in find_protocol_deviations(learn_from_corpus(CINE), series)
    ] == ["Number of cine phases is 10; protocol good allows 20."]


def test_a_patient_specific_field_of_view_is_only_an_info_finding(learn_from_corpus, corpus):
    other = describe_largest_stack(corpus / "dicom" / "ge_cine-sax_SCD0000101", Route.CARDIAC_SAX)
    severities = {
        f.parameter: f.severity for f in find_protocol_deviations(learn_from_corpus(CINE), other)
    }
    assert (severities["matrix"], severities["phase_direction"]) == ("info", "info")


def test_classic_and_enhanced_objects_of_one_protocol_read_alike(corpus):
    names = ("siemens_phantom-t1-xa30classic_1", ENHANCED)
    classic, enhanced = (
        dict(describe_largest_stack(corpus / "dicom" / name).parameters) for name in names
    )
    assert {"coil", "acceleration", "ti_ms", "matrix", "phase_direction"} <= enhanced.keys()
    for key in enhanced.keys() - {"slice_spacing_mm"}:
        assert classic[key] == pytest.approx(enhanced[key]), key


def test_a_phantoms_repeat_passes_and_another_scanners_does_not(
    learn_from_corpus, corpus, models, settings
):
    def analyze_phantom(name, *learned_from):
        (stack,) = discover_scans(corpus / "dicom" / f"philips_phantom-acr-t1_{name}")
        protocol = learn_from_corpus(*(f"philips_phantom-acr-t1_{n}" for n in learned_from))
        return analyze_scan(stack, models, settings, site=Site(protocols=[protocol])).report

    repeat, other = analyze_phantom(2, 1), analyze_phantom(3, 1)
    assert (repeat.verdict, get_finding_codes(repeat)) == ("pass", ["anatomy.mismatch"])
    assert repeat.protocol.checked_against == ("good",)
    assert other.verdict == "review"
    parameters = {finding.parameter for finding in other.findings} - {None}
    assert parameters == {"model", "field_t", "software", "coil", "bandwidth_hz"}
    # Learned from both scanners, the protocol has a variant for each.
    assert [analyze_phantom(name, 1, 3).verdict for name in (2, 3)] == ["pass", "pass"]
    assert (
        len(learn_from_corpus("philips_phantom-acr-t1_1", "philips_phantom-acr-t1_3").variants) == 2
    )


def test_learning_refuses_non_images_and_damage(learn_from_corpus, corpus, settings, tmp_path):
    with pytest.raises(InputError, match="no MR series"):
        learn_from_corpus("other_sr-tid1500_1")
    truncated_path = next(shutil.copytree(corpus / "dicom" / FLASH, tmp_path / "in").iterdir())
    truncated_path.write_bytes(truncated_path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        learn_from_files([tmp_path / "in"], "x", settings, tmp_path / "x.toml")


@pytest.mark.parametrize(
    ("name", "route", "protocol", "deviating"),
    [
        (MPRAGE, Route.BRAIN_T1, "3d-t1", set()),
        (PHILIPS, Route.BRAIN_T1, "3d-t1", set()),
        (ENHANCED, Route.BRAIN_T1, "3d-t1", {"voxel_mm"}),
        (CINE, Route.CARDIAC_SAX, "short-axis-cine", set()),
        ("siemens_cine-sax-series-per-slice_1", Route.CARDIAC_SAX, "short-axis-cine", set()),
    ],
)
def test_the_example_protocols_match_real_series(name, route, protocol, deviating, corpus):
    series = describe_largest_stack(corpus / "dicom" / name, route)
    (matching,) = (p for p in load_protocols(EXAMPLES) if is_protocol_applicable(p, series))
    assert matching.name == protocol
    assert {
        finding.parameter for finding in find_protocol_deviations(matching, series)
    } == deviating
