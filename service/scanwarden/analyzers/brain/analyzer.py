"""The brain analyzer."""

from collections.abc import Sequence
from pathlib import Path

from scanwarden.analysis.analyzer import Match, TrainableAnalyzer
from scanwarden.analysis.candidates import Candidate
from scanwarden.analysis.cohort_profile import CohortProfile
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analysis.recipe import Recipe
from scanwarden.analysis.reference_samples import ReferenceSample
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.analyzers.brain.alignment import align_template
from scanwarden.analyzers.brain.cohort import BrainCohortProfile
from scanwarden.analyzers.brain.definitions import (
    MEASUREMENTS,
    NEEDS_REFERENCE,
    OUTLIER,
    QUALITY_OUTLIER,
    ROUTES,
    SETTINGS_SECTION,
    UNALIGNED,
)
from scanwarden.analyzers.brain.enhancement import mark_enhancement
from scanwarden.analyzers.brain.head import FoundBrain, Traits, strip_brain
from scanwarden.analyzers.brain.matching import find_brain, match_anatomical_scan, require_brain
from scanwarden.analyzers.brain.measuring import UNALIGNED_MESSAGE, measure_brain
from scanwarden.analyzers.brain.models import BRAIN_MASK, BrainModels, load_brain_models
from scanwarden.analyzers.brain.quality.motion import MOTION_NETWORK
from scanwarden.analyzers.brain.reference import BrainReference
from scanwarden.analyzers.brain.signature.prediction import SIGNATURE_NETWORK
from scanwarden.analyzers.brain.stripping import MASK_NETWORK
from scanwarden.errors import InputError
from scanwarden.imaging.volume import Volume
from scanwarden.inputs.sources import ScanSource
from scanwarden.ml.model_store import ModelStore
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings


class BrainAnalyzer(TrainableAnalyzer[BrainModels]):
    """Measures the image quality of a head scan, and compares the brain with its population."""

    name = "brain"
    settings_section = SETTINGS_SECTION
    routes = ROUTES
    measurements = MEASUREMENTS
    findings = (OUTLIER, NEEDS_REFERENCE, QUALITY_OUTLIER, UNALIGNED)
    networks = (MASK_NETWORK, MOTION_NETWORK, SIGNATURE_NETWORK)
    match_scan = staticmethod(match_anatomical_scan)
    load_models = staticmethod(load_brain_models)

    def warm_up_models(self, models: BrainModels, settings: Settings) -> None:
        """Analyze the template, which fills every cache."""
        template = load_mni_template()
        volume = Volume(voxels=template.grey + 1.5 * template.white, affine=template.affine)
        traits = Traits(post_contrast=False, child=False)
        found = FoundBrain(volume=volume, alignment=align_template(volume), traits=traits)
        measure_brain(found, Route.BRAIN_T1, models, settings)

    def analyze_scan(
        self, context: ScanContext, match: Match, models: BrainModels
    ) -> AnalyzerResult | Skipped:
        """Confirm the route on the pixels, and measure the brain if it is complete."""
        result, found = find_brain(context, match)
        if found is None or isinstance(result, Skipped):
            return result
        return result.merge(
            measure_brain(found, result.route, models, context.settings, context.site)
        )

    def compute_network_digest(self, models: BrainModels) -> str:
        """Return a digest of the mask network."""
        return models.network_digest

    def load_reference(self, directory: Path) -> BrainReference:
        """Load a reference that was fitted at this site."""
        return BrainReference.load(directory)

    def create_sample(
        self, source: ScanSource, route: Route, models: BrainModels, settings: Settings
    ) -> ReferenceSample:
        """Return the masked brain on the template's grid."""
        assert source.scan
        found = require_brain(ScanContext(source.scan, settings), route)
        if (brain := strip_brain(found, models.networks[BRAIN_MASK])) is None:
            raise InputError(UNALIGNED_MESSAGE)
        return mark_enhancement(brain, route).head.to_sample(models.network_digest)

    def fit_reference(
        self, route: Route, candidates: Sequence[Candidate], output_directory: Path
    ) -> dict[str, str]:
        """Fit ReNA parcels, their statistics and a mixture."""
        from scanwarden.analyzers.brain.training.fit import write_brain_reference

        return write_brain_reference(route, candidates, output_directory)

    def get_training_recipes(self) -> Sequence[Recipe]:
        """Return the recipes of the mask, motion and signature networks."""
        from scanwarden.analyzers.brain.training.recipes import RECIPES

        return RECIPES

    def describe_cohort(self, store: ModelStore) -> CohortProfile:
        """Return the profile of a table of quality measurements."""
        return BrainCohortProfile()
