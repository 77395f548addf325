"""Checks that the input is complete, readable, consistent and free of lossy compression."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from scanwarden.analysis.common_definitions import (
    INCOMPLETE,
    INCONSISTENT,
    LOSSY,
    NO_SIGNAL,
    UNREADABLE,
    create_incomplete_finding,
)
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import StageResult
from scanwarden.checks.stack_consistency import list_stack_inconsistencies
from scanwarden.imaging.conversion import explain_unverified_pixels
from scanwarden.imaging.nifti import NiftiScan, list_inconsistencies
from scanwarden.imaging.stack import Stack, is_mr_image
from scanwarden.imaging.stated_counts import read_time_point_count
from scanwarden.schemas.report import Finding, Severity

_CHECKS = (INCOMPLETE, UNREADABLE, INCONSISTENT, LOSSY)


def check_input(context: ScanContext) -> StageResult:
    """Return the findings about the input files. Call it after the analyzers have decoded them."""
    # No pixel check runs on a scan that is too large to load.
    skipped_checks = {NO_SIGNAL: context.size_limit_reason} if context.size_limit_reason else {}
    integrity = StageResult(findings=context.list_integrity_findings(), checks=skipped_checks)
    if isinstance(scan := context.scan, NiftiScan):
        return integrity.merge(_check_volume_file(context, Path(scan.path)))
    if scan.layout is None or not is_mr_image(scan):
        reason = "it could not be read" if scan.damaged else "it is not an MR image"
        return integrity.merge(StageResult(checks=dict.fromkeys(_CHECKS, reason)))
    inconsistencies = list_stack_inconsistencies(scan, context.grid, context.header)
    # An analyzer may have counted the time points already.
    earlier = (item for result in (integrity, *context.earlier_results) for item in result.findings)
    is_intact = {INCOMPLETE.code, UNREADABLE.code}.isdisjoint(item.code for item in earlier)
    findings = [
        *_report_stated_counts(context, scan, is_intact=is_intact),
        *inconsistencies,
        *_report_lossy_compression(scan),
    ]
    checks = dict.fromkeys(_CHECKS, None) | {
        INCOMPLETE: _explain_unchecked_ends(context, scan),
        INCONSISTENT: "the header has no geometry" if inconsistencies and not scan.plane else None,
        UNREADABLE: explain_unverified_pixels(scan),
    }
    return integrity.merge(StageResult(findings=findings, checks=checks))


def _check_volume_file(context: ScanContext, path: Path) -> StageResult:
    unread_reason = context.size_limit_reason or "no analyzer loaded its voxels"
    return StageResult(
        findings=[INCONSISTENT.create(sentence) for sentence in list_inconsistencies(path)],
        checks={
            INCOMPLETE: "a volume file does not state how many slices were acquired",
            UNREADABLE: None if context.is_file_loaded else unread_reason,
            INCONSISTENT: None,
            LOSSY: "a volume file does not record earlier compression",
        },
    )


def _explain_unchecked_ends(context: ScanContext, stack: Stack) -> str | None:
    if counts := context.slice_counts:
        return "the stack is an excerpt" if counts.is_excerpt else None
    if stack.plane is None:
        return "the images have no slice positions in which to find gaps"
    return "the header states no slice count for the stack, so missing end slices cannot be found"


def _report_stated_counts(
    context: ScanContext, stack: Stack, *, is_intact: bool
) -> Iterator[Finding]:
    if (counts := context.slice_counts) and counts.is_excerpt:
        message = (
            f"The stack is an excerpt: it spans {counts.spanned} inner slices of the "
            f"{counts.stated} that its header states."
        )
        yield INCOMPLETE.create(message, Severity.INFO)
    stated = read_time_point_count(stack, context.header)
    actual = max(len(item.images) for item in stack.slices)
    if is_intact and stated and actual < stated:
        yield create_incomplete_finding(
            f"The series stops short: it has {actual} of the {stated} time points that its header "
            "states."
        )


def _report_lossy_compression(stack: Stack) -> Iterator[Finding]:
    pixels = (member.pixels for member in stack.members if member.pixels)
    counts = Counter(item.lossy_evidence for item in pixels if item.lossy_evidence)
    for evidence, _ in counts.most_common(1):
        yield LOSSY.create(
            f"Lossy compression has changed the pixels in {counts.total()} of "
            f"{len(stack.members)} files: {evidence}. Send the original images."
        )
