"""Random edits of a real series give its measurements, or a finding that needs attention."""

import copy
import random

import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from tests.support.dicom import analyze_paths, save_datasets

SERIES_NAME = "siemens_phantom-acr-t1_1"
EXAMPLE_COUNT = 32
DECIMATION = 4  # at 64 x 64 pixels, only the fast generic analyzer measures it


def assign_attributes(**attributes):
    def edit_images(images, selected):
        for item in selected:
            item.update(attributes)
        return images

    return edit_images


def randomize_uid(keyword):
    """An anonymizer treats all images alike."""

    def edit_images(images, selected):
        for item in images:
            item[keyword].value = uid.generate_uid(entropy_srcs=[keyword, str(item.InstanceNumber)])
        return images

    return edit_images


def append_copies(edit_copy):
    def edit_images(images, selected):
        copies = randomize_uid("SOPInstanceUID")(*[copy.deepcopy(selected)] * 2)
        return images + edit_copy(copies, copies)

    return edit_images


def transform_pixels(transform, **attributes):
    def edit_images(images, selected):
        for item in filter(is_native, selected):
            item.PixelData = transform(np.frombuffer(item.PixelData, "<u2")).astype("<u2").tobytes()
            item.update(attributes)
        return images

    return edit_images


def is_native(item):
    return not item.file_meta.TransferSyntaxUID.is_compressed


def compress_images(images, selected):
    for item in filter(is_native, selected):
        item.compress(uid.RLELossless, generate_instance_uid=False)
    return images


def corrupt_pixels(images, selected):
    for item in selected:
        item.file_meta.TransferSyntaxUID = uid.RLELossless
        item.PixelData = encapsulate([bytes(100)])
    return images


def remove_images(images, selected):
    return [item for item in images if all(item is not other for other in selected[:5])]


def rescale_images(images, selected):
    """Double the stored values, and state that in all images but `selected[1:]`."""
    for item in images:
        if not is_native(item):
            item.decompress(generate_instance_uid=False)
    transform_pixels(lambda values: 2 * values, BitsStored=16, HighBit=15)(images, images)
    assign_attributes(RescaleSlope=0.5, RescaleIntercept=0)(images, images)
    for item in selected[1:]:
        del item.RescaleSlope
    return images


# These edits do not change what the images show.
HARMLESS_EDITS = {
    "relabel": assign_attributes(ImageType=["DERIVED", "SECONDARY"]),
    "remove times": assign_attributes(AcquisitionTime="", AcquisitionNumber=None),
    "frame of reference": randomize_uid("FrameOfReferenceUID"),
    "compress": compress_images,
    "invert": transform_pixels(lambda x: 4095 - x, PhotometricInterpretation="MONOCHROME1"),
    "copy": append_copies(lambda copies, _: copies),
    "compressed copy": append_copies(compress_images),
}
EDITS = HARMLESS_EDITS | {
    "constant SOP UID": assign_attributes(SOPInstanceUID="1.2.9"),
    "series UID": randomize_uid("SeriesInstanceUID"),
    "remove position": assign_attributes(ImagePositionPatient=None),
    "zero position": assign_attributes(ImagePositionPatient=[0, 0, 0]),
    "spacing in meters": assign_attributes(PixelSpacing=[0.001, 0.001]),
    "lossy": transform_pixels(lambda values: values // 16 * 16, LossyImageCompression="01"),
    "corrupt": corrupt_pixels,
    "remove": remove_images,
    "rescale": rescale_images,
}


@pytest.fixture(scope="module")
def analyze_edits(corpus, tmp_path_factory):
    originals = list(map(dcmread, sorted((corpus / "dicom" / SERIES_NAME).iterdir())))
    for item in originals:
        item.PixelData = item.pixel_array[::DECIMATION, ::DECIMATION].tobytes()
        item.Rows, item.Columns = item.Rows // DECIMATION, item.Columns // DECIMATION
        item.PixelSpacing = [DECIMATION * spacing for spacing in item.PixelSpacing]
    paths = save_datasets(originals, tmp_path_factory.mktemp("original"))

    def analyze_edited_series(names, rng):
        images = list(map(dcmread, paths))
        for name in names:
            count = rng.choice([1, len(images) // 2, len(images)])
            images = EDITS[name](images, rng.sample(images, count))
        rng.shuffle(images)
        return analyze_paths(*save_datasets(images, tmp_path_factory.mktemp("edited")))

    return analyze_edited_series


@pytest.fixture(scope="module")
def control(analyze_edits):
    (report,) = analyze_edits([], random.Random(0))
    assert any(item.value for item in report.measurements.values())
    return report


def list_flags(report):
    return [finding for finding in report.findings if finding.severity != "info"]


@pytest.mark.parametrize("seed", range(EXAMPLE_COUNT))
def test_edits_never_change_a_measurement_in_silence(seed, analyze_edits, control):
    rng = random.Random(seed)
    names = [list(EDITS)[seed % len(EDITS)]]
    if seed >= len(EDITS):
        names.insert(0, rng.choice([name for name in HARMLESS_EDITS if name not in names]))
    reports = analyze_edits(names, rng)
    flags = [flag for report in reports for flag in list_flags(report)]
    input_flags = [flag for flag in flags if flag.code.startswith(("input.", "series."))]
    if not input_flags or set(names) <= HARMLESS_EDITS.keys():
        assert [report.measurements for report in reports] == [control.measurements], names
        assert flags == list_flags(control), names
