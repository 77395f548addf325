"""The analysis on the corpus, and on faults made in copies of it."""

import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.encaps import encapsulate

from scanwarden.imaging.completeness import find_grid
from scanwarden.imaging.conversion import convert_volume
from scanwarden.imaging.nifti import load_nifti
from tests.support.dicom import (
    analyze_paths,
    build_enhanced_object,
    discover_scans,
    get_finding_codes,
    save_datasets,
    slice_volume,
)

HEADS = [
    "siemens_t1-mprage-prisma_1",
    "siemens_t1-xa30-enhanced_1",
    "philips_t1-mprage-elition_1",
    "siemens_t1-2dflash-hfs_1",
]


def build_sequence_attributes(vendor, sequence, kind, tr, te, ti, flip, variant):
    return {
        "Manufacturer": vendor,
        "ScanningSequence": sequence.split(),
        "MRAcquisitionType": kind,
        "RepetitionTime": tr,
        "EchoTime": te,
        "InversionTime": ti,
        "FlipAngle": flip,
        "SequenceVariant": variant.split(),
    }


T2 = {
    "Siemens TSE": build_sequence_attributes(
        "SIEMENS", "SE", "2D", 6000, 96, None, 150, "SK SP OSP"
    ),
    "Siemens SPACE": build_sequence_attributes(
        "SIEMENS", "SE", "3D", 3200, 408, None, 120, "SK SP"
    ),
    "GE FSE": build_sequence_attributes(
        "GE MEDICAL SYSTEMS", "SE", "2D", 4500, 102, 0, 111, "SK OSP"
    ),
    "GE PROPELLER": build_sequence_attributes(
        "GE MEDICAL SYSTEMS", "RM", "2D", 5200, 95, 0, 142, "NONE"
    ),
    "GE CUBE": build_sequence_attributes("GE MEDICAL SYSTEMS", "SE", "3D", 2500, 75, 0, 90, "SK"),
    "Philips TSE": build_sequence_attributes("Philips", "SE", "2D", 3000, 80, 0, 90, "SK"),
    "Philips VISTA": build_sequence_attributes("Philips", "SE", "3D", 2500, 250, None, 90, "SK"),
}
FLAIR = {
    "Siemens TIRM": build_sequence_attributes(
        "SIEMENS", "SE IR", "2D", 9000, 81, 2500, 150, "SK SP MP OSP"
    ),
    "Siemens SPACE": build_sequence_attributes(
        "SIEMENS", "SE IR", "3D", 5000, 387, 1800, 120, "SK SP MP"
    ),
    "GE FLAIR": build_sequence_attributes(
        "GE MEDICAL SYSTEMS", "SE IR", "2D", 8800, 125, 2200, 111, "SK"
    ),
    "GE CUBE": build_sequence_attributes(
        "GE MEDICAL SYSTEMS", "SE IR", "3D", 4800, 117, 1454, 90, "SK"
    ),
    "Philips FLAIR": build_sequence_attributes("Philips", "IR", "2D", 11000, 125, 2800, 90, "SK"),
    "Philips VISTA": build_sequence_attributes("Philips", "IR", "3D", 4800, 290, 1650, 90, "SK"),
}
T2_HEADS = [
    "mslub/ms01_T2w",
    "ds000011/ds011-01_T2w",
    "mslub/ms03_T2w",
    "brats/Brats18_2013_23_1_T2w",
]
FLAIR_HEADS = [
    "mslub/ms01_FLAIR",
    "mslub/ms03_FLAIR",
    "mslub/ms04_FLAIR",
    "brats/Brats18_2013_23_1_FLAIR",
]


@pytest.mark.parametrize(
    ("route", "header", "head", "is_enhanced"),
    [
        pytest.param(route, header, heads[n % 4], n % 3 == 1, id=f"{route} {name}")
        for route, protocols, heads in (
            ("brain-t2", T2, T2_HEADS),
            ("brain-flair", FLAIR, FLAIR_HEADS),
        )
        for n, (name, header) in enumerate(protocols.items())
    ],
)
def test_t2_and_flair_heads_as_each_vendor_writes_them(
    route, header, head, is_enhanced, corpus, tmp_path
):
    images = slice_volume(load_nifti(corpus / "brain" / f"{head}.nii.gz"), **header)
    (report,) = analyze_paths(
        *save_datasets([build_enhanced_object(images)] if is_enhanced else images, tmp_path)
    )
    expected_codes = ["brain.outlier"] if head.startswith("brats") else []
    assert (report.route, get_finding_codes(report)) == (route, expected_codes)
    assert report.measurements["rena_mse"].value > 0


@pytest.mark.parametrize("name", HEADS)
def test_conversion_agrees_with_dicom2nifti(name, corpus, tmp_path):
    directory, expected_path = corpus / "dicom" / name, tmp_path / "theirs.nii"
    # In a process of its own, because importing it changes pydicom's character sets.
    script = "import sys, dicom2nifti; dicom2nifti.dicom_series_to_nifti(*sys.argv[1:], False)"
    subprocess.run([sys.executable, "-c", script, directory, expected_path], check=True)
    (stack,) = discover_scans(directory)
    volume, _ = convert_volume(stack, find_grid(stack))
    actual = nibabel.as_closest_canonical(nibabel.Nifti1Image(volume.voxels, volume.affine))
    expected = nibabel.as_closest_canonical(nibabel.load(expected_path))
    np.testing.assert_allclose(actual.affine, expected.affine, atol=1e-3)
    np.testing.assert_allclose(actual.get_fdata(), expected.get_fdata(), rtol=1e-5)


@pytest.mark.parametrize("name", HEADS)
def test_normal_heads_pass(name, corpus):
    (report,) = analyze_paths(corpus / "dicom" / name)
    assert (report.verdict, report.measurements["rena_mse"].value > 0) == ("pass", True)
    assert get_finding_codes(report) == (["brain.needs_reference"] if "2dflash" in name else [])


@pytest.fixture
def slices(corpus, tmp_path):
    """A copy of the 1 mm Siemens head, in slice order."""
    directory = shutil.copytree(corpus / "dicom" / HEADS[0], tmp_path / "head")
    return sorted(
        directory.iterdir(),
        key=lambda path: dcmread(path, specific_tags=["InstanceNumber"]).InstanceNumber,
    )


def assert_unmeasured(report, verdict, cause):
    assert (report.route, report.verdict) == ("brain-t1", verdict)
    assert cause in report.headline
    measured = {name for name, item in report.measurements.items() if item.value is not None}
    assert measured == {"image_noise", "image_snr", "image_sharpness"}


def test_a_gap_is_never_measured(slices):
    (report,) = analyze_paths(*slices[:90], *slices[91:])
    assert_unmeasured(report, "fail", "lacks 1 of 192 slices")


def test_the_first_100_slices_fail_as_an_incomplete_brain(slices):
    (report,) = analyze_paths(*slices[:100])
    assert_unmeasured(report, "fail", "spans 100 of the 192 slices")
    assert any("cover only 5" in finding.message for finding in report.findings)


def test_the_first_40_slices_are_incomplete_too(slices):
    (report,) = analyze_paths(*slices[:40])
    assert (report.verdict, {*get_finding_codes(report)}) == ("fail", {"series.incomplete"})


@pytest.mark.parametrize("kept_fraction", [0.9, 0.3])
def test_a_truncated_file_is_named_as_the_cause(slices, kept_fraction):
    content = slices[80].read_bytes()
    slices[80].write_bytes(content[: int(len(content) * kept_fraction)])
    (report,) = analyze_paths(*slices)
    assert_unmeasured(report, "error", "truncated")


def test_undecodable_pixels_are_named_as_the_cause(slices, corpus, tmp_path):
    (mosaic,) = (corpus / "dicom" / "siemens_ts-j2k_1").iterdir()
    for source, target in ((slices[80], slices[80]), (mosaic, tmp_path / "mosaic.dcm")):
        dataset = dcmread(source)
        dataset.file_meta.TransferSyntaxUID = dcmread(mosaic).file_meta.TransferSyntaxUID
        dataset.PixelData = encapsulate([b"no JPEG 2000 here" * 10])
        dataset["PixelData"].VR = "OB"
        dataset.save_as(target)
    head, other = analyze_paths(*slices, tmp_path / "mosaic.dcm")
    assert_unmeasured(head, "error", "cannot be decoded")
    assert (other.verdict, "cannot be decoded" in other.headline) == ("error", True)


@pytest.mark.parametrize("tool", ["dcmcjpeg", "dcmcjpls", "dcmcrle"])
def test_a_compressed_enhanced_head_gives_the_same_numbers(tool, corpus, dcmtk, tmp_path):
    (source,) = (corpus / "dicom" / HEADS[1]).iterdir()
    subprocess.run([dcmtk / tool, source, tmp_path / "small.dcm"], check=True)
    assert analyze_paths(tmp_path)[0].measurements == analyze_paths(source)[0].measurements


def test_raw_data_in_the_series_is_excluded(corpus):
    (report,) = analyze_paths(corpus / "dicom" / "philips_rawdata_1", corpus / "dicom" / HEADS[2])
    assert (report.verdict, report.source.instances, get_finding_codes(report)) == (
        "pass",
        170,
        ["series.non_images"],
    )


@pytest.mark.parametrize(
    ("name", "verdicts"),
    [
        ("ge_localizer-3plane_1", ["pass"] * 3),
        ("philips_fieldmap-magphase_1", ["pass", "pass", "skipped", "skipped"]),
    ],
)
def test_a_series_with_several_stacks_loses_no_image(name, verdicts, corpus):
    reports = analyze_paths(corpus / "dicom" / name)
    assert sorted(report.verdict for report in reports) == verdicts
    assert sum(r.source.instances for r in reports) == len(
        list((corpus / "dicom" / name).iterdir())
    )


def test_long_axis_cines_stay_out_of_the_short_axis_stack(corpus):
    reports = analyze_paths(*(corpus / "dicom").glob("siemens_cine-*"))
    assert [(r.route, r.source.instances) for r in reports] == [
        ("cardiac-sax", 150),
        ("none", 25),
        ("none", 25),
    ]
