"""Measures how the voxels of a run vary over time."""

import numpy as np

from scanwarden.analyzers.fmri.run import Run
from scanwarden.utils.arrays import Floats

_IQR_PER_SD = 1.349


def compute_tsnr(samples: Floats) -> float:
    """Return the median over the varying voxels of `samples` (volume, voxel) of mean over SD."""
    varying = samples[:, np.ptp(samples, axis=0) > 0]
    if not varying.size:
        return np.nan
    return float(np.median(varying.mean(axis=0) / varying.std(axis=0, ddof=1)))


def compute_dvars(samples: Floats) -> Floats:
    """Return the root mean square change (volume - 1,) of `samples` (volume, voxel)."""
    dvars: Floats = np.sqrt(np.square(np.diff(samples, axis=0)).mean(axis=1, dtype=float))
    return dvars


def compute_expected_dvars(samples: Floats) -> float:
    """Return the DVARS of `samples` (volume, voxel) under stationarity (Nichols 2017)."""
    low, high = np.quantile(samples, (0.25, 0.75), axis=0, method="normal_unbiased")
    centred = samples - samples.mean(axis=0)
    power = np.maximum(np.square(centred).sum(axis=0), np.finfo(np.float32).tiny)
    autocorrelation = (centred[1:] * centred[:-1]).sum(axis=0) / power
    expected = np.mean(np.sqrt(2 * (1 - autocorrelation)) * (high - low) / _IQR_PER_SD)
    return float(expected) or np.nan


def is_noise(run: Run) -> bool:
    """Return whether the volumes of `run` show no object."""
    if not np.ptp(run.median):
        return True
    if len(run.pixels) < 2:
        return False
    starts = np.unique(np.linspace(0, len(run.pixels) - 2, 5).astype(int))
    # Padding is equal in all volumes, and would make noise correlate.
    is_acquired = run.median != run.median.min()
    pairs = [run.pixels[start : start + 2, is_acquired] for start in starts]
    changes = np.array([np.var(first - second) / 2 for first, second in pairs])
    noise = np.sqrt(changes.min())
    # The sum of squares of 64 coils' noise has a mean of 16 times its SD.
    is_weak = run.samples.mean() < 20 * noise
    return bool(is_weak and np.median([pair.var() for pair in pairs]) < 2 * noise**2)
