"""The cardiac analyzer's networks, reference and classifier."""

from dataclasses import dataclass

from scanwarden.analyzers.cardiac.pattern import PatternClassifier
from scanwarden.analyzers.cardiac.reference import CardiacReference
from scanwarden.ml.model_store import ModelStore
from scanwarden.ml.store import StoredModel, StoredRecord, load_record
from scanwarden.schemas.cardiac_labels import CARDIAC_SEGMENTATION
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route

CARDIAC_LOCATOR = "cardiac-locator"
CARDIAC_FLOW = "cardiac-flow"
CARDIAC_PATTERN = "cardiac-pattern"


@dataclass(frozen=True, kw_only=True)
class CardiacModels:
    """The networks by name, the population reference and the pattern classifier."""

    networks: dict[str, StoredModel]
    reference: StoredRecord[CardiacReference]
    pattern: StoredRecord[PatternClassifier]

    @property
    def network_digest(self) -> str:
        """A digest of the networks that a reference sample depends on.

        Weights with the parameter `measures_like` count as that version, so its samples stay valid.
        """
        networks = self.networks.values()
        return compute_digest([w.parameters.get("measures_like", w.version) for w in networks])


def load_cardiac_models(store: ModelStore) -> CardiacModels:
    """Load all cardiac models from `store`."""
    names = (CARDIAC_LOCATOR, CARDIAC_SEGMENTATION, CARDIAC_FLOW)
    return CardiacModels(
        networks={name: store.load_network(name) for name in names},
        reference=load_record(store.get_directory(Route.CARDIAC_SAX), CardiacReference),
        pattern=load_record(store.get_directory(CARDIAC_PATTERN), PatternClassifier),
    )
