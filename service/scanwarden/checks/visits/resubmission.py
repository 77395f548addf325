"""Finds scans whose pixels were submitted before."""

from collections import defaultdict
from collections.abc import Iterator

from scanwarden.checks.visits.definitions import RESUBMITTED, CheckOutcome
from scanwarden.checks.visits.features import AnalyzedScan
from scanwarden.checks.visits.fingerprint import is_copy
from scanwarden.schemas.report import Severity
from scanwarden.utils.sequences import DiskBackedList

# Bounds a lookup among many similar scans, such as those of one phantom.
_MAX_BUCKET_SIZE = 4
_NO_FINGERPRINT_REASON = "the images are blank or too small, or were not analysed"
_ADVICE = "Check which exam was exported, and send the right one."


class SubmissionIndex:
    """The scans with distinct pixels, by the keys of their fingerprints."""

    def __init__(self) -> None:
        self._originals = DiskBackedList[AnalyzedScan]()
        self._buckets: defaultdict[str, list[int]] = defaultdict(list)
        self._original_ids: set[str] = set()

    def is_original(self, report_id: str) -> bool:
        """Return whether the scan with `report_id` was the first with its pixels."""
        return report_id in self._original_ids

    def check_scan(self, scan: AnalyzedScan) -> CheckOutcome:
        """Compare `scan` with those that were checked before, and index it if it is new."""
        if (fingerprint := scan.features.fingerprint) is None:
            return CheckOutcome(RESUBMITTED, not_run_reason=_NO_FINGERPRINT_REASON)
        if self.is_original(scan.report.id):
            return CheckOutcome(RESUBMITTED)
        for original in self._find_candidates(fingerprint.keys):
            assert original.features.fingerprint
            if is_copy(original.features.fingerprint, fingerprint):
                return _report_copy(scan, original)
        for key in fingerprint.keys:
            if len(bucket := self._buckets[key]) < _MAX_BUCKET_SIZE:
                bucket.append(len(self._originals))
        self._originals.append(scan)
        self._original_ids.add(scan.report.id)
        return CheckOutcome(RESUBMITTED)

    def _find_candidates(self, keys: tuple[str, ...]) -> Iterator[AnalyzedScan]:
        indices = dict.fromkeys(index for key in keys for index in self._buckets.get(key, ()))
        return (self._originals[index] for index in indices)


def _report_copy(scan: AnalyzedScan, original: AnalyzedScan) -> CheckOutcome:
    """The message may reach a site, so it names no subject, and nothing of another site."""
    report, first = scan.report, original.report
    if conflict := _describe_conflict(scan, original):
        text, severity = f"The same images were already submitted {conflict}. {_ADVICE}", None
    elif report.source.series_uids and report.source.series_uids == first.source.series_uids:
        return CheckOutcome(RESUBMITTED)  # the same series, in another directory or archive
    else:
        text, severity = "Another scan has the same images. Count them once.", Severity.INFO
    if report.site is None and first.site is None:
        text += f" The first copy has report {first.id}."
    return CheckOutcome(RESUBMITTED, (RESUBMITTED.create(text, severity, first.id),))


def _describe_conflict(scan: AnalyzedScan, original: AnalyzedScan) -> str | None:
    """Return how two copies claim to be different acquisitions, or None if they do not."""
    report, first = scan.report, original.report
    if _are_different(report.subject, first.subject) or _are_different(report.site, first.site):
        return "for another subject"
    if _are_different(report.visit, first.visit):
        return (
            f"for visit {first.visit}" if report.subject == first.subject else "for another visit"
        )
    features, first_features = scan.features, original.features
    is_same_subject = bool(report.subject and first.subject)
    if not is_same_subject and _are_different(features.patient_key, first_features.patient_key):
        return "under another patient ID"
    is_same_patient = is_same_subject or bool(features.patient_key and first_features.patient_key)
    if is_same_patient and _are_different(features.acquired_on, first_features.acquired_on):
        return "with another date"
    return None


def _are_different(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second
