"""The items that a reviewer decides on: scans, and findings about a visit as a whole."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePath

from scanwarden.analysis.common_definitions import FAILED
from scanwarden.outputs.trial_pages.advice import is_fixed_by_resending
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Check, CheckStatus, Finding, Kind, Report, Severity, Verdict
from scanwarden.schemas.trial import VisitFinding

_DIGEST_LENGTH = 12
_ARCHIVE_NAME = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)


class ItemStatus(StrEnum):
    """What an item means for its site, in falling order of urgency."""

    REPEAT = "repeat"
    RESEND = "resend"
    QUERY = "query"  # a visit finding that the site must answer
    REVIEW = "review"
    UNCHECKED = "unchecked"
    ACCEPTED = "accepted"
    NOTE = "note"  # a visit finding that needs no answer


@dataclass(frozen=True, kw_only=True, slots=True)
class ReviewItem:
    """A scan or a visit finding. `default_status` applies while it has no decision."""

    id: str
    # "<series>-<content>": a digest of which series it is, and one of its images and findings.
    fingerprint: str
    site: str | None
    subject: str | None
    visit: str | None
    name: str
    findings: tuple[Finding, ...]
    default_status: ItemStatus
    rejected_status: ItemStatus
    is_scan: bool = True
    checks_not_run: tuple[Check, ...] = ()
    path: str = ""
    origin: str = ""  # helps the site to find the scan
    description: str = ""  # the name without a series number

    @property
    def sort_key(self) -> tuple[list[str], ...]:
        """Orders by site, subject, visit and name, with "2" before "10"."""
        labels = (self.site, self.subject, self.visit, self.name)
        parts = (re.split(r"([0-9]+)", (label or "").casefold()) for label in labels)
        return tuple([p.zfill(20) if p.isdecimal() else p for p in part] for part in parts)


def build_scan_item(report: Report, pixel_digest: str | None = None) -> ReviewItem:
    """Return the item of `report`. Its fingerprint does not depend on where the input is.

    Without `pixel_digest`, the measurements stand for the images.
    """
    source, path = report.source, PurePath(report.source.paths[0])
    name = _format_scan_name(report)
    series = (report.site, report.subject, report.visit, source.series_uids, name)
    directory = None if report.subject or source.series_uids else path.parent.name
    values = sorted((key, item.value) for key, item in report.measurements.items())
    images = (source.instances, pixel_digest or values)
    findings = [item for item in report.findings if item.severity is not Severity.INFO]
    is_resent = bool(report.faults) and all(map(is_fixed_by_resending, report.faults))
    return ReviewItem(
        id=report.id,
        fingerprint=_compute_fingerprint((*series, directory), images, findings),
        site=report.site,
        subject=report.subject,
        visit=report.visit,
        name=name,
        findings=report.findings,
        default_status=_select_default_status(report),
        rejected_status=ItemStatus.RESEND if is_resent else ItemStatus.REPEAT,
        checks_not_run=tuple(report.list_checks(CheckStatus.NOT_RUN)),
        path=str(path),
        origin=_describe_origin(report),
        description=source.description or name,
    )


def build_visit_item(entry: VisitFinding) -> ReviewItem:
    """Return the item of `entry`. Accepting it waives the finding."""
    finding = entry.finding
    identity = (entry.site, entry.subject, entry.visit, finding.code, finding.parameter)
    is_query = finding.kind is Kind.ACQUISITION and finding.severity is not Severity.INFO
    return ReviewItem(
        id=compute_digest(identity, finding.message),
        fingerprint=_compute_fingerprint(identity, None, [finding]),
        site=entry.site,
        subject=entry.subject,
        visit=entry.visit,
        name="The visit",
        findings=(finding,),
        default_status=ItemStatus.QUERY if is_query else ItemStatus.NOTE,
        rejected_status=ItemStatus.QUERY,
        is_scan=False,
    )


def _compute_fingerprint(series: object, images: object, findings: list[Finding]) -> str:
    reasons = sorted((item.code, str(item.severity), item.message) for item in findings)
    digests = compute_digest(series), compute_digest(images, reasons)
    return "-".join(digest[:_DIGEST_LENGTH] for digest in digests)


def _format_scan_name(report: Report) -> str:
    """Return the name by which the site knows the scan, without any directory."""
    source = report.source
    if source.series_uids and source.series_number is not None:
        return " ".join(filter(None, [f"Series {source.series_number}", source.description]))
    if source.series_uids and source.description:
        return source.description
    name, other_count = PurePath(source.paths[0]).name, len(source.paths) - 1
    return f"{name} and {other_count} more" if other_count else name


def _describe_origin(report: Report) -> str:
    """Name the archive that holds the scan, or else the series UID if no subject identifies it."""
    parents = PurePath(report.source.paths[0]).parents
    if archive := next((path for path in parents if _ARCHIVE_NAME.search(path.name)), None):
        return f"In {archive.name}"
    uids = report.source.series_uids
    return f"Series UID {uids[0]}" if uids and not report.subject else ""


def _select_default_status(report: Report) -> ItemStatus:
    """Only a fault of severity `fail` asks anything of a site before a person has looked."""
    failures = [f for f in report.faults if f.severity is Severity.FAIL and f.code != FAILED.code]
    if failures:
        return ItemStatus.RESEND if all(map(is_fixed_by_resending, failures)) else ItemStatus.REPEAT
    if report.verdict.needs_attention:
        return ItemStatus.REVIEW
    return ItemStatus.ACCEPTED if report.verdict is Verdict.PASS else ItemStatus.UNCHECKED
