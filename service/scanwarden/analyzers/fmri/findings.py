"""Words the findings of a BOLD run. Volumes and slices are numbered from 1, as received."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from scanwarden.analysis.common_definitions import DROPOUT, MOTION, SPIKE, create_incomplete_finding
from scanwarden.analysis.formatting import describe_numbers
from scanwarden.analysis.measurements import check_limits
from scanwarden.analyzers.fmri.definitions import FD_OUTLIER_MM, MEASUREMENTS
from scanwarden.analyzers.fmri.measuring import MeasuredRun
from scanwarden.analyzers.fmri.missing_volumes import MissingVolumes
from scanwarden.schemas.report import Finding
from scanwarden.utils.arrays import Bools, Ints

_MAX_LISTED = 8


def report_missing_volumes(missing: MissingVolumes) -> Iterator[Finding]:
    """Yield `series.incomplete` if any volume is missing."""
    if not (count := missing.gaps.sum() + missing.at_ends):
        return
    parts = [f"The run lacks {count} of {count + len(missing.gaps) + 1} volumes."]
    if missing.gaps.any():
        parts.append(
            f"There is a gap after {describe_numbers('volume', np.flatnonzero(missing.gaps) + 1)}."
        )
    if missing.at_ends:
        parts.append(
            "By its headers, volumes are missing at its start or end: it may have been stopped."
        )
    yield create_incomplete_finding(" ".join(parts))


def report_faults(measured: MeasuredRun, limits: Mapping[str, float]) -> Iterator[Finding]:
    """Yield at most one finding each for spikes, dropouts and motion."""
    indices = measured.run.indices
    if measured.is_spiked.any():
        yield SPIKE.create(
            f"A spike in k-space has striped {_name_images(measured.is_spiked, indices)}. The "
            "usual cause is arcing at a gradient connection, or loose metal in the bore."
        )
    if measured.losses.any():
        yield DROPOUT.create(
            f"Up to {measured.losses.max():.0%} of the signal is lost in "
            f"{_name_images(measured.losses > 0, indices)}. The usual cause is sudden motion, or "
            "a fault of the coil or the transmitter."
        )
    sentences = [item.message for item in check_limits(MEASUREMENTS, measured.values, limits)[:1]]
    if sentences and (moved := indices[measured.displacement > FD_OUTLIER_MM]).size:
        names = describe_numbers("volume", moved + 1)
        sentences.append(f"The displacement exceeds {FD_OUTLIER_MM} mm at {names}.")
    if (unregistered := indices[measured.is_unregistered]).size:
        names = describe_numbers("volume", unregistered + 1)
        sentences.append(f"The rest of the run could not be aligned with {names}.")
    if sentences:
        yield MOTION.create(" ".join(sentences))


def _name_images(is_faulty: Bools, volume_indices: Ints) -> str:
    volumes = np.flatnonzero(is_faulty.any(axis=1))
    names = [
        f"volume {volume_indices[i] + 1} "
        f"({describe_numbers('slice', np.flatnonzero(is_faulty[i]) + 1)})"
        for i in volumes[:_MAX_LISTED]
    ]
    return _join_names(names, len(volumes))


def _join_names(names: Iterable[str], total: int) -> str:
    *others, last = [*names, *[f"{total - _MAX_LISTED} more"] * (total > _MAX_LISTED)]
    return f"{', '.join(others)} and {last}" if others else last
