"""The cardiac analyzer."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from scanwarden.analysis.analyzer import Match, TrainableAnalyzer
from scanwarden.analysis.candidates import Candidate
from scanwarden.analysis.cohort_profile import CohortProfile
from scanwarden.analysis.common_definitions import NOT_INTACT
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.measurements import build_unmeasured_stage
from scanwarden.analysis.recipe import Recipe
from scanwarden.analysis.reference_samples import ReferenceSample
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.analysis.routing import create_rejection, require_match
from scanwarden.analyzers.cardiac.cohort import CardiacCohortProfile
from scanwarden.analyzers.cardiac.definitions import (
    DEFINITION,
    IMPLAUSIBLE,
    MEASUREMENTS,
    NEEDS_REFERENCE,
    OUTLIER,
    PATTERN,
    ROUTES,
    SETTINGS_SECTION,
    STALE_REFERENCE,
)
from scanwarden.analyzers.cardiac.inference import NETWORKS
from scanwarden.analyzers.cardiac.matching import match_short_axis
from scanwarden.analyzers.cardiac.measuring import measure_cine
from scanwarden.analyzers.cardiac.models import CARDIAC_PATTERN, CardiacModels, load_cardiac_models
from scanwarden.analyzers.cardiac.pattern import PatternClassifier
from scanwarden.analyzers.cardiac.reference import CardiacReference
from scanwarden.analyzers.cardiac.training.acdc import find_patient_sources
from scanwarden.errors import InputError
from scanwarden.imaging.body import Body, is_child
from scanwarden.inputs.acdc import read_patient
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource, find_entry_scans
from scanwarden.ml.model_store import ModelStore
from scanwarden.ml.store import StoredRecord, load_record
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings


class CardiacAnalyzer(TrainableAnalyzer[CardiacModels]):
    """Measures a short-axis cine's acquisition, and compares the heart with its population."""

    name = "cardiac"
    settings_section = SETTINGS_SECTION
    routes = ROUTES
    measurements = MEASUREMENTS
    networks = NETWORKS
    findings = (OUTLIER, NEEDS_REFERENCE, STALE_REFERENCE, PATTERN, DEFINITION, IMPLAUSIBLE)
    match_scan = staticmethod(match_short_axis)
    load_models = staticmethod(load_cardiac_models)

    def analyze_scan(
        self, context: ScanContext, match: Match, models: CardiacModels
    ) -> AnalyzerResult | Skipped:
        """Segment and measure the cine if it is complete."""
        if (cine := context.require_cine()) is None:
            stage = build_unmeasured_stage(MEASUREMENTS, (IMPLAUSIBLE, OUTLIER), NOT_INTACT)
            return AnalyzerResult(route=Route.CARDIAC_SAX, reason=match.reason).merge(stage)
        body = context.body.fill_missing(Body.from_header(context.header))
        result = measure_cine(
            cine, body, models, context.settings, context.site, is_child=is_child(context.header)
        )
        return replace(result, reason=f"{match.reason} {result.reason}")

    def compute_network_digest(self, models: CardiacModels) -> str:
        """Return a digest of the three networks."""
        return models.network_digest

    def load_reference(self, directory: Path) -> StoredRecord[CardiacReference]:
        """Load a cardiac reference."""
        return load_record(directory, CardiacReference)

    def find_sources(
        self, entry: ManifestEntry, route: Route, executor: Executor
    ) -> Iterable[ScanSource]:
        """Return the patient directories in ACDC's layout, or else the scans."""
        return find_patient_sources(entry) or find_entry_scans(entry, route, executor)

    def create_sample(
        self, source: ScanSource, route: Route, models: CardiacModels, settings: Settings
    ) -> ReferenceSample:
        """Return the heart's measurements, with its ACDC group."""
        group = source.entry.group
        if source.scan is None:
            patient = read_patient(source.entry.path)
            body, group = source.body.fill_missing(patient.body), group or patient.group
            result = measure_cine(patient.load(), body, models, settings)
            if result.sample is None:
                raise InputError(result.findings[0].message)
        else:
            context = ScanContext(source.scan, settings, body=source.body)
            match = require_match(context, route, ROUTES, match_short_axis)
            result = self.analyze_scan(context, match, models)
            if result.sample is None:
                raise create_rejection(context, route, result)
        return replace(result.sample, fields=result.sample.fields | {"group": group})

    def fit_reference(
        self, route: Route, candidates: Sequence[Candidate], output_directory: Path
    ) -> dict[str, str]:
        """Fit the mixtures, and the pattern classifier if the cohort has every group."""
        from scanwarden.analyzers.cardiac.training.fit import fit_hearts

        return fit_hearts(route, candidates, output_directory)

    def get_training_recipes(self) -> Sequence[Recipe]:
        """Return the recipes of the locator, segmentation and flow networks."""
        from scanwarden.analyzers.cardiac.training.recipes import RECIPES

        return RECIPES

    def describe_cohort(self, store: ModelStore) -> CohortProfile:
        """Return the profile of a table of shape and motion features."""
        classifier = load_record(store.get_directory(CARDIAC_PATTERN), PatternClassifier)
        return CardiacCohortProfile(classifier.content)
