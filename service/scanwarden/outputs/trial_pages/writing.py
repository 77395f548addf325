"""Writes all the pages of a run of `screen`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType

from scanwarden.outputs.trial_pages.decisions import merge_decisions
from scanwarden.outputs.trial_pages.index_page import encode_scan_details, write_index
from scanwarden.outputs.trial_pages.items import build_scan_item, build_visit_item
from scanwarden.outputs.trial_pages.letters import build_letter_filenames, write_letters
from scanwarden.outputs.trial_pages.mriqc import build_group_row, write_group_tables
from scanwarden.outputs.trial_pages.outcomes import Outcome, apply_decisions
from scanwarden.schemas.report import Report
from scanwarden.schemas.trial import VisitFinding
from scanwarden.utils.filesystem import translate_write_errors


def write_trial_pages(
    reports: Iterable[Report],
    visit_findings: Iterable[VisitFinding],
    output_directory: Path,
    pixel_digests: Mapping[str, str | None] = MappingProxyType({}),
) -> dict[str, Outcome]:
    """Write index.html, the letters and MRIQC's tables, with the decisions in `output_directory`.

    `pixel_digests`, by report id, show whether a scan's images changed since its decision. Return
    the outcome of each report and visit finding, by id. Raises `InputError` if a file of decisions
    is invalid, or if a page cannot be written.
    """
    items = {item.id: item for item in map(build_visit_item, visit_findings)}
    details, mriqc_rows = {}, []
    for report in reports:
        items[report.id] = build_scan_item(report, pixel_digests.get(report.id))
        details[report.id] = encode_scan_details(report)
        if row := build_group_row(report):
            mriqc_rows.append(row)
    ordered_items = sorted(items.values(), key=lambda item: item.sort_key)
    filenames = build_letter_filenames(item.site for item in ordered_items if item.site)
    with translate_write_errors(output_directory):
        outcomes = apply_decisions(ordered_items, merge_decisions(output_directory))
        write_letters(outcomes, filenames, output_directory)
        write_index(outcomes, details, filenames, output_directory)
        write_group_tables(mriqc_rows, output_directory)
    return {outcome.item.id: outcome for outcome in outcomes}
