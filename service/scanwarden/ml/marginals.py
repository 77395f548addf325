"""Population models over named measurements, and the comparison of a scan with them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from scanwarden.ml.population import Population, Rarity
from scanwarden.schemas.records import Record
from scanwarden.utils.arrays import Floats


class FeatureAxis(Record):
    """Transforms a measurement to a roughly Gaussian feature with a spread of about 0.2."""

    name: str
    unit: PositiveFloat = 1
    # If set, the feature is the logarithm of the value, clipped from below to this.
    log_floor: PositiveFloat | None = None

    def transform(self, values: Floats) -> Floats:
        """Return the features for the measured `values`."""
        scaled = np.log(np.maximum(values, self.log_floor)) if self.log_floor else values
        return scaled / self.unit

    def inverse_transform(self, feature: float) -> float:
        """Return the measured value that corresponds to `feature`."""
        return float(np.exp(feature * self.unit) if self.log_floor else feature * self.unit)


class FeatureDeviation(NamedTuple):
    """The z-score of one measurement of a scan, and the population's range."""

    name: str
    value: float
    z: float
    usual: tuple[float, float]  # two standard deviations either side of the mean


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A scan's outlier score, rarity and deviation in each measurement."""

    score: float
    rarity: Rarity
    deviations: tuple[FeatureDeviation, ...]


class Marginal(Record):
    """The population model for a subset of the measurements."""

    axes: tuple[FeatureAxis, ...] = Field(min_length=1)
    population: Population

    @model_validator(mode="after")
    def _validate_axis_count(self) -> Self:
        if len(self.axes) != len(self.population.components[0].mean):
            raise ValueError("its axes do not match its mixture")
        return self

    def compute_deviations(self, numbers: Floats) -> tuple[FeatureDeviation, ...]:
        """Return the deviations of `numbers` (n_axes,), in measurement units, skipping NaN."""
        features = transform_features(numbers, self.axes)
        imputed = np.where(np.isnan(features), self.population.components[0].mean, features)
        nearest = self.population.find_nearest_component(imputed)
        spreads = np.sqrt(np.diag(nearest.covariance))
        return tuple(
            FeatureDeviation(
                name=axis.name,
                value=float(number),
                z=float((feature - mean) / spread),
                usual=(
                    axis.inverse_transform(mean - 2 * spread),
                    axis.inverse_transform(mean + 2 * spread),
                ),
            )
            for axis, number, feature, mean, spread in zip(
                self.axes, numbers, features, nearest.mean, spreads, strict=True
            )
            if not np.isnan(number)
        )


class MeasureReference(Record):
    """A reference population that can score scans with missing measurements."""

    # One for each set of measurements that a scan may have, the largest set first.
    marginals: tuple[Marginal, ...] = Field(min_length=1)

    def compare(self, values: Mapping[str, float | str]) -> Comparison | None:
        """Score `values` with the first marginal that they cover, or return None."""
        for marginal in self.marginals:
            numbers = extract_numbers(values, (axis.name for axis in marginal.axes))
            if np.isfinite(numbers).all():
                score = float(marginal.population.score(transform_features(numbers, marginal.axes)))
                return Comparison(
                    score=score,
                    rarity=marginal.population.assess_rarity(score),
                    deviations=marginal.compute_deviations(numbers),
                )
        return None


def extract_numbers(values: Mapping[str, float | str], names: Iterable[str]) -> Floats:
    """Return the `values` of `names` as an array, with NaN for absent or non-numeric ones."""
    found = (values.get(name, "") for name in names)
    return np.array([np.nan if isinstance(value, str) else value for value in found], float)


def transform_features(numbers: Floats, axes: Sequence[FeatureAxis]) -> Floats:
    """Return `numbers` (..., n_axes) with each column transformed by its axis."""
    return np.stack([axis.transform(numbers[..., i]) for i, axis in enumerate(axes)], axis=-1)
