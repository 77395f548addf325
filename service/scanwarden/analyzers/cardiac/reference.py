"""The features by which a heart is compared with its population."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pydantic import model_validator

from scanwarden.analysis.measurements import Values
from scanwarden.analysis.reference_samples import ReferenceSample
from scanwarden.ml.marginals import (
    FeatureAxis,
    MeasureReference,
    extract_numbers,
    transform_features,
)
from scanwarden.utils.arrays import Floats

INDEXED_FEATURES = ("rv_edv_index", "lv_esv_index")
EJECTION_FRACTIONS = ("rv_ef", "lv_ef")
SHAPE_FEATURES = (*EJECTION_FRACTIONS, "rv_lv_ratio", "myo_lv_ratio", "max_wall_thickness")
MOTION_OVER_CYCLE, MOTION_AT_ES = ("rmd", "tmd"), ("rmd_es", "tmd_es")
# The feature sets that a scan may have, the largest first.
FEATURE_SETS = tuple(
    (*indexed, *SHAPE_FEATURES, *motion)
    for indexed in (INDEXED_FEATURES, ())
    for motion in (MOTION_OVER_CYCLE, MOTION_AT_ES)
)


@dataclass(frozen=True, kw_only=True)
class HeartSample:
    """What a reference needs of one heart. `group` is its ACDC group, if known."""

    values: Values
    is_child: bool
    group: str | None = None

    def to_sample(self, network_digest: str) -> ReferenceSample:
        """Return the heart in its stored form."""
        values = {name: v if isinstance(v, str) else float(v) for name, v in self.values.items()}
        return ReferenceSample(
            network_digest=network_digest, fields=vars(self) | {"values": values}
        )


class CardiacReference(MeasureReference):
    """A cardiac reference population. `has_children` is whether it applies to children."""

    has_children: bool
    # Of the networks that measured its hearts. None if unknown, as for a table of measurements.
    network_digest: str | None = None

    def matches_networks(self, network_digest: str) -> bool:
        """Return False if its hearts were measured by other networks than `network_digest`."""
        return self.network_digest in (None, network_digest)

    @model_validator(mode="after")
    def _validate_last_marginal(self) -> Self:
        if not {axis.name for axis in self.marginals[-1].axes} <= set(FEATURE_SETS[-1]):
            raise ValueError("its last marginal needs a measure that not every heart has")
        return self


def build_heart_axes(names: Iterable[str]) -> tuple[FeatureAxis, ...]:
    """Return the axes for `names`. Sizes and ratios use logarithms, which are more Gaussian."""
    return tuple(
        FeatureAxis(name=name, unit=50)
        if name in EJECTION_FRACTIONS
        else FeatureAxis(name=name, log_floor=1e-2)
        for name in names
    )


def compute_heart_features(values: Values, names: tuple[str, ...]) -> Floats:
    """Return the transformed features for `names`, with NaN where `values` has no number."""
    return transform_features(extract_numbers(values, names), build_heart_axes(names))
