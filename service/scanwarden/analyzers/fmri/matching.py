"""Distinguishes a BOLD run from other time series, by its header and by its signal."""

import math
import re
from pathlib import Path

import numpy as np
import scipy

from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import Skipped
from scanwarden.analysis.routing import explain_non_acquisition
from scanwarden.analyzers.fmri.run import Run
from scanwarden.errors import InputError
from scanwarden.imaging.completeness import is_localizer
from scanwarden.imaging.header import Header
from scanwarden.imaging.image_type import is_echo_planar
from scanwarden.imaging.nifti import NiftiScan, get_bids_suffix
from scanwarden.imaging.stack import Stack
from scanwarden.imaging.volume_files import open_image
from scanwarden.imaging.volume_geometry import get_shape
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats

MIN_IMAGE_SIZE = 32
_BOLD_NAME = re.compile(r"bold|fmri|fbirn|(?<![a-z])(func|task|rest(ing)?)(?![a-z])", re.I)
_OTHER_NAME = re.compile(
    r"(?<![a-z])(p?c?asl|perf(usion)?|pwi|dsc|dce|cbf|m0(scan)?|diff(usion)?|dwi|dti|ep_b|cine"
    r"|field.?map|fmap|sbref)(?![a-z])",
    re.I,
)
_TEXT_KEYWORDS = ("SeriesDescription", "ProtocolName", "SequenceName", "ImageType")
_MIN_UNNAMED_VOLUMES, _MAX_CINE_FRAMES, _MIN_ALTERNATIONS = 10, 60, 20
_MAX_BOLD_ECHO_TIME_MS = 60
# `expects_anatomy` is set if a name states that the scan is BOLD.
_NAMED = Match(Route.NONE, "It is named as a BOLD run.", expects_anatomy=True)
_UNNAMED = Match(Route.NONE, "It may be a BOLD run.")
NOT_BOLD = Skipped(reason="It is not a BOLD run.", is_route_reason=False)


def match_bold_run(context: ScanContext) -> Match | Skipped:
    """Match a time series that is named as BOLD, or is echo-planar and of no other kind."""
    if explain_non_acquisition(context):
        return NOT_BOLD
    if isinstance(scan := context.scan, NiftiScan):
        return _match_file(context, scan)
    return _match_stack(context, scan)


def read_time_shape(path: Path) -> tuple[int, ...]:
    """Return the lengths above 1 of the non-spatial axes of the volume file at `path`."""
    try:
        with open_image(path) as image:
            return tuple(length for length in get_shape(image)[3:] if length > 1)
    except InputError:  # the analyzer that reads its voxels reports it
        return ()


def has_bold_signal(run: Run, header: Header) -> bool:
    """Return whether a `run` that no name identifies has the time course of a BOLD run."""
    signal = run.samples.mean(axis=1, dtype=float)
    if _has_bolus(signal) or _has_labelling(signal):
        return False
    is_short_echo = (header.get_number("EchoTime") or 0) <= _MAX_BOLD_ECHO_TIME_MS
    if is_echo_planar(header) and is_short_echo and not _is_spin_echo(header):
        return True
    # Diffusion weighting and contrast uptake change most voxels by far more than noise does.
    low, middle, high = np.quantile(run.samples, (0.1, 0.5, 0.9), axis=0)
    is_steady = np.median(high - low) < 0.2 * np.median(middle)
    # In a cine, nearly all of the variance is smooth in time.
    is_smooth = np.diff(run.samples, axis=0).var(axis=0).sum() < 0.5 * run.samples.var(axis=0).sum()
    return bool(is_steady and not (is_smooth and len(signal) <= _MAX_CINE_FRAMES))


def _match_stack(context: ScanContext, stack: Stack) -> Match | Skipped:
    layout, count = stack.layout, max((len(item.images) for item in stack.slices), default=0)
    if not layout or min(layout.rows, layout.columns) < MIN_IMAGE_SIZE or count < 2:
        return NOT_BOLD
    encodings = (image.diffusion for item in stack.slices for image in item.images)
    if stack.is_cine or is_localizer(stack) or any(x and x.b_value > 0 for x in encodings):
        return NOT_BOLD
    match = _match_names(context, "", count)
    is_long = count >= _MIN_UNNAMED_VOLUMES
    return match if layout.is_echo_planar or (match is _NAMED and is_long) else NOT_BOLD


def _match_file(context: ScanContext, scan: NiftiScan) -> Match | Skipped:
    path = Path(scan.path)
    count = math.prod(read_time_shape(path))
    if count < 2:
        return NOT_BOLD
    if get_bids_suffix(path) == "bold":
        return _NAMED
    if scan.assumed_route:
        return NOT_BOLD
    match = _match_names(context, path.name, count)
    if match is _NAMED or is_echo_planar(context.header):
        return match
    is_other_readout = bool(context.header.get_codes("ScanningSequence"))
    return NOT_BOLD if is_other_readout or count < _MIN_UNNAMED_VOLUMES else match


def _match_names(context: ScanContext, file_name: str, volume_count: int) -> Match | Skipped:
    header = context.header
    text = " ".join([file_name, *(header.get_text(key) or "" for key in _TEXT_KEYWORDS)])
    # Siemens writes FMRI in the image type of other echo-planar series too.
    names = text.removesuffix(header.get_text("ImageType") or "")
    if _BOLD_NAME.search(names) and not _OTHER_NAME.search(names):
        return NOT_BOLD if "ASL" in header.get_codes("ImageType") else _NAMED
    if (
        _OTHER_NAME.search(text)
        or header.get_text("ArterialSpinLabelingContrast")
        or header.get_text("ContrastBolusAgent")
        or header.get_codes("AcquisitionContrast") in (("PERFUSION",), ("DIFFUSION",))
        or (_is_spin_echo(header) and volume_count < _MIN_UNNAMED_VOLUMES)  # a field map
    ):
        return NOT_BOLD
    return _UNNAMED


def _is_spin_echo(header: Header) -> bool:
    codes = {*header.get_codes("ScanningSequence"), *header.get_codes("EchoPulseSequence")}
    return bool(codes & {"SE", "SPIN"}) or "epse" in (header.get_text("SequenceName") or "")


def _has_bolus(signal: Floats) -> bool:
    """Return whether `signal` falls gradually by over 8%, then recovers a third of that."""
    smooth = scipy.ndimage.median_filter(signal, 3, mode="nearest")
    lowest = int(smooth.argmin())
    depth = smooth[0] - smooth[lowest]
    is_gradual = np.abs(np.diff(smooth)).max(initial=0) < 0.8 * depth
    return bool(depth > 0.08 * smooth[0] and is_gradual and np.ptp(smooth[lowest:]) > depth / 3)


def _has_labelling(signal: Floats) -> bool:
    """Return whether `signal` alternates, as it does between control and label images."""
    steps = np.diff(signal)
    return len(steps) >= _MIN_ALTERNATIONS and bool(np.mean(steps[1:] * steps[:-1] < 0) > 0.97)
