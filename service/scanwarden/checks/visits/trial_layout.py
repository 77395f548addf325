"""The subjects and visits of a trial, as its labels and its protocol give them."""

from collections import defaultdict
from collections.abc import Sequence

from scanwarden.analysis.protocol.trial import TrialVisit, normalize_visit
from scanwarden.checks.required_series import find_visit_index
from scanwarden.checks.visits.visit_order import order_visits
from scanwarden.schemas.trial_labels import TrialLabels

type SubjectKey = tuple[str | None, str | None]


class TrialLayout:
    """Identifies the subjects in `labels`, and ranks their visits and those of `schedule`."""

    def __init__(self, labels: Sequence[TrialLabels], schedule: Sequence[TrialVisit]) -> None:
        self.schedule = schedule
        scheduled = [visit.name for visit in schedule]
        names, spellings = dict[str, str](), dict[str, str]()
        for label in sorted({item.visit for item in labels if item.visit}):
            index = find_visit_index(schedule, label)
            spelling = spellings.setdefault(normalize_visit(label), label)
            names[label] = spelling if index is None else scheduled[index]
        self.visit_names = order_visits([*scheduled, *names.values()], scheduled)
        ranks = {name: rank for rank, name in enumerate(self.visit_names)}
        self._ranks = ranks | {label: ranks[name] for label, name in names.items()}
        sites = defaultdict(set)
        for item in labels:
            if item.subject and item.site:
                sites[item.subject, self.get_visit_rank(item.visit)].add(item.site)
        # Otherwise a subject ID at two sites is one person, who has moved.
        self._has_ids_per_site = any(len(group) > 1 for group in sites.values())

    def get_visit_rank(self, label: str | None) -> int:
        """Return the index in `visit_names` of the visit with `label`, or -1 for None."""
        return self._ranks[label] if label else -1

    def get_subject_key(self, labels: TrialLabels) -> SubjectKey:
        """Return a key that is equal for the scans of one subject."""
        return labels.subject, labels.site if self._has_ids_per_site else None
