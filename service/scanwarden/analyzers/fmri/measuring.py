"""Measures a BOLD run."""

import math
from dataclasses import dataclass

import numpy as np

from scanwarden.analysis.common_definitions import NOT_INTACT
from scanwarden.analysis.measurements import Values
from scanwarden.analysis.phantom import is_phantom
from scanwarden.analysis.rigid_motion import compute_framewise_displacement, estimate_motion
from scanwarden.analyzers.fmri.definitions import FD_OUTLIER_MM
from scanwarden.analyzers.fmri.run import Run
from scanwarden.analyzers.fmri.slice_faults import find_spikes, measure_dropouts
from scanwarden.analyzers.fmri.stability import measure_stability
from scanwarden.analyzers.fmri.temporal import compute_dvars, compute_expected_dvars, compute_tsnr
from scanwarden.imaging.volume import MAX_EXTENT_MM, Volume
from scanwarden.utils.arrays import Bools, Floats

_MIN_FAULT_VOLUMES, _MIN_TEMPORAL_VOLUMES = 3, 5
_REFERENCE_CANDIDATES = 10


@dataclass(frozen=True, kw_only=True)
class MeasuredRun:
    """A run with its measurements, and the time courses behind them. NaN means not measured."""

    run: Run
    values: Values
    motion: Floats  # (volume, 6)
    displacement: Floats  # from the previous volume, (volume,)
    dvars: Floats  # from the previous volume, in percent of the mean signal, (volume,)
    is_spiked: Bools  # (volume, slice)
    losses: Floats  # the fraction of signal lost in a dropout, (volume, slice)
    is_unregistered: Bools  # the volumes that fit no pose, though they have no fault, (volume,)
    fault_reason: str | None  # why spikes and dropouts were not sought


def measure_run(run: Run) -> MeasuredRun:
    """Return the motion, temporal noise and slice faults of `run`, and a phantom's stability."""
    count = len(run.pixels)
    motion: Floats = np.full((count, 6), np.nan)
    if run.has_every_slice:
        motion = estimate_motion(run.pixels, run.spacing, _select_reference(run))
    losses: Floats = np.zeros(run.pixels.shape[:2])
    is_spiked: Bools = losses > 0
    if not (fault_reason := _explain_short_run(count, _MIN_FAULT_VOLUMES)):
        is_spiked, losses = find_spikes(run), measure_dropouts(run, motion)
    is_faulty = is_spiked.any(axis=1) | losses.any(axis=1)
    displacement, dvars = (
        np.r_[np.nan, np.where(run.is_consecutive, steps, np.nan)]
        for steps in (compute_framewise_displacement(motion), compute_dvars(run.samples))
    )
    values = _summarize_motion(run, displacement) | _summarize_noise(run, dvars)
    if _shows_phantom(run):
        values |= measure_stability(run)
    return MeasuredRun(
        run=run,
        values=values,
        motion=motion,
        displacement=displacement,
        dvars=100 * dvars / run.samples.mean(dtype=float),
        is_spiked=is_spiked,
        losses=losses,
        is_unregistered=np.isnan(motion[:, 0]) & ~is_faulty & run.has_every_slice,
        fault_reason=fault_reason,
    )


def _select_reference(run: Run) -> Floats:
    """Return the volume nearest to the median among a few, so that it has no fault."""
    candidates = run.pixels[:: math.ceil(len(run.pixels) / _REFERENCE_CANDIDATES)]
    distances = [np.square(volume - run.median).mean() for volume in candidates]
    reference: Floats = candidates[np.argmin(distances)]
    return reference


def _explain_short_run(count: int, minimum: int) -> str | None:
    if count >= minimum:
        return None
    return f"the run is too short: it needs {minimum} complete, steady volumes, and has {count}"


def _summarize_motion(run: Run, displacement: Floats) -> Values:
    steps = displacement[np.isfinite(displacement)]
    if not steps.size:
        reason = _explain_short_run(len(run.pixels), 2) or "no consecutive volumes could be aligned"
        reason = reason if run.has_every_slice else NOT_INTACT
        return dict.fromkeys(("fd_mean", "fd_max", "fd_outliers"), reason)
    outliers = 100 * float(np.mean(steps > FD_OUTLIER_MM))
    return {"fd_mean": float(steps.mean()), "fd_max": float(steps.max()), "fd_outliers": outliers}


def _summarize_noise(run: Run, dvars: Floats) -> Values:
    steps = dvars[np.isfinite(dvars)]
    reason = _explain_short_run(len(run.pixels), _MIN_TEMPORAL_VOLUMES)
    if reason or not steps.size:
        return dict.fromkeys(("tsnr", "dvars", "dvars_percent"), reason or NOT_INTACT)
    return {
        "tsnr": compute_tsnr(run.samples),
        "dvars": steps.mean() / compute_expected_dvars(run.samples),
        "dvars_percent": 100 * steps.mean() / run.samples.mean(dtype=float),
    }


def _shows_phantom(run: Run) -> bool:
    voxels = run.median.T
    if (run.spacing * voxels.shape).max() > MAX_EXTENT_MM or run.spacing.prod() < 1e-6:
        return False
    return is_phantom(Volume(voxels=voxels, affine=np.diag([*run.spacing, 1])))
