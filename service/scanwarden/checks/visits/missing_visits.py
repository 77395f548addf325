"""Finds the visits that a subject has skipped, or that are overdue."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from statistics import median

from scanwarden.checks.visits.definitions import MISSING_VISIT
from scanwarden.checks.visits.trial_layout import TrialLayout
from scanwarden.schemas.report import Severity
from scanwarden.schemas.trial import VisitFinding

_DATE_LABEL = re.compile(r"\d{4}\W?\d\d\W?\d\d|^\d\d\W\d\d\W\d{4}")
_MIN_COMPLETED_FRACTION = 0.8
_MIN_PEER_COUNT = 2
_OVERDUE_FACTOR = 1.25  # of the median interval
_ADVICE = "Send its images, or tell us why it did not take place."


@dataclass(eq=False)
class SubjectVisits:
    """The visits that have arrived for a subject, and the site of the latest."""

    subject: str
    site: str | None = None
    dates: dict[int, date | None] = field(default_factory=dict)  # by visit rank


def find_missing_visits(
    subjects: Sequence[SubjectVisits], layout: TrialLayout
) -> Iterator[VisitFinding]:
    """Yield a finding for each gap in a subject's visits, and for a next visit that is due."""
    scheduled = {layout.get_visit_rank(visit.name): visit for visit in layout.schedule}
    required = [rank for rank, visit in scheduled.items() if not visit.optional]
    # Unscheduled visits, and visits that are named by their date, are expected of nobody.
    regular = set(scheduled) or {
        rank for rank, name in enumerate(layout.visit_names) if not _DATE_LABEL.search(name)
    }
    attendees, by_last_rank = defaultdict(list), defaultdict(list)
    for subject in subjects:
        if ranks := regular & subject.dates.keys():
            by_last_rank[max(ranks)].append(subject)
        for rank in ranks:
            attendees[rank].append(subject)
    latest_date = max((day for s in subjects for day in s.dates.values() if day), default=date.min)

    @cache
    def list_preceding_ranks(rank: int) -> list[int]:
        if scheduled:
            return [other for other in required if other < rank]
        counts = Counter(r for s in attendees[rank] for r in s.dates if r < rank and r in regular)
        return [other for other, count in counts.items() if 2 * count >= len(attendees[rank])]

    def create_finding(subject: SubjectVisits, rank: int, text: str, is_due: bool) -> VisitFinding:
        name = layout.visit_names[rank]
        finding = MISSING_VISIT.create(
            f"Visit {name} has not arrived{text}", None if is_due else Severity.INFO
        )
        return VisitFinding(site=subject.site, subject=subject.subject, visit=name, finding=finding)

    for last_rank, group in sorted(by_last_rank.items()):
        for subject in group:
            # Without a schedule, the latest visit that others have tells what precedes it.
            shared = (r for r in subject.dates if len(attendees.get(r, ())) > 1)
            anchor = last_rank if scheduled else max(shared, default=-1)
            for rank in sorted(set(list_preceding_ranks(anchor)) - subject.dates.keys()):
                yield create_finding(subject, rank, f", but a later one has. {_ADVICE}", True)
        peers = attendees[last_rank]
        later = Counter(r for s in peers for r in s.dates if r > last_rank and r in regular)
        usual = [r for r, count in later.items() if 2 * count > max(later.values())]
        if candidates := [r for r in required if r > last_rank] if scheduled else usual:
            pending = _assess_next_visit(group, peers, last_rank, min(candidates), latest_date)
            for subject, is_due in pending:
                text = (
                    f", and it appears to be due. {_ADVICE}" if is_due else ". It may not be due."
                )
                yield create_finding(subject, min(candidates), text, is_due)


def _assess_next_visit(
    waiting: Sequence[SubjectVisits],
    attendees: Sequence[SubjectVisits],
    last_rank: int,
    next_rank: int,
    latest_date: date,
) -> Iterator[tuple[SubjectVisits, bool]]:
    """Yield those of `waiting` who lag behind the other `attendees`, and whether it is certain."""
    completed = [subject for subject in attendees if next_rank in subject.dates]
    spans = [
        (start, (end - start).days)
        for subject in completed
        if (start := subject.dates[last_rank]) and (end := subject.dates[next_rank]) and end > start
    ]
    overdue, overtaken_on = set(), date.max
    if len(spans) >= _MIN_PEER_COUNT:
        max_days = _OVERDUE_FACTOR * median(days for _, days in spans)
        overdue = {
            s for s in waiting if (latest_date - (s.dates[last_rank] or date.max)).days > max_days
        }
        overtaken_on = sorted(start for start, _ in spans)[-_MIN_PEER_COUNT]
    if len(overdue) > len(completed):  # the visit is an exception, or the dates are shifted
        overdue = set()
    is_usual = bool(completed) and len(completed) >= _MIN_COMPLETED_FRACTION * (len(attendees) - 1)
    site_sizes, active_sites = Counter(s.site for s in attendees), {s.site for s in completed}
    for subject in waiting:
        is_late_site = subject.site not in active_sites and site_sizes[subject.site] > 1
        if subject in overdue:
            yield subject, True
        elif is_usual and not is_late_site:
            is_overtaken = (subject.dates[last_rank] or date.min) <= overtaken_on
            yield subject, is_overtaken and len(completed) >= _MIN_PEER_COUNT
