"""The analyzers, in priority order. No other module outside their packages imports them."""

from typing import Any

from scanwarden.analysis.analyzer import Analyzer, TrainableAnalyzer
from scanwarden.analysis.catalog import build_catalog
from scanwarden.analysis.common_definitions import COMMON_FINDINGS
from scanwarden.analyzers.brain.analyzer import BrainAnalyzer
from scanwarden.analyzers.cardiac.analyzer import CardiacAnalyzer
from scanwarden.analyzers.diffusion.analyzer import DiffusionAnalyzer
from scanwarden.analyzers.fmri.analyzer import FmriAnalyzer
from scanwarden.analyzers.generic.analyzer import GenericAnalyzer
from scanwarden.analyzers.phantom.analyzer import PhantomAnalyzer
from scanwarden.checks.definitions import CHECK_FINDINGS, SIGNATURE_DISTANCE
from scanwarden.checks.visits.definitions import VISIT_FINDINGS
from scanwarden.schemas.report import Route

ANALYZERS: tuple[Analyzer[Any], ...] = (
    CardiacAnalyzer(),
    DiffusionAnalyzer(),
    FmriAnalyzer(),
    BrainAnalyzer(),
    PhantomAnalyzer(),
    GenericAnalyzer(),
)
CATALOG = build_catalog(
    ANALYZERS, [SIGNATURE_DISTANCE], [*COMMON_FINDINGS, *CHECK_FINDINGS, *VISIT_FINDINGS]
)
TRAINABLE_ANALYZERS: dict[Route, TrainableAnalyzer[Any]] = {
    definition.route: analyzer
    for analyzer in ANALYZERS
    if isinstance(analyzer, TrainableAnalyzer)
    for definition in analyzer.routes
}
NETWORKS = [network for analyzer in ANALYZERS for network in analyzer.networks]
