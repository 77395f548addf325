"""The baseline of one scanner and protocol, and the tests of a scan's texture against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from scanwarden.analysis.catalog import Catalog
from scanwarden.ml.control_charts import ControlChart
from scanwarden.ml.mahalanobis import (
    RegularizedGaussian,
    compute_pooled_distances,
    pack_gaussians,
    unpack_gaussians,
)
from scanwarden.ml.store import create_model_error, load_model, save_model
from scanwarden.utils.arrays import Floats

# Multiples of the typical distance. Under 1% of a scanner's own scans exceed the first.
_OUTLIER_DISTANCE, _MAX_NORMAL_DISTANCE = 4.5, 1.5
_MIN_DISTANCE_RATIO = 1.5


@dataclass(frozen=True, kw_only=True, eq=False)
class ScannerBaseline:
    """A Gaussian model of head textures, and a control chart for each trended measurement."""

    texture_model: RegularizedGaussian | None
    charts: dict[str, ControlChart]

    def get_centers(self, catalog: Catalog) -> dict[str, float]:
        """Return the baseline value of each measurement."""
        trends, charts = catalog.trends, self.charts.items()
        return {
            name: trends[name].from_chart_scale(c.centre) for name, c in charts if name in trends
        }

    def save(self, directory: Path) -> None:
        """Write the baseline to `directory`."""
        charts = {name: chart.model_dump() for name, chart in self.charts.items()}
        save_model(
            directory,
            {"charts": charts},
            pack_gaussians([self.texture_model] if self.texture_model else []),
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the baseline in `directory`. Raises `ModelError` if it is invalid."""
        stored = load_model(directory)
        try:
            charts = {
                k: ControlChart.model_validate(v) for k, v in stored.parameters["charts"].items()
            }
            return cls(
                texture_model=next(iter(unpack_gaussians(stored.arrays)), None), charts=charts
            )
        except (KeyError, ValueError) as error:
            raise create_model_error(directory, error) from error


load_cached_baseline = lru_cache(maxsize=1024)(ScannerBaseline.load)


def find_closer_scanner(
    texture: Floats, model: RegularizedGaussian, others: Sequence[RegularizedGaussian]
) -> int | None:
    """Return the index in `others` of a model that fits `texture` clearly better than `model`."""
    if not others or model.compute_distance(texture) <= _MAX_NORMAL_DISTANCE:
        return None
    distance, *other_distances = compute_pooled_distances([model, *others], texture)
    index = int(np.argmin(other_distances))
    return index if distance > _MIN_DISTANCE_RATIO * min(other_distances) else None


def is_texture_outlier(texture: Floats, model: RegularizedGaussian) -> bool:
    """Return whether `texture` is too distant from `model` to be from its scanner."""
    return model.compute_distance(texture) > _OUTLIER_DISTANCE
