"""The brain analyzer's networks and references."""

from dataclasses import dataclass

from scanwarden.analyzers.brain.definitions import ROUTES
from scanwarden.analyzers.brain.reference import BrainReference
from scanwarden.analyzers.brain.signature.prediction import KnownScanners
from scanwarden.errors import ModelError
from scanwarden.ml.marginals import MeasureReference
from scanwarden.ml.model_store import ModelStore
from scanwarden.ml.store import StoredModel, StoredRecord, load_record
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route

BRAIN_MASK, BRAIN_MOTION, SIGNATURE = "brain-mask", "brain-motion", "scanner-signature"
# A subdirectory of the signature network's directory.
KNOWN_SCANNERS = "known-scanners"


@dataclass(frozen=True, kw_only=True)
class BrainModels:
    """The networks by name, and the references by route."""

    networks: dict[str, StoredModel]
    references: dict[Route, BrainReference]
    # Site models written by `scanwarden cohort`; none are shipped.
    quality_references: dict[Route, StoredRecord[MeasureReference]]
    known_scanners: KnownScanners

    @property
    def network_digest(self) -> str:
        """A digest of the networks that a reference sample depends on."""
        return compute_digest([self.networks[BRAIN_MASK].version])


def load_brain_models(store: ModelStore) -> BrainModels:
    """Load all brain models from `store`."""
    references, quality_references = {}, {}
    for route in (definition.route for definition in ROUTES):
        directory = store.get_directory(route)
        references[route] = BrainReference.load(directory)
        if (stored_route := references[route].parameters.route) is not route:
            raise ModelError(f"{directory} holds a model for {stored_route}.")
        if store.has_model(name := get_quality_model_name(route)):
            quality_references[route] = load_record(store.get_directory(name), MeasureReference)
    return BrainModels(
        networks={name: store.load_network(name) for name in (BRAIN_MASK, BRAIN_MOTION, SIGNATURE)},
        references=references,
        quality_references=quality_references,
        known_scanners=KnownScanners.load(store.get_directory(SIGNATURE) / KNOWN_SCANNERS),
    )


def get_quality_model_name(route: Route) -> str:
    """Return the name of a cohort's quality reference for `route`."""
    return f"{route}-quality"
