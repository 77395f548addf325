"""The interface between the pipeline and an analyzer."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Protocol, runtime_checkable

from scanwarden.analysis.candidates import Candidate
from scanwarden.analysis.cohort_profile import CohortProfile
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.definitions import (
    FindingDefinition,
    MeasurementDefinition,
    RouteDefinition,
)
from scanwarden.analysis.recipe import Recipe
from scanwarden.analysis.reference_samples import ReferenceSample
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.inputs.manifest import ManifestEntry
from scanwarden.inputs.sources import ScanSource, find_entry_scans
from scanwarden.ml.inference import Network
from scanwarden.ml.model_store import ModelStore
from scanwarden.schemas.report import Route
from scanwarden.settings import Settings


@dataclass(frozen=True)
class Match:
    """A proposed route, with its reason. If `route` is None, the pixels decide it."""

    route: Route | None
    reason: str
    # True if the header, the file name or the user states the anatomy.
    expects_anatomy: bool = False


class Analyzer[ModelsT](Protocol):
    """Measures one kind of scan. Subclass it to inherit the defaults."""

    name: str
    measurements: Sequence[MeasurementDefinition]
    # In addition to the findings of the measurements' limits.
    findings: Sequence[FindingDefinition] = ()
    routes: Sequence[RouteDefinition] = ()
    # `make graphs` exports these.
    networks: Sequence[Network] = ()
    # The section of the settings that holds the limits. The default is `name`.
    settings_section: str = ""
    # By settings key: the defaults that replace those of measurements that analyzers share.
    limit_defaults: Mapping[str, float] = MappingProxyType({})
    # Once an exclusive analyzer has taken a scan, only non-exclusive ones run.
    is_exclusive: bool = True
    # If False, a pass goes only to the destinations that take skipped series.
    is_pass_published: bool = True
    # If set, its reports form each scanner's phantom QA record, and one with this measurement is
    # the periodic test.
    periodic_test_measurement: str = ""

    def match_scan(self, context: ScanContext) -> Match | Skipped:
        """Decide from the headers whether to analyze the scan."""

    def load_models(self, store: ModelStore) -> ModelsT:
        """Return the `models` argument of the other methods."""

    def warm_up_models(self, models: ModelsT, settings: Settings) -> None:
        """Do in advance the work that would slow the first scan."""
        return

    def analyze_scan(
        self, context: ScanContext, match: Match, models: ModelsT
    ) -> AnalyzerResult | Skipped:
        """Measure the scan, or return `Skipped` if its pixels contradict `match`."""


@runtime_checkable
class TrainableAnalyzer[ModelsT](Analyzer[ModelsT], Protocol):
    """An analyzer with a population reference for each route, and with networks."""

    def compute_network_digest(self, models: ModelsT) -> str:
        """Return a digest of the networks that reference samples depend on."""

    def load_reference(self, directory: Path) -> object:
        """Return the site's reference in `directory`, or raise `ModelError`."""

    def find_sources(
        self, entry: ManifestEntry, route: Route, executor: Executor
    ) -> Iterable[ScanSource]:
        """Return the scans that a manifest's `entry` names."""
        return find_entry_scans(entry, route, executor)

    def create_sample(
        self, source: ScanSource, route: Route, models: ModelsT, settings: Settings
    ) -> ReferenceSample:
        """Return the sample of `source`, or raise `InputError` with the reason."""

    def fit_reference(
        self, route: Route, candidates: Sequence[Candidate], output_directory: Path
    ) -> dict[str, str]:
        """Write `output_directory`/`route`. Returns the reason for each excluded candidate."""

    def get_training_recipes(self) -> Sequence[Recipe]:
        """Return how each network is trained. It imports torch."""

    def describe_cohort(self, store: ModelStore) -> CohortProfile:
        """Return how `scanwarden cohort` treats a table of this analyzer's measurements."""
