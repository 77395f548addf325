"""Checks that a brain is the one that the subject had at earlier visits."""

from collections.abc import Sequence

from scanwarden.checks.visits.brain_pattern import (
    MAX_DIFFERENT_SIMILARITY,
    MIN_SAME_SIMILARITY,
    measure_pattern_similarity,
)
from scanwarden.checks.visits.definitions import DIFFERENT_PERSON, CheckOutcome, describe_visit
from scanwarden.checks.visits.features import AnalyzedScan


def check_same_person(scan: AnalyzedScan, earlier: Sequence[AnalyzedScan]) -> CheckOutcome:
    """Compare `scan` with the subject's `earlier` scans, the latest first. One match suffices."""
    if (pattern := scan.features.brain_pattern) is None:
        return CheckOutcome(DIFFERENT_PERSON, not_run_reason=scan.features.no_pattern_reason)
    scored = [
        (other, measure_pattern_similarity(pattern, other.features.brain_pattern))
        for other in earlier
        if other.features.brain_pattern
    ]
    if not scored:
        return CheckOutcome(
            DIFFERENT_PERSON, not_run_reason="no earlier visit has a comparable T1 scan"
        )
    similarity = max(score for _, score in scored)
    if similarity >= MIN_SAME_SIMILARITY:
        return CheckOutcome(DIFFERENT_PERSON)
    reference = next((other for other, _ in scored if not _has_quality_fault(other)), None)
    if reference is None or _has_quality_fault(scan):
        reason = "the brains do not match, but a quality fault in either scan may be the cause"
        return CheckOutcome(DIFFERENT_PERSON, not_run_reason=reason)
    if not similarity < MAX_DIFFERENT_SIMILARITY:
        reason = f"the similarity of the brains, {similarity:.2f}, is inconclusive"
        return CheckOutcome(DIFFERENT_PERSON, not_run_reason=reason)
    message = (
        f"This may not be the person who was scanned at {describe_visit(reference.report)}: the "
        f"brains have a similarity of {similarity:.2f}, and a match needs "
        f"{MIN_SAME_SIMILARITY}. Check the subject ID of both exams."
    )
    return CheckOutcome(DIFFERENT_PERSON, (DIFFERENT_PERSON.create(message),))


def _has_quality_fault(scan: AnalyzedScan) -> bool:
    return any(finding.code.startswith("quality.") for finding in scan.report.faults)
