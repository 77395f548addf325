"""Fits scanner baselines to the observations of their scans."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scanwarden.analysis.site import BaselineModel
from scanwarden.checks.definitions import SIGNATURE_DISTANCE
from scanwarden.checks.drift import (
    compute_chart_values,
    filter_observations,
    get_min_spread,
    list_chart_names,
)
from scanwarden.checks.scanner_baseline import ScannerBaseline
from scanwarden.ml.control_charts import ControlChart
from scanwarden.ml.mahalanobis import RegularizedGaussian
from scanwarden.ml.population import MIN_SUBJECTS
from scanwarden.ml.store import load_model
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.baseline import BaselineObservation


class FittedBaseline(NamedTuple):
    """The version of a fitted baseline, the scans that it excludes, and a text summary."""

    version: str
    exclusions: dict[str, str]  # the reason, by report id
    summary: str | None = None


def save_scanner_baseline(
    model: BaselineModel, observations: Sequence[BaselineObservation]
) -> FittedBaseline:
    """Fit a scanner baseline to `observations`, and write it to `model.path`."""
    baseline = fit_scanner_baseline(observations)
    baseline.save(model.path)
    lines = (
        f"{name}: {center:.6g}, varying by {100 * baseline.charts[name].spread:.2g}%"
        for name, center in baseline.get_centers(CATALOG).items()
    )
    return FittedBaseline(load_model(model.path).version, {}, "\n".join(lines))


def fit_scanner_baseline(observations: Sequence[BaselineObservation]) -> ScannerBaseline:
    """Return the texture model and the control charts fitted to `observations`."""
    series = {
        name: compute_chart_values(name, filter_observations(name, observations), CATALOG)
        for name in list_chart_names(CATALOG)
    }
    textures = np.array([o.texture for o in observations if o.texture])
    gaussian = RegularizedGaussian.fit(textures) if len(textures) >= MIN_SUBJECTS else None
    # The distances in `observations` refer to an earlier version of the baseline.
    distances = (
        RegularizedGaussian.compute_held_out_distances(textures) / gaussian.typical
        if gaussian
        else np.empty(0)
    )
    trend = CATALOG.trends[SIGNATURE_DISTANCE.name]
    series[SIGNATURE_DISTANCE.name] = np.array([trend.to_chart_scale(d) for d in distances])
    charts = {
        name: ControlChart.fit(values, get_min_spread(name, CATALOG))
        for name, values in series.items()
        if len(values) >= MIN_SUBJECTS
    }
    return ScannerBaseline(texture_model=gaussian, charts=charts)
