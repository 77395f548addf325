"""The SNR of a phantom from the difference of two repeats (NEMA MS 1, method 1).

Each series is analyzed alone, so its report keeps the measured image as a file for its study.
"""

from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from scanwarden.analysis.results import Artifact
from scanwarden.imaging.header import Header
from scanwarden.imaging.series import ImageSeries
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report
from scanwarden.utils.arrays import Bools, Floats

SNR_NAME = "phantom_snr"
_FILE_NAME = "snr_image"
_KEYWORDS = (
    *("RepetitionTime", "EchoTime", "FlipAngle", "SliceThickness", "PixelBandwidth"),
    *("NumberOfAverages", "ReceiveCoilName", "ImageType", "InPlanePhaseEncodingDirection"),
)
# Of the pixels in either region: with fewer in both, the phantom has moved.
_MIN_OVERLAP = 0.98


class _SnrImage(NamedTuple):
    image: Floats
    region: Bools
    key: str  # equal for repeats: a digest of the sequence and of the slice's geometry


def compute_subtraction_snr(first: Floats, second: Floats) -> float | None:
    """Return the SNR of two samples (n_pixels,) of one region, or None if one copies the other."""
    # A scanner may scale each series by another factor.
    difference = first / first.mean(dtype=float) - second / second.mean(dtype=float)
    return float(np.sqrt(2) / difference.std()) if difference.std() > 1e-6 else None


def create_snr_artifacts(
    header: Header, series: ImageSeries, slice_index: int, region: Bools
) -> dict[str, Artifact[Any]]:
    """Return the file from which `measure_study_snr` reads `region` of slice `slice_index`."""
    geometry = (series.affine.round(2) + 0).tolist(), series.pixels.shape, slice_index
    key = compute_digest([header.get_text(keyword) for keyword in _KEYWORDS], geometry)
    content = _SnrImage(series.pixels[0, slice_index], region, key)
    return {_FILE_NAME: Artifact("npz", _encode_image, content)}


def measure_study_snr(reports: Iterable[Report], files_directory: Path) -> float | None:
    """Return the SNR of the first two repeats among a study's `reports`, or None without a pair."""
    previous: dict[str, _SnrImage] = {}
    for report in sorted(reports, key=lambda r: (r.source.series_number or 0, r.id)):
        if (second := _load_image(report, files_directory)) is None:
            continue
        if first := previous.get(second.key):
            region = first.region & second.region
            is_aligned = region.sum() > _MIN_OVERLAP * (first.region | second.region).sum()
            if is_aligned and (
                snr := compute_subtraction_snr(first.image[region], second.image[region])
            ):
                return snr
        previous[second.key] = second
    return None


def _encode_image(content: _SnrImage) -> bytes:
    np.savez_compressed(encoded := BytesIO(), **content._asdict())
    return encoded.getvalue()


def _load_image(report: Report, files_directory: Path) -> _SnrImage | None:
    """Return None unless the report has an SNR, and its file has not been deleted."""
    path, snr = report.files.get(_FILE_NAME), report.measurements.get(SNR_NAME)
    if path and snr and snr.value is not None:
        with (
            suppress(OSError, EOFError, ValueError, BadZipFile),
            np.load(files_directory / path) as arrays,
        ):
            return _SnrImage(arrays["image"], arrays["region"], str(arrays["key"]))
    return None
