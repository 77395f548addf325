"""Duplicates, reconstructions, damaged UIDs and repeated cine slices."""

import copy

import numpy as np
import pytest
from pydicom import uid

from scanwarden.imaging.header import Header
from scanwarden.imaging.image_type import is_derived, is_echo_planar, read_component
from tests.support.dicom import (
    MPRAGE,
    build_axial_series,
    build_cine_slice,
    build_enhanced_object,
    build_image,
    discover_scans,
    save_datasets,
)


@pytest.fixture
def assemble_datasets(tmp_path):
    return lambda datasets: discover_scans(*save_datasets(datasets, tmp_path))


def build_noise_series(seed, depths=(0, 1, 2), **attributes):
    rng = np.random.default_rng(seed)
    return [
        build_image(
            rng.integers(0, 1000, (8, 8)),
            **{"ImagePositionPatient": [0, 0, depth], "InstanceNumber": number} | attributes,
        )
        for number, depth in enumerate(depths, 1)
    ]


def build_sweep(indices, first_number, is_series_per_slice=False, interval_ms=80, **attributes):
    """Return a cine's slices at `indices`, acquired in minute `first_number` and the next ones."""
    images = []
    for number, index in enumerate(indices, first_number):
        series_number = number if is_series_per_slice else first_number
        defaults = {"SeriesInstanceUID": f"1.2.3.{series_number}", "SeriesNumber": series_number}
        defaults |= {"AcquisitionTime": f"10{number:02}00"}
        for phase, item in enumerate(build_cine_slice(index, range(6), **defaults | attributes)):
            item.TriggerTime = phase * interval_ms
            images.append(item)
    return images


def count_images(stacks):
    return [(len(stack.slices), len(stack.images), len(stack.duplicates)) for stack in stacks]


def test_images_with_equal_headers_and_different_pixels_are_kept(assemble_datasets):
    stacks = assemble_datasets(build_noise_series(0) + build_noise_series(1))
    assert count_images(stacks) == [(3, 6, 0)]


@pytest.mark.parametrize("attributes", [{}, {"ScanningSequence": "EP"}])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_a_copy_under_a_new_uid_is_a_duplicate(assemble_datasets, attributes, is_compressed):
    copies = build_noise_series(0, **attributes)
    for item in copies if is_compressed else ():
        item.compress(uid.RLELossless)
    assert count_images(assemble_datasets(build_noise_series(0, **attributes) + copies)) == [
        (3, 3, 3)
    ]


def test_blank_diffusion_images_are_ordered_and_never_duplicates(assemble_datasets, tmp_path):
    images = [
        build_image(np.zeros((8, 8)), InstanceNumber=n, DiffusionBValue=1000.0 * (n > 1))
        for n in (3, 1, 2)
    ]
    (stack,) = assemble_datasets(images)
    assert [image.path[-5] for image in stack.images] == ["1", "2", "0"]
    assert stack.layout.is_echo_planar


def test_the_lossless_copy_is_preferred(assemble_datasets):
    lossy = build_noise_series(1, LossyImageCompression="01")
    (stack,) = assemble_datasets(build_noise_series(0) + lossy)
    assert [member.pixels.lossy_evidence for member in stack.members] == [None] * 3


@pytest.mark.parametrize(
    "difference", [{"ImageType": ["ORIGINAL", "PRIMARY", "M", "NORM"]}, {"SeriesNumber": 9}]
)
def test_reconstructions_are_separate_stacks(assemble_datasets, difference):
    stacks = assemble_datasets(build_noise_series(0) + build_noise_series(1, **difference))
    assert (count_images(stacks), len({stack.key for stack in stacks})) == ([(3, 3, 0)] * 2, 2)


@pytest.mark.parametrize(
    ("acquisition_number", "expected"), [(1, [(3, 3, 0)] * 2), (2, [(3, 6, 0)])]
)
def test_instance_numbers_separate_reconstructions_of_one_acquisition(
    assemble_datasets, acquisition_number, expected
):
    others = build_noise_series(1, AcquisitionNumber=acquisition_number)
    for item in others:
        item.InstanceNumber += 3
    stacks = assemble_datasets(build_noise_series(0, AcquisitionNumber=1) + others)
    assert count_images(stacks) == expected


def test_an_image_type_that_varies_between_slices_splits_nothing(assemble_datasets):
    other = build_noise_series(1, [3, 4], ImageType=["ORIGINAL", "PRIMARY", "M", "NORM"])
    assert count_images(assemble_datasets(build_noise_series(0) + other)) == [(5, 5, 0)]


def test_a_constant_sop_instance_uid_loses_no_image(assemble_datasets):
    images = build_noise_series(0, SOPInstanceUID="1.2.9")
    replacement = copy.deepcopy(images[1])
    replacement.ImagePositionPatient = [0, 0, 1.01]
    (stack,) = assemble_datasets([*images, replacement])
    assert [item.position[2] for item in stack.slices] == [0, 1.01, 2]


@pytest.mark.parametrize(("series_numbers", "stack_count"), [((5, 5, 5), 1), ((5, 6, 7), 3)])
def test_single_image_series_with_one_number_are_joined(
    assemble_datasets, series_numbers, stack_count
):
    images = build_noise_series(0)
    for item, number in zip(images, series_numbers, strict=True):
        item.SeriesInstanceUID, item.SeriesNumber = uid.generate_uid(), number
    assert len(assemble_datasets(images)) == stack_count


SAME_SERIES = {"SeriesInstanceUID": "1.2.3.1", "SeriesNumber": 1}
REPEATS = {
    "one slice": ([2], {}, [(6, 36, 6)]),
    "one slice in the series": ([2], SAME_SERIES, [(6, 36, 6)]),
    "one shifted slice": ([2.2], {}, [(6, 36, 6)]),
    "half of the slices": ([1, 2, 3], {}, [(6, 36, 18)]),
    "an extension": ([5, 6, 7], {}, [(8, 48, 6)]),
    "all slices": (range(6), {}, [(6, 36, 0)] * 2),
    "all slices in the series": (range(6), SAME_SERIES, [(6, 36, 0)] * 2),
    "three slices under stress": ([1, 2, 3], {"interval_ms": 45}, [(6, 36, 0), (3, 18, 0)]),
    "a replanned stack": (np.arange(6) + 1.4, {}, [(6, 36, 0)] * 2),
}


@pytest.mark.parametrize("is_series_per_slice", [False, True])
@pytest.mark.parametrize("name", REPEATS)
def test_a_repeat_replaces_slices_or_is_a_separate_cine(
    assemble_datasets, name, is_series_per_slice
):
    indices, attributes, expected = REPEATS[name]
    is_series_per_slice &= attributes != SAME_SERIES
    first = build_sweep(range(6), 1, is_series_per_slice)
    repeat = build_sweep(indices, 20, is_series_per_slice, **attributes)
    stacks = assemble_datasets(repeat + first)
    assert (count_images(stacks), len({stack.key for stack in stacks})) == (expected, len(expected))
    assert {item.SOPInstanceUID for item in repeat} <= {m.uid for m in stacks[-1].members}


def test_an_aborted_repeat_does_not_replace_a_slice(assemble_datasets):
    first = build_sweep(range(4), 1)
    (stack,) = assemble_datasets(first + build_sweep([2], 20, **SAME_SERIES)[:3])
    assert {member.uid for member in stack.members} == {item.SOPInstanceUID for item in first}


def test_instance_numbers_that_start_in_mid_cycle_are_no_repeat(assemble_datasets):
    images = build_cine_slice(0, range(14))
    for phase, item in enumerate(images):
        item.InstanceNumber = (phase + 7) % 14
    assert count_images(assemble_datasets(images)) == [(1, 14, 0)]


def test_a_private_attribute_is_found_in_the_functional_groups():
    dataset = build_enhanced_object(build_axial_series([0], **MPRAGE))
    (groups,), macro = dataset.PerFrameFunctionalGroupsSequence, build_image()
    macro.private_block(0x0021, "INNER", create=True).add_new(0x04, "DS", "1.5")
    groups.private_block(0x0021, "OUTER", create=True).add_new(0xFE, "SQ", [macro])
    dataset.private_block(0x0021, "INNER", create=True).add_new(0x05, "DS", "7")
    header = Header(dataset).get_frame_header(groups)
    assert [header.get_private_number(0x0021, "INNER", n) for n in (4, 5, 6)] == [1.5, 7, None]


@pytest.mark.parametrize(
    ("image_type", "attributes", "expected"),
    [
        ("DERIVED PRIMARY M ND UNI", {"RepetitionTime": 0}, False),
        ("DERIVED PRIMARY DIXON WATER", {}, False),
        ("DERIVED PRIMARY DIXON IN_PHASE", {}, False),
        ("DERIVED PRIMARY IP IP DERIVED", {}, False),
        ("DERIVED SECONDARY", {}, False),
        ("DERIVED SECONDARY", {"SeriesDescription": "T1 MPRAGE"}, False),
        ("DERIVED SECONDARY", {"SeriesDescription": "t1_mpr", "ProtocolName": "t1_mpr"}, False),
        ("DERIVED SECONDARY", {"SeriesDescription": "t1_mpr_sag_p2_iso"}, False),
        ("DERIVED SECONDARY M RETRO NORM DIS2D", {}, False),
        ("DERIVED SECONDARY", {"SeriesDescription": "t1_MPR_cor", "ProtocolName": "t1"}, True),
        ("DERIVED SECONDARY", {"SeriesDescription": "Ax_SUB"}, True),
        ("DERIVED SECONDARY", {"SeriesDescription": "ADC", "ProtocolName": "ADC"}, True),
        ("DERIVED SECONDARY", {"ScanningSequence": "EP"}, True),
        ("DERIVED SECONDARY", {"RepetitionTime": None}, True),
        ("DERIVED SECONDARY REFORMATTED AVERAGE", {}, True),
        ("DERIVED SECONDARY UNHEARD_OF", {}, True),
        ("DERIVED PRIMARY DIFFUSION ADC", {}, True),
        ("DERIVED PRIMARY DIXON FAT_FRAC", {}, True),
        ("DERIVED PRIMARY DIXON WATER SUB", {}, True),
        ("DERIVED PRIMARY M ND MIP_SAG", {}, True),
        ("ORIGINAL PRIMARY ADC_UNSPECIFIED ADC", {}, True),
        ("ORIGINAL PRIMARY MNIP ND NORM", {}, True),
        ("ORIGINAL SECONDARY REFORMATTED", {}, True),
        ("DERIVED SECONDARY OTHER", {"SeriesDescription": "dADC"}, True),
        ("DERIVED SECONDARY GDC", {"DerivationDescription": "Defaced with a mask"}, False),
    ],
)
def test_only_computed_images_are_derived(image_type, attributes, expected):
    image = build_image(ImageType=image_type.split(), **MPRAGE | attributes)
    assert is_derived(Header(image)) == expected


@pytest.mark.parametrize(("sequence", "expected"), [("IR", "magnitude"), (["GR", "IR"], "real")])
def test_a_real_image_is_anatomical_only_from_a_spin_echo_inversion(sequence, expected):
    image = build_image(ImageType=["ORIGINAL", "PRIMARY", "R"], ScanningSequence=sequence)
    assert read_component(Header(image)) == expected


@pytest.mark.parametrize(
    ("technique", "echo_time", "expected"),
    [("FEEPI", 3, True), ("DwiSE", 3, True), ("", 30, True), ("T1TFE", 3, False)],
)
def test_philips_echo_planar_series_are_recognized(technique, echo_time, expected):
    image = build_image(
        ScanningSequence="GR", EchoTrainLength=39, RepetitionTime=2000, EchoTime=echo_time
    )
    image.private_block(0x2001, "Philips Imaging DD 001", create=True).add_new(
        0x20, "LO", technique
    )
    assert is_echo_planar(Header(image)) == expected
