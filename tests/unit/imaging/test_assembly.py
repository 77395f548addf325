import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

from scanwarden.imaging.assembly import assemble_stacks
from scanwarden.imaging.completeness import find_grid
from scanwarden.imaging.reading import read_instance
from tests.support.dicom import (
    build_axial_series,
    build_cine_slice,
    build_enhanced_object,
    build_image,
    discover_scans,
    save_datasets,
)


@pytest.fixture(scope="module")
def assemble_datasets(tmp_path_factory):
    return lambda datasets: discover_scans(
        *save_datasets(datasets, tmp_path_factory.mktemp("series"))
    )


def get_slice_depths(stack):
    return [item.position[2] for item in stack.slices]


def build_series_per_slice(numbers, first_series=1, **attributes):
    return [
        item
        for n, number in enumerate(numbers, first_series)
        for item in build_cine_slice(
            number, SeriesInstanceUID=f"1.2.3.{n}", SeriesNumber=n, **attributes
        )
    ]


def test_slices_are_sorted_by_position_although_instance_numbers_repeat(assemble_datasets):
    (stack,) = assemble_datasets(build_axial_series([4, 0, 6, 2], InstanceNumber=1))
    assert get_slice_depths(stack) == [0, 2, 4, 6]


@given(
    angles=st.tuples(*[st.floats(-180, 180)] * 3),
    spacing=st.floats(0.4, 8),
    missing=st.sets(st.integers(1, 10), max_size=3),
    rng=st.randoms(use_true_random=False),
)
def test_missing_slices_are_counted_in_any_orientation(
    assemble_datasets, angles, spacing, missing, rng
):
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    present_indices = [index for index in range(12) if index not in missing]
    images = [
        build_image(
            ImageOrientationPatient=axes[:2].ravel().round(6).tolist(),
            ImagePositionPatient=(axes[2] * spacing * index - 90).round(3).tolist(),
        )
        for index in present_indices
    ]
    rng.shuffle(images)
    (stack,) = assemble_datasets(images)
    grid = find_grid(stack)
    assert (grid.missing_slices, grid.is_even, list(grid.slice_indices)) == (
        len(missing),
        True,
        present_indices,
    )


def test_the_order_of_arrival_does_not_change_a_stack(tmp_path):
    instances = [
        read_instance(str(path))
        for path in save_datasets(build_axial_series([0, 1, 2, 3]), tmp_path)
    ]
    assert (
        len({assemble_stacks(order)[0].fingerprint for order in itertools.permutations(instances)})
        == 1
    )


@pytest.mark.parametrize(
    ("header", "missing"),
    [
        ({"MRAcquisitionType": "3D", "SliceThickness": 2}, 3),
        ({"SliceThickness": 1.5, "SpacingBetweenSlices": 2}, 3),
        ({"SliceThickness": 3, "SpacingBetweenSlices": 1}, 0),  # the gap, not the spacing
        ({"SliceThickness": 2}, 0),
    ],
)
def test_alternate_missing_slices_are_detected_only_from_the_header(
    assemble_datasets, header, missing
):
    (stack,) = assemble_datasets(build_axial_series([0, 4, 8, 12], **header))
    assert find_grid(stack).missing_slices == missing


def test_the_space_between_two_slabs_is_not_a_gap(assemble_datasets):
    (stack,) = assemble_datasets(build_axial_series([0, 4, 8, 30, 34, 38]))
    assert (find_grid(stack).has_gaps, find_grid(stack).is_even) == (False, False)


def test_images_in_acquisition_is_not_used_to_detect_gaps(assemble_datasets):
    (stack,) = assemble_datasets(build_axial_series([0, 1, 2], ImagesInAcquisition=280))
    assert not find_grid(stack).has_gaps


def test_a_copy_counts_once_under_the_same_uid_or_a_new_one(assemble_datasets):
    images = build_axial_series([0, 1, 2])
    (stack,) = assemble_datasets([*images, images[0], *build_axial_series([1], InstanceNumber=99)])
    assert (len(stack.members), len(stack.duplicates), len(stack.paths)) == (3, 2, 5)
    assert not find_grid(stack).has_gaps


def test_a_damaged_copy_does_not_replace_a_valid_one(tmp_path):
    images = build_axial_series([0, 1, 2])
    *_, late = save_datasets([*images, images[1]], tmp_path)
    late.write_bytes(late.read_bytes()[:-20])
    (stack,) = discover_scans(tmp_path)
    assert (stack.damaged, stack.duplicates) == ((), (str(late),))


@pytest.mark.parametrize(
    "difference",
    [
        {"EchoTime": 9.2},
        {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
        {"ImageType": ["DERIVED", "PRIMARY", "M"]},
        {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
        {"PixelSpacing": [2, 2]},
        {"SeriesInstanceUID": "1.2.3.2"},  # a repeated head is never merged
    ],
)
def test_images_with_different_parameters_are_split(assemble_datasets, difference):
    stacks = assemble_datasets(
        build_axial_series([0, 1], EchoTime=4.6)
        + build_axial_series([0, 1], **{"EchoTime": 4.6} | difference)
    )
    assert len({stack.key for stack in stacks}) == len(stacks) == 2


def test_rounding_in_the_header_splits_nothing(assemble_datasets):
    rounded = {"EchoTime": 4.6501, "ImageOrientationPatient": [1, 0.0001, 0, -0.0001, 1, 0]}
    assert (
        len(
            assemble_datasets(
                build_axial_series([0, 1], EchoTime=4.6499) + build_axial_series([2], **rounded)
            )
        )
        == 1
    )


def test_a_private_tag_is_found_after_a_pacs_has_moved_it(assemble_datasets):
    phase = build_image()
    phase.private_block(0x0043, "SOME PACS", create=True).add_new(0x2F, "SS", 2)
    phase.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", 1)
    assert {stack.layout.component for stack in assemble_datasets([build_image(), phase])} == {
        "magnitude",
        "phase",
    }


def test_enhanced_and_classic_objects_read_alike(assemble_datasets):
    timing = {"RepetitionTime": 2300, "EchoTime": 3, "InversionTime": 900, "SliceThickness": 2}
    images = build_axial_series([2, 0, 4], **timing)
    (classic,), (enhanced,) = (
        assemble_datasets(images),
        assemble_datasets([build_enhanced_object(images)]),
    )
    assert (enhanced.layout, get_slice_depths(enhanced)) == (classic.layout, [0, 2, 4])
    assert enhanced.layout.inversion_time == 900


def test_a_non_image_in_an_image_series_is_excluded(assemble_datasets):
    raw = build_image(SOPClassUID=uid.RawDataStorage)
    del raw.PixelData
    (stack,) = assemble_datasets([raw, *build_axial_series([0, 1, 2])])
    assert (len(stack.members), len(stack.non_images), stack.damaged) == (3, 1, ())


def test_cine_series_are_joined_and_wait_for_the_study(assemble_datasets):
    (stack,) = assemble_datasets(build_series_per_slice([2, 0, 1, 3]))
    assert (len(stack.slices), len(stack.series_uids), stack.awaits_study) == (4, 4, True)


def test_a_whole_cine_in_one_object_does_not_wait(assemble_datasets):
    (stack,) = assemble_datasets(
        [build_enhanced_object([item for n in range(5) for item in build_cine_slice(n)])]
    )
    assert (len(stack.slices), stack.is_cine, stack.awaits_study) == (5, True, False)


@pytest.mark.parametrize(
    "difference",
    [
        {"StudyInstanceUID": "1.2.4"},
        {"FrameOfReferenceUID": "1.2.3.9"},
        {"FlipAngle": 15},
        {"orientation": [1, 0, 0, 0, 1, 0]},
    ],
)
def test_cines_with_different_parameters_are_not_joined(assemble_datasets, difference):
    assert (
        len(
            assemble_datasets(
                build_series_per_slice([0, 1]) + build_series_per_slice([2], 3, **difference)
            )
        )
        == 2
    )


def test_the_later_acquisition_of_a_repeated_cine_slice_is_kept(assemble_datasets):
    repeated = build_series_per_slice([1], 4, AcquisitionTime="101500")
    (stack,) = assemble_datasets(
        repeated + build_series_per_slice([0, 1, 2], AcquisitionTime="101000")
    )
    assert (set(stack.series_uids), len(stack.duplicates)) == (
        {"1.2.3.1", "1.2.3.3", "1.2.3.4"},
        10,
    )


def test_cine_phases_are_ordered_and_counted(tmp_path):
    shuffled = [3, 9, 0, 5, 1, 8, 2, 7, 4, 6]
    paths = save_datasets(build_cine_slice(0, shuffled) + build_cine_slice(1, range(8)), tmp_path)
    (stack,) = discover_scans(tmp_path)
    in_order = [str(paths[shuffled.index(phase)]) for phase in range(10)]
    assert [item.path for item in stack.slices[0].images] == in_order
    assert find_grid(stack).missing_frames == 2


def test_fmri_with_trigger_times_is_not_a_cine(assemble_datasets):
    stacks = assemble_datasets(build_series_per_slice([0, 1], ScanningSequence=["EP", "GR"]))
    assert [stack.is_cine for stack in stacks] == [False, False]
