"""Describes scanner records for the API and the pages, and suggests merges."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.scanner import remove_placeholders
from scanwarden.analysis.scanner_evidence import Evidence, compare_equipment, normalize_serial
from scanwarden.imaging.instance import Equipment
from scanwarden.schemas.scanners import (
    MergeSuggestion,
    ScannerAction,
    ScannerChange,
    ScannerDetails,
    ScannerList,
    ScannerRecord,
    ScannerSource,
)
from scanwarden.storage.equipment import records
from scanwarden.storage.equipment.merging import find_last_merge
from scanwarden.storage.scanners import get_scanner_name, get_scanner_names, list_scanner_ids
from scanwarden.storage.tables import ScannerChangeRow, ScannerRow, ScannerSourceRow

# These bound the work if an anonymizer invents a scanner for each study.
_MAX_SUGGESTION_CANDIDATES, _MAX_PREDECESSORS = 100, 10
_MAX_CHANGES = 200


def list_scanners(session: Session, configured_ids: Collection[str]) -> ScannerList:
    """Return all scanners by name, with the suggested merges and the unassigned sources."""
    sources = defaultdict(list)
    for source in session.scalars(select(ScannerSourceRow).order_by(ScannerSourceRow.first_seen)):
        sources[source.scanner].append(_describe_source(source))
    named_ids = set(session.scalars(select(ScannerRow.id).where(ScannerRow.name.is_not(None))))
    items = tuple(
        _build_record(id, name, sources[id], id in named_ids, id in configured_ids)
        for id, name in get_scanner_names(session).items()
    )
    suggestions = _suggest_merges(items, records.list_distinct_pairs(session))
    return ScannerList(items=items, suggestions=tuple(suggestions), unassigned=tuple(sources[None]))


def describe_scanner(
    session: Session, scanner: str, configured_ids: Collection[str]
) -> ScannerDetails:
    """Return the scanner with the current or former id `scanner`, or raise `NotFoundError`."""
    row = records.get_record(session, scanner)
    sources = [_describe_source(source) for source in records.list_sources(session, row.id)]
    name, last_merge = get_scanner_name(session, row.id), find_last_merge(session, row.id)
    query = select(ScannerChangeRow).filter_by(scanner=row.id).order_by(ScannerChangeRow.id.desc())
    changes = tuple(
        ScannerChange(
            id=change.id,
            action=ScannerAction(change.action),
            description=change.description,
            user=change.user,
            created_at=datetime.fromtimestamp(change.created_at, UTC),
            can_undo=change is last_merge,
        )
        for change in session.scalars(query.limit(_MAX_CHANGES))
    )
    record = _build_record(row.id, name, sources, bool(row.name), row.id in configured_ids)
    other_ids = tuple(list_scanner_ids(session, row.id)[1:])
    return ScannerDetails(**dict(record), other_ids=other_ids, changes=changes)


def _describe_source(row: ScannerSourceRow) -> ScannerSource:
    return ScannerSource(
        **dict(remove_placeholders(records.get_equipment(row))),
        key=row.key,
        software_versions=tuple(row.software_versions),
        first_seen=datetime.fromtimestamp(row.first_seen, UTC),
        last_seen=datetime.fromtimestamp(row.last_seen, UTC),
        is_expired=row.legacy_id is not None,
        is_anonymous=records.is_anonymous(row),
    )


def _build_record(
    scanner: str, name: str, sources: Sequence[ScannerSource], is_named: bool, is_configured: bool
) -> ScannerRecord:
    # Sources with a software version are acquisitions, and not a workstation's derived images.
    ranked = sorted(sources, key=lambda source: bool(source.software_versions))
    return ScannerRecord(
        id=scanner,
        name=name,
        is_named=is_named,
        is_configured=is_configured,
        vendor=_find_last(source.vendor for source in ranked),
        model=_find_last(source.model for source in ranked),
        field_t=_find_last(source.field_t for source in sources),
        serials=_list_distinct(source.serial for source in sources),
        stations=_list_distinct(source.station for source in sources),
        senders=_list_distinct(source.sender for source in sources),
        software_versions=_list_distinct(v for item in sources for v in item.software_versions),
        first_seen=min((source.first_seen for source in sources), default=None),
        last_seen=max((source.last_seen for source in sources), default=None),
        sources=tuple(sources),
    )


def _find_last[T](values: Iterable[T | None]) -> T | None:
    return next(filter(None, reversed(list(values))), None)


def _list_distinct(texts: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))


def _suggest_merges(
    scanners: Sequence[ScannerRecord], distinct_pairs: Collection[frozenset[str]]
) -> Iterator[MergeSuggestion]:
    """Pair each scanner with the latest earlier one that it may continue."""
    seen = sorted(
        (item for item in scanners if item.sources), key=lambda s: s.sources[0].first_seen
    )
    for index in range(max(len(seen) - _MAX_SUGGESTION_CANDIDATES, 0), len(seen)):
        newer = seen[index]
        suggestions = (
            MergeSuggestion(scanner=older.id, other=newer.id, reason=reason)
            for older in reversed(seen[max(index - _MAX_PREDECESSORS, 0) : index])
            if frozenset((older.id, newer.id)) not in distinct_pairs
            if not (older.is_configured and newer.is_configured)
            if (reason := _explain_suggestion(older, newer))
        )
        if suggestion := next(suggestions, None):
            yield suggestion


def _explain_suggestion(older: ScannerRecord, newer: ScannerRecord) -> str | None:
    old_serials, new_serials = ({*map(normalize_serial, s.serials)} for s in (older, newer))
    if old_serials and new_serials and old_serials.isdisjoint(new_serials):
        return None
    evidence = max(
        compare_equipment(_get_equipment(newer.sources[0]), _get_equipment(source))
        for source in older.sources
    )
    if evidence >= Evidence.SERIAL:
        return "They have the same serial number."
    # Two scanners that are in use at the same time are different.
    has_stopped = max(item.last_seen for item in older.sources) <= newer.sources[0].first_seen
    if evidence >= Evidence.LIKELY and has_stopped:
        return "Their headers are similar, and the first has sent nothing since the second began."
    return None


def _get_equipment(source: ScannerSource) -> Equipment:
    return Equipment(**source.model_dump(include=set(Equipment.model_fields)))
