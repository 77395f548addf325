"""Applies decisions to the items of a run."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scanwarden.outputs.trial_pages.decisions import TrialDecision
from scanwarden.outputs.trial_pages.items import ItemStatus, ReviewItem
from scanwarden.schemas.review import Ruling


class Outcome(NamedTuple):
    """An item with its decision, or else with an `outdated` one, made before the item changed."""

    item: ReviewItem
    decision: TrialDecision | None = None
    outdated: TrialDecision | None = None

    @property
    def undecided_status(self) -> ItemStatus:
        """The status without a decision. A changed scan that was rejected needs a review."""
        status = self.item.default_status
        was_rejected = self.outdated and self.outdated.decision is Ruling.REJECTED
        is_settled = status in (ItemStatus.ACCEPTED, ItemStatus.UNCHECKED)
        return ItemStatus.REVIEW if was_rejected and is_settled else status

    @property
    def status(self) -> ItemStatus:
        """The status with the decision."""
        if not (self.decision and self.decision.decision):
            return self.undecided_status
        if self.decision.decision is Ruling.REJECTED:
            return self.item.rejected_status
        return ItemStatus.ACCEPTED if self.item.is_scan else ItemStatus.NOTE

    def build_summary_cells(self) -> dict[str, object]:
        """Return the cells of summary.csv. Only a decision that applies fills `decision`."""
        decision = self.decision if self.decision and self.decision.decision else None
        return {
            "review_status": self.status,
            "decision": decision and decision.decision,
            "decision_comment": decision and decision.comment,
            "reviewer": decision and decision.reviewer,
        }


def apply_decisions(
    items: Sequence[ReviewItem], decisions: Sequence[TrialDecision]
) -> list[Outcome]:
    """Return the outcome of each of `items`, given `decisions` that are oldest first.

    A decision applies if the content digest is unchanged, and either the id is too, or the input
    has moved: then no item has the decision's id, and exactly one has its fingerprint.
    """
    ids = {item.id for item in items}
    fingerprint_counts = Counter(item.fingerprint for item in items)
    # The index of the latest decision, by id or by series digest, with and without the content.
    latest: dict[tuple[str, str | None], int] = {}
    for index, decision in enumerate(decisions):
        series, content = decision.fingerprint.split("-")
        key = decision.id if decision.id in ids else series
        latest[key, content] = latest[key, None] = index

    def find_decision(*keys: tuple[str, str | None]) -> TrialDecision | None:
        indices = [latest[key] for key in keys if key in latest]
        return decisions[max(indices)] if indices else None

    outcomes = []
    for item in items:
        series, content = item.fingerprint.split("-")
        keys = [item.id, series] if fingerprint_counts[item.fingerprint] == 1 else [item.id]
        current = find_decision(*((key, content) for key in keys))
        earlier = find_decision((item.id, None), (series, None))
        is_outdated = earlier and earlier.decision and not current
        outcomes.append(Outcome(item, current, earlier if is_outdated else None))
    return outcomes
