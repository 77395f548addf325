"""The reference model of a population's brains in one contrast."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.deviation import FEATURES, Norms
from scanwarden.analyzers.brain.head import Head, Traits
from scanwarden.analyzers.brain.scoring import Scoring
from scanwarden.errors import ModelError
from scanwarden.ml.population import Population
from scanwarden.ml.store import create_model_error, load_model, save_model
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats

_VOXEL_TOLERANCE = 1.25
_SIZE_TOLERANCE = 0.85
# A small cohort may lack brains of this ordinary size.
_SMALL_ADULT_ML = 1100
_MIN_CORRELATION = 0.2
# The features are maxima, so they are skewed, and the scores' tail is heavier than exponential.
# One site's scans are too few to estimate its shape; this is that of IXI's training subjects.
SINGLE_SITE_TAIL_SHAPE = 0.2


class Parameters(Record):
    """The JSON part of a stored reference: its calibration and range of validity."""

    route: Route
    template: str
    features: tuple[str, ...]
    population: Population
    calibrated_across_sites: bool
    coarsest_voxel_mm: float
    smallest_brain_ml: float
    traits: tuple[Traits, ...]  # the combinations that were frequent enough in the cohort
    scoring: Scoring = Scoring()


@dataclass(frozen=True)
class BrainReference:
    """A population's norms, and the calibration of the outlier score."""

    parameters: Parameters
    norms: Norms
    version: str = "unsaved"

    @cached_property
    def population(self) -> Population:
        """The stored population, with a heavy tail unless scanner differences have widened it."""
        stored = self.parameters.population
        if self.parameters.calibrated_across_sites:
            return stored
        return stored.replace_tail_shape(SINGLE_SITE_TAIL_SHAPE)

    def describe_mismatch(self, head: Head, parcels: Floats) -> str | None:
        """Return the reason that the calibration does not apply to `head`, or None if it does."""
        fitted = self.parameters
        is_valid = np.isfinite(parcels + self.norms.mean)
        if not np.corrcoef(parcels[is_valid], self.norms.mean[is_valid])[0, 1] >= _MIN_CORRELATION:
            return f"its tissue contrast is unlike that of the {fitted.route} reference"
        # Every scan is resampled to 2 mm, so all finer voxel sizes are equivalent.
        if head.coarsest_voxel_mm > _VOXEL_TOLERANCE * max(fitted.coarsest_voxel_mm, 2):
            return (
                f"its voxels are {head.coarsest_voxel_mm:.2g} mm long, and the reference was "
                f"fitted on at most {fitted.coarsest_voxel_mm:.2g} mm"
            )
        if self._describe_traits(head.traits) not in map(self._describe_traits, fitted.traits):
            return f"it is {self._describe_traits(head.traits)}, and the reference has too few such"
        if head.brain_ml < _SIZE_TOLERANCE * min(fitted.smallest_brain_ml, _SMALL_ADULT_ML):
            return f"at {head.brain_ml:.0f} mL, the brain is far smaller than any in the reference"
        return None

    def _describe_traits(self, traits: Traits) -> str:
        """Omit the contrast agent unless the route is T1: it barely changes a T2 or FLAIR."""
        scan = "a child's scan" if traits.child else "an adult's scan"
        if self.parameters.route is not Route.BRAIN_T1:
            return scan
        return f"{scan} {'with' if traits.post_contrast else 'without'} contrast agent"

    def save(self, directory: Path) -> None:
        """Write the reference to `directory`, with the statistics as float16."""
        arrays = {
            name: getattr(self.norms, name).astype(np.int32 if name == "labels" else np.float16)
            for name in (field.name for field in fields(Norms))
        }
        save_model(directory, self.parameters.model_dump(mode="json"), arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the reference in `directory`. Raise `ModelError` if it is invalid."""
        stored = load_model(directory)
        arrays: dict[str, Any] = {
            name: array.astype(np.intp if name == "labels" else np.float32)
            for name, array in stored.arrays.items()
        }
        try:
            fitted, norms = Parameters.model_validate(stored.parameters), Norms(**arrays)
        except (TypeError, ValueError) as error:
            raise create_model_error(directory, error) from error
        if (fitted.template, fitted.features) != (load_mni_template().version, FEATURES):
            raise ModelError(f"The model in {directory} has another template or other features.")
        return cls(fitted, norms, version=stored.version)
