"""Matches the headers of incoming scans to scanner records."""

import time
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.scanner import (
    derive_legacy_scanner_id,
    derive_scanner_id,
    find_alias,
    remove_placeholders,
)
from scanwarden.analysis.scanner_evidence import Evidence, compare_equipment, have_different_serials
from scanwarden.imaging.instance import Equipment
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report
from scanwarden.schemas.scanners import ScannerAction
from scanwarden.settings.analysis import ScannerAlias
from scanwarden.storage.equipment import records
from scanwarden.storage.equipment.aliases import apply_alias, is_unexpected
from scanwarden.storage.tables import ReportSourceRow, ScannerRow, ScannerSourceRow

_REASONS = {
    Evidence.CONSOLE: "the same console sent it",
    Evidence.STATION: "it has the same station name and sender",
    Evidence.SERIAL: "it has the same serial number",
    Evidence.SERIAL_AND_STATION: "it has the same serial number and station name",
}


def match_source(
    session: Session, directory: Path, equipment: Equipment, aliases: Sequence[ScannerAlias]
) -> ScannerSourceRow:
    """Return the source of `equipment`. A new one joins a record, or else starts one."""
    attributes = equipment.model_dump()
    key = compute_digest(*attributes.values(), None)  # the last part is `legacy_id`
    if source := session.get(ScannerSourceRow, key):
        apply_alias(session, directory, source, aliases)
        return source
    now = time.time()
    source = ScannerSourceRow(key=key, software_versions=[], first_seen=now, last_seen=now)
    for name, value in attributes.items():
        setattr(source, name, value)
    source.scanner, evidence = _find_scanner(session, equipment, aliases)
    if not source.scanner and derive_scanner_id(equipment) and not find_alias(equipment, aliases):
        source.scanner = records.add_record(session, source).id
    session.add(source)
    matched_id = source.scanner
    apply_alias(session, directory, source, aliases)
    if source.scanner:
        records.update_default_name(session, session.get_one(ScannerRow, source.scanner))
        records.add_derived_redirects(session, [source])
    if matched_id and matched_id == source.scanner and evidence in _REASONS:
        description = f"Matched {records.describe_source(source)}: {_REASONS[evidence]}."
        records.log_change(
            session, matched_id, ScannerAction.MATCH, description, records.SERVICE_USER
        )
    return source


def link_report(session: Session, report: Report, source: ScannerSourceRow) -> None:
    """Record that the stored `report` is from `source`, with its time and software version."""
    session.add(ReportSourceRow(report_id=report.id, source_key=source.key))
    source.last_seen = max(source.last_seen, report.created_at.timestamp())
    # A workstation writes its own software version into what it derives.
    if report.protocol and not report.protocol.is_derived:
        version = report.protocol.parameters.get("software")
        if version and version not in source.software_versions:
            source.software_versions = [*source.software_versions, str(version)]
            if source.scanner:
                records.update_default_name(session, session.get_one(ScannerRow, source.scanner))


def _find_scanner(
    session: Session, equipment: Equipment, aliases: Sequence[ScannerAlias]
) -> tuple[str | None, Evidence]:
    """Return the one scanner that the strongest evidence points to, if there is one."""
    legacy_id, new = derive_legacy_scanner_id(equipment), remove_placeholders(equipment)
    query = select(ScannerSourceRow).where(ScannerSourceRow.scanner.is_not(None))
    ratings, conflicting_ids = [], set()
    for source in session.scalars(query.order_by(ScannerSourceRow.last_seen)):
        known = remove_placeholders(records.get_equipment(source))
        if source.legacy_id:
            if source.legacy_id == legacy_id:
                ratings.append((source.scanner, Evidence.IDENTICAL))
        elif not is_unexpected(source, aliases):
            ratings.append((source.scanner, compare_equipment(new, known)))
            if have_different_serials(new, known):
                conflicting_ids.add(source.scanner)
    ratings = [
        (scanner, evidence)
        for scanner, evidence in ratings
        if evidence >= Evidence.SERIAL or scanner not in conflicting_ids
    ]
    best = max((evidence for _, evidence in ratings), default=Evidence.NONE)
    candidates = [scanner for scanner, evidence in ratings if evidence is best]
    if best <= Evidence.LIKELY or _is_ambiguous(session, set(candidates), best):
        return None, Evidence.NONE
    return candidates[-1], best


def _is_ambiguous(session: Session, candidates: set[str | None], evidence: Evidence) -> bool:
    """Records with one serial number are one scanner, unless a user has said otherwise."""
    if len(candidates) == 1 or evidence < Evidence.SERIAL:
        return len(candidates) > 1
    distinct_pairs = records.list_distinct_pairs(session)
    return any(frozenset(pair) in distinct_pairs for pair in combinations(candidates, 2))
