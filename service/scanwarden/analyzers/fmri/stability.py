"""The fBIRN stability measures of a uniform phantom (Friedman and Glover 2006)."""

import numpy as np
import scipy

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.fmri.definitions import STABILITY_MEASUREMENTS
from scanwarden.analyzers.fmri.run import Run
from scanwarden.utils.arrays import Floats

_DISCARDED_VOLUMES, _MIN_VOLUMES, _ROI_RADIUS = 2, 20, 10


def measure_stability(run: Run) -> Values:
    """Return the measures in the central 21 x 21 pixels of the phantom's middle slice."""
    index = (len(run.mask) - 1) // 2
    mask = run.mask[index]
    centre = np.round(scipy.ndimage.center_of_mass(mask)).astype(int) if mask.any() else (0, 0)
    rows, columns = (slice(max(x - _ROI_RADIUS, 0), x + _ROI_RADIUS + 1) for x in centre)
    pixels = run.pixels[
        max(_DISCARDED_VOLUMES - run.dummy_count, 0) :, index, rows, columns
    ].astype(float)
    if len(pixels) < _MIN_VOLUMES:
        reason = f"the run has fewer than {_MIN_VOLUMES + _DISCARDED_VOLUMES} volumes"
    elif not run.is_consecutive.all():
        reason = "volumes are missing"
    elif mask[rows, columns].sum() < (2 * _ROI_RADIUS + 1) ** 2:
        reason = "the phantom does not fill the central 21 x 21 pixels of the middle slice"
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            return _compute_measures(pixels.reshape(len(pixels), -1))
    return {definition.name: reason for definition in STABILITY_MEASUREMENTS}


def _compute_measures(pixels: Floats) -> Values:
    """Return the measures of `pixels` (volume, pixel)."""
    basis = np.vander(np.linspace(-1, 1, len(pixels)), 3)
    trends = basis @ np.linalg.lstsq(basis, pixels)[0]
    residuals, mean = pixels - trends, pixels.mean()
    variation = residuals.std(axis=0, ddof=1) / pixels.mean(axis=0)
    fluctuation = residuals.mean(axis=1).std(ddof=1) / mean
    paired = pixels[: len(pixels) // 2 * 2]
    difference = paired[::2].sum(axis=0) - paired[1::2].sum(axis=0)
    return {
        "fbirn_snr": mean / np.sqrt(difference.var(ddof=1) / len(paired)),
        "fbirn_sfnr": np.mean(1 / variation),
        "fbirn_fluctuation": 100 * fluctuation,
        "fbirn_drift": 100 * np.ptp(trends.mean(axis=1)) / mean,
        "fbirn_rdc": variation[len(variation) // 2] / fluctuation,
    }
