"""Records each change of an exam protocol as a frozen version, and undoes changes."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.errors import BaselineError, NotFoundError
from scanwarden.runtime.protocols.export import format_document
from scanwarden.runtime.protocols.rule_text import compare_rules
from scanwarden.runtime.protocols.views import ExamProtocol, describe_protocol
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.protocol import ProtocolAction, ProtocolChange, ProtocolVersion
from scanwarden.schemas.records import Record
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.protocol_members import (
    get_protocol_row,
    list_members,
    list_sharing_protocols,
)
from scanwarden.storage.protocol_summaries import get_protocol_summary
from scanwarden.storage.tables import (
    BaselineRow,
    BaselineVersionRow,
    ExamProtocolRow,
    ProtocolVersionRow,
)

REFERENCE_LABELS = {
    BaselineKind.PROTOCOL: "Parameters",
    BaselineKind.SCANNER: "Control charts",
    BaselineKind.POPULATION: "Anatomy reference",
}


class Author(NamedTuple):
    """Who makes a change, and why."""

    user: str
    comment: str = ""


class _Journal(Record):
    """What an undo restores."""

    is_approved: bool
    name: str | None
    flags: dict[str, tuple[bool, bool]]  # by baseline id: is_required, is_approved
    # The baseline id, version number, and the states before and after.
    transitions: tuple[tuple[str, int, VersionState, VersionState], ...] = ()


class _Snapshot(NamedTuple):
    view: ExamProtocol
    journal: _Journal
    states: dict[tuple[str, int], VersionState]


@contextmanager
def record_changes(
    session: Session,
    data: DataDirectory,
    baseline_ids: Collection[str],
    action: ProtocolAction,
    author: Author,
    **details: str | int | None,
) -> Iterator[None]:
    """Add a version to each exam protocol with any of `baseline_ids` that the block changes."""
    rows = list_sharing_protocols(session, baseline_ids)
    rows = [row for row in rows if get_protocol_summary(session, row.id)]
    snapshots = [_take_snapshot(session, data, row) for row in rows]
    yield
    for row, before in zip(rows, snapshots, strict=True):
        after = _take_snapshot(session, data, row)
        if not (changes := tuple(_compare_views(before.view, after.view, action))):
            continue
        transitions = tuple(
            (*key, before.states.get(key, VersionState.WITHDRAWN), state)
            for key, state in after.states.items()
            if state is not before.states.get(key) and state is not VersionState.FITTING
        )
        flags = {
            id: flags
            for id, flags in before.journal.flags.items()
            if flags != after.journal.flags.get(id)
        }
        journal = before.journal.model_copy(update={"transitions": transitions, "flags": flags})
        row.version, row.name = row.version + 1, after.view.name
        fields = {"number": row.version, "created_at": datetime.now(UTC), "changes": changes}
        record = ProtocolVersion.model_validate(
            fields | details | author._asdict() | {"action": action}
        )
        session.add(
            ProtocolVersionRow(
                protocol_id=row.id,
                number=row.version,
                is_undoable=action != "undo",
                record=record.model_dump_json(),
                journal=journal.model_dump_json(),
                document=format_document(after.view),
            )
        )


def list_history(
    session: Session, protocol_id: str, limit: int, offset: int
) -> list[ProtocolVersion]:
    """Return the versions of `protocol_id`, newest first."""
    query = select(ProtocolVersionRow.record).filter_by(protocol_id=protocol_id)
    query = query.order_by(ProtocolVersionRow.number.desc()).limit(limit).offset(offset)
    return list(map(ProtocolVersion.model_validate_json, session.scalars(query)))


def get_version_document(session: Session, protocol_id: str, number: int) -> str:
    """Return the frozen TOML of version `number`, or raise `NotFoundError`."""
    if (row := session.get(ProtocolVersionRow, (protocol_id, number))) is None:
        raise NotFoundError(f"This protocol has no version {number}.")
    return row.document


def find_undoable_version(session: Session, protocol_id: str) -> ProtocolVersionRow | None:
    """Return the latest change of `protocol_id` that is neither an undo nor undone."""
    query = select(ProtocolVersionRow).filter_by(protocol_id=protocol_id, is_undoable=True)
    return session.scalar(query.order_by(ProtocolVersionRow.number.desc()).limit(1))


def undo_version(
    session: Session, data: DataDirectory, protocol_id: str, number: int, author: Author
) -> None:
    """Restore the state before version `number`, which must be the latest that can be undone."""
    row = get_protocol_row(session, protocol_id)
    version = find_undoable_version(session, row.id)
    if version is None or version.number != number:
        raise BaselineError(
            f"Version {number} is not the latest change that can be undone. Reload."
        )
    journal, members = _Journal.model_validate_json(version.journal), list_members(session, row.id)
    ids = [baseline.id for _, baseline in members]
    with record_changes(session, data, ids, "undo", author, undoes=number):
        _restore_states(session, journal)
        row.is_approved, row.name = journal.is_approved, journal.name or row.name
        for member, baseline in members:
            if flags := journal.flags.get(baseline.id):
                member.is_required, member.is_approved = flags
        version.is_undoable = False
        # A series that several exam protocols share has recorded this change in each.
        for other in list_sharing_protocols(session, ids):
            if other is not row and (shared := find_undoable_version(session, other.id)):
                transitions = set(_Journal.model_validate_json(shared.journal).transitions)
                shared.is_undoable = not (transitions and transitions <= set(journal.transitions))


def _restore_states(session: Session, journal: _Journal) -> None:
    """Skip a baseline that has changed since, such as charts that were approved again."""
    rows = {
        (id, number): session.get(BaselineVersionRow, (id, number))
        for id, number, *_ in journal.transitions
    }
    changed_ids = {
        id
        for id, number, _, after in journal.transitions
        if (row := rows[id, number]) is None or row.state is not after
    }
    for id, number, before, _ in journal.transitions:
        if id not in changed_ids and (row := rows[id, number]):
            row.state = before
            row.approved_at = None if before is VersionState.PROPOSED else row.approved_at


def _take_snapshot(session: Session, data: DataDirectory, row: ExamProtocolRow) -> _Snapshot:
    members, version = list_members(session, row.id), BaselineVersionRow
    flags = {baseline.id: (member.is_required, member.is_approved) for member, baseline in members}
    query = select(version.baseline_id, version.number, version.state)
    states = session.execute(query.where(version.baseline_id.in_(flags)))
    return _Snapshot(
        describe_protocol(session, data, row.id),
        _Journal(is_approved=row.is_approved, name=row.name, flags=flags),
        {(id, number): state for id, number, state in states},
    )


def _compare_views(
    before: ExamProtocol, after: ExamProtocol, action: ProtocolAction
) -> Iterator[ProtocolChange]:
    def compare_values(
        series: str | None, subject: str, old: str, new: str
    ) -> Iterator[ProtocolChange]:
        if old != new:
            yield ProtocolChange(series=series, subject=subject, before=old, after=new)

    states = (("not approved", "approved")[view.is_approved] for view in (before, after))
    yield from compare_values(None, "State", *states)
    yield from compare_values(None, "Name", before.name, after.name)
    for old, new in zip(before.series, after.series, strict=True):
        yield from compare_values(new.name, "State", old.state, new.state)
        if old.protocol and new.protocol:
            yield from compare_rules(new.name, old.protocol.parameters, new.protocol.parameters)
        presences = [("optional", "required")[item.is_required] for item in (old, new)]
        if old.state == new.state and old.is_confirmed != new.is_confirmed:
            presences[old.is_confirmed] += ", unconfirmed"
        yield from compare_values(new.name, "Presence", *presences)
    if action == "baseline" or not (before.is_approved or after.is_approved):
        return
    for proposal in dict.fromkeys([*before.proposals, *after.proposals]):
        states = (("approved", "proposed")[proposal in view.proposals] for view in (before, after))
        if proposal.kind is not BaselineKind.PROTOCOL:
            yield from compare_values(proposal.name, REFERENCE_LABELS[proposal.kind], *states)


@contextmanager
def record_baseline_change(
    session: Session, data: DataDirectory, baseline: BaselineRow, user: str
) -> Iterator[None]:
    """Record in its exam protocols what the block does to `baseline` through the baseline API."""
    ids = [baseline.id] if baseline.kind is BaselineKind.PROTOCOL else []
    with record_changes(session, data, ids, "baseline", Author(user)):
        yield
