"""A reviewer's actions on an exam protocol. Each takes effect from the next scan."""

from collections.abc import Iterable, Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import Rule
from scanwarden.errors import BaselineError
from scanwarden.ml.population import MIN_SUBJECTS
from scanwarden.runtime.baselines.fitter import fit_protocol_version
from scanwarden.runtime.baselines.operations import approve_version
from scanwarden.runtime.baselines.series_rules import (
    add_rules_version,
    find_version_in_use,
    load_version,
)
from scanwarden.runtime.protocols.history import Author, record_changes
from scanwarden.runtime.protocols.views import ExamProtocol, Proposal
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.storage import baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.protocol_members import get_protocol_row, list_members
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow, ExamProtocolRow

MIN_REFIT_EXAMS = 5


def check_revision(expected: str | None, actual: str) -> None:
    """Raise `BaselineError` if the caller has seen another revision than `actual`."""
    if expected is not None and expected != actual:
        raise BaselineError(
            "The protocol has changed since you loaded it, so nothing was saved. Reload it, "
            "check its history, and try again."
        )


def approve_protocol(
    session: Session, data: DataDirectory, view: ExamProtocol, name: str | None, author: Author
) -> None:
    """Approve the series of `view`, and its proposed control charts and references."""
    if not view.can_approve:
        raise BaselineError("This protocol has nothing to approve.")
    if stale := [item.name for item in view.proposals if _has_rejected_scan(session, item)]:
        raise BaselineError(
            f"The proposal for {stale[0]} has a scan that was since rejected. Learn it again first."
        )
    row, members = get_protocol_row(session, view.id), list_members(session, view.id)
    series_by_id = {item.id: item for item in view.series}
    with record_changes(session, data, series_by_id, "approve", author):
        approve_proposals(session, data, view.proposals, author)
        for member, baseline in members:
            if (series := series_by_id.get(baseline.id)) and series.protocol:
                member.is_approved = True
                if (pair := find_version_in_use(session, baseline)) and pair[0] is not baseline:
                    rules = series.protocol.parameters
                    add_rules_version(session, data, baseline, rules, is_approved=True)
        mark_approved(session, row, name or view.name)


def approve_proposals(
    session: Session, data: DataDirectory, proposals: Iterable[Proposal], author: Author
) -> None:
    """Activate each of `proposals` that has no rejected scan."""
    for proposal in proposals:
        if not _has_rejected_scan(session, proposal):
            baseline = baselines.get_baseline(session, proposal.baseline_id)
            approve_version(session, data, baseline, proposal.version, author.user)


def mark_approved(session: Session, row: ExamProtocolRow, name: str) -> None:
    """Approve `row` under `name`, which gets a number if another on its scanner has it."""
    taken, unique_name, number = _list_other_names(session, row), name, 1
    while unique_name.casefold() in taken:
        unique_name = f"{name} {(number := number + 1)}"
    row.is_approved, row.name = True, unique_name


def rename_protocol(
    session: Session, data: DataDirectory, view: ExamProtocol, name: str, author: Author
) -> None:
    """Give the protocol of `view` a `name` that no other on its scanner has."""
    row = get_protocol_row(session, view.id)
    if name.casefold() in _list_other_names(session, row):
        raise BaselineError("Another protocol of this scanner has this name.")
    with record_changes(session, data, [item.id for item in view.series], "edit", author):
        row.name = name


def edit_series(
    session: Session,
    data: DataDirectory,
    view: ExamProtocol,
    series_id: str,
    edits: Mapping[str, Rule | None],
    is_required: bool | None,
    author: Author,
) -> None:
    """Replace the rules in `edits`, where None removes one. A proposal stays a proposal."""
    series = view.get_series(series_id)
    member, baseline = next(m for m in list_members(session, view.id) if m[1].id == series_id)
    current = series.protocol.parameters if series.protocol else {}
    rules = {key: rule for key, rule in {**current, **edits}.items() if rule}
    with record_changes(session, data, [series_id], "edit", author):
        if rules != current:
            is_approved = series.state == "approved"
            add_rules_version(session, data, baseline, rules, is_approved=is_approved)
        if is_required not in (None, member.is_required):
            member.is_required, member.is_approved = bool(is_required), True


def refit_protocol(session: Session, data: DataDirectory, view: ExamProtocol) -> None:
    """Propose the rules that the stored exams give, wherever they differ from those in use."""
    stale = [item for item in view.proposals if _has_rejected_scan(session, item)]
    for proposal in stale:
        key = (proposal.baseline_id, proposal.version)
        session.get_one(BaselineVersionRow, key).state = VersionState.WITHDRAWN
        if proposal.kind is not BaselineKind.PROTOCOL:
            _queue_fit(session, proposal.baseline_id, MIN_SUBJECTS)
    results = [
        _refit_series(session, data, baselines.get_baseline(session, s.id)) for s in view.series
    ]
    if not (stale or any(results)):
        raise BaselineError(
            "The stored exams give the rules that it has already."
            if False in results
            else f"Learning needs {MIN_REFIT_EXAMS} finished exams with usable scans."
        )


def _refit_series(session: Session, data: DataDirectory, baseline: BaselineRow) -> bool | None:
    """Return whether new rules are proposed, or None if there are too few exams."""
    latest = baselines.find_latest_version(
        session, baseline.id, VersionState.ACTIVE, VersionState.PROPOSED
    )
    if (version := _queue_fit(session, baseline.id, MIN_REFIT_EXAMS)) is None:
        return None
    fit_protocol_version(session, data, version)
    if version.failure:
        raise BaselineError(f"Learning {baseline.protocol} failed: {version.failure}")
    if latest and load_version(data, (baseline, latest)) == load_version(data, (baseline, version)):
        session.delete(version)
        return False
    return True


def _queue_fit(session: Session, baseline_id: str, min_exams: int) -> BaselineVersionRow | None:
    scans = baselines.list_final_scans(session, baseline_id)
    if baselines.count_usable_studies(scans) < min_exams:
        return None
    if not baselines.find_latest_version(session, baseline_id, VersionState.FITTING):
        baselines.add_version(session, baseline_id, scans)
    return baselines.find_latest_version(session, baseline_id, VersionState.FITTING)


def _has_rejected_scan(session: Session, proposal: Proposal) -> bool:
    version = session.get_one(BaselineVersionRow, (proposal.baseline_id, proposal.version))
    return baselines.has_rejected_scan(session, version)


def _list_other_names(session: Session, row: ExamProtocolRow) -> set[str]:
    query = select(ExamProtocolRow.name).filter_by(scanner=row.scanner, is_approved=True)
    names = session.scalars(query.where(ExamProtocolRow.id != row.id))
    return {name.casefold() for name in names if name}
