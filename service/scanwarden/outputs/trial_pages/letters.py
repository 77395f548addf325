"""Writes a letter to each site, with only that site's scans."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from datetime import datetime
from pathlib import Path, PurePath

from scanwarden.outputs.formatting import get_check_label
from scanwarden.outputs.templating import create_template_environment
from scanwarden.outputs.trial_pages.advice import remove_repeat_advice, summarize_finding
from scanwarden.outputs.trial_pages.items import ItemStatus, ReviewItem
from scanwarden.outputs.trial_pages.outcomes import Outcome
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import PIXEL_CHECK, Finding, Kind, Severity
from scanwarden.utils.filesystem import create_directory
from scanwarden.version import __version__

LETTERS_DIRECTORY = "sites"
# Only a file with this text is removed, so that a coordinator's own files stay.
_MARKER = '<meta name="generator" content="scanwarden letter">'
_PLAIN_NAME = re.compile(r"\w([\w. -]{0,48}\w)?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_ABSOLUTE_DIRECTORY = re.compile(r"(?<![^\s'\"(])/(?:[^/\s'\"]+/)+")
# Findings of severity `info` with these prefixes concern the site. The others are the core lab's.
_SITE_NOTE_CODES = ("protocol.", "series.", "study.", "subject.", "visit.", "input.")


def build_letter_filenames(sites: Iterable[str]) -> dict[str, str]:
    """Return a file name for each of `sites`: safe, and distinct in any letter case."""
    filenames, used_stems = {}, set()
    for site in sorted(set(sites)):
        stem, folded = site, unicodedata.normalize("NFC", site).casefold()
        if (
            not _PLAIN_NAME.fullmatch(site)
            or _WINDOWS_DEVICE.fullmatch(site)
            or folded in used_stems
        ):
            slug = re.sub(r"\W+", "-", site).strip("-")[:40] or "site"
            stem = f"{slug}~{compute_digest(site)[:10]}"
        used_stems.add(folded)
        filenames[site] = f"{stem}.html"
    return filenames


def write_letters(
    outcomes: Sequence[Outcome], filenames: Mapping[str, str], output_directory: Path
) -> None:
    """Write the letter of each site in `filenames`, and remove those of other sites."""
    directory = output_directory / LETTERS_DIRECTORY
    for path in list(directory.glob("*.html")):
        if path.name not in filenames.values() and _MARKER.encode() in path.read_bytes():
            path.unlink()
    if not filenames:
        return

    environment = create_template_environment("scanwarden.outputs.trial_pages", "assets")
    environment.filters |= {
        "summary": summarize_finding,
        "without_repeat_advice": remove_repeat_advice,
        "site_findings": _list_site_findings,
        "group_alike": _group_alike_outcomes,
    }
    template = environment.get_template("letter.html")
    by_site = defaultdict(list)
    for outcome in outcomes:
        by_site[outcome.item.site].append(outcome)
    for site, filename in filenames.items():
        page = template.render(_build_context(by_site[site]), site=site, marker=_MARKER)
        (create_directory(directory) / filename).write_text(page, "utf-8", "backslashreplace")


def _build_context(outcomes: Sequence[Outcome]) -> dict[str, object]:
    scans = [outcome for outcome in outcomes if outcome.item.is_scan]
    visits = defaultdict(list)
    for outcome in scans:
        visits[outcome.item.subject, outcome.item.visit].append(outcome)
    return {
        "date": f"{datetime.now().astimezone():%-d %B %Y}",
        "version": __version__,
        "scans": scans,
        "visits": visits,
        "subject_count": len({subject for subject, _ in visits if subject}),
        "groups": {
            str(status): [outcome for outcome in outcomes if outcome.status is status]
            for status in ItemStatus
        },
        "replaced_ids": _find_replaced_ids(scans),
        "unchecked": _group_checks_not_run(scans),
    }


def _group_alike_outcomes(
    outcomes: Sequence[Outcome], replaced_ids: Set[str]
) -> list[list[Outcome]]:
    """Group the scans of one visit of which a letter says the same, so that it says it once."""
    groups = defaultdict(list)
    for outcome in outcomes:
        item, decision = outcome.item, outcome.decision
        ruling = (decision.decision, decision.comment) if decision else bool(outcome.outdated)
        findings = tuple(_list_site_findings(item))
        groups[item.subject, item.visit, findings, ruling, item.id in replaced_ids].append(outcome)
    return list(groups.values())


def _find_replaced_ids(scans: Sequence[Outcome]) -> set[str]:
    """Return the ids of unusable scans whose visit has an accepted scan with their description."""

    def get_key(item: ReviewItem) -> tuple[str | None, ...]:
        return item.subject, item.visit, item.description

    accepted_keys = {get_key(scan.item) for scan in scans if scan.status is ItemStatus.ACCEPTED}
    unusable = (s.item for s in scans if s.status in (ItemStatus.REPEAT, ItemStatus.RESEND))
    return {item.id for item in unusable if item.subject and get_key(item) in accepted_keys}


def _list_site_findings(item: ReviewItem) -> list[Finding]:
    """Return the findings about the acquisition that concern the site, without local paths."""
    return [
        finding.model_copy(update={"message": _remove_directories(finding.message, item)})
        for finding in item.findings
        if finding.kind is Kind.ACQUISITION
        and (finding.severity is not Severity.INFO or finding.code.startswith(_SITE_NOTE_CODES))
    ]


def _group_checks_not_run(scans: Sequence[Outcome]) -> dict[str, tuple[str, list[ReviewItem]]]:
    """Return, by reason, the names of the checks that did not run and the scans concerned."""
    labels = defaultdict(set)
    items: defaultdict[str, dict[str, ReviewItem]] = defaultdict(dict)
    for item in (outcome.item for outcome in scans):
        for check in item.checks_not_run:
            if CATALOG.get_finding(check.name).kind is Kind.ACQUISITION:
                reason = _remove_directories(str(check.reason).rstrip("."), item)
                is_pixels = check.name == PIXEL_CHECK
                labels[reason].add("Image quality" if is_pixels else get_check_label(check.name))
                items[reason][item.id] = item
    return {
        reason: (", ".join(sorted(labels[reason])), list(items[reason].values()))
        for reason in sorted(items, key=lambda reason: -len(items[reason]))
    }


def _remove_directories(text: str, item: ReviewItem) -> str:
    """A library's error message may quote the path of a file."""
    if "/" not in text:
        return text
    for directory in PurePath(item.path).parents:
        if directory.name:
            text = re.sub(rf"(?<!\w){re.escape(str(directory))}/", "", text)
    return _ABSOLUTE_DIRECTORY.sub("", text)
