"""Approves an exam protocol from one known-good exam."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import Field
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.exam_protocols import get_series_name
from scanwarden.errors import BaselineError, NotFoundError
from scanwarden.runtime.baselines.series_rules import (
    BaselineVersion,
    add_rules_version,
    load_usable_versions,
    load_version,
    select_version_in_use,
)
from scanwarden.runtime.protocols.assignment import (
    assign_exam,
    find_matching_protocol,
    suggest_name,
)
from scanwarden.runtime.protocols.history import Author, record_changes
from scanwarden.runtime.protocols.operations import approve_proposals, mark_approved
from scanwarden.runtime.protocols.rule_text import compare_rules
from scanwarden.runtime.protocols.views import describe_protocol
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation, VersionState
from scanwarden.schemas.protocol import ProtocolChange, ProtocolSummary
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.storage import baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.protocol_members import is_series_baseline, list_members, list_study_scans
from scanwarden.storage.protocol_summaries import get_protocol_summary
from scanwarden.storage.tables import BaselineRow, BaselineScanRow, StudyRow
from scanwarden.training.protocol_baselines import create_empty_protocol
from scanwarden.training.protocol_changes import fit_rules_to_exam


class PlannedSeries(Record):
    """The rules that one series of a known-good exam would get."""

    id: str
    name: str
    protocol: AcquisitionProtocol
    report_ids: tuple[str, ...]
    is_current: bool = Field(description="Whether these rules are approved already.")


class ExamPlan(Record):
    """What approving the protocol of one exam would do."""

    scanner: str
    name: str
    is_finished: bool = Field(description="False while more series may arrive.")
    series: tuple[PlannedSeries, ...]
    left_out: dict[str, str] = Field(description="The reason, by series name.")
    changes: tuple[ProtocolChange, ...] = Field(description="To approved rules.")
    matching: ProtocolSummary | None = Field(description="The protocol that the exam matches.")
    absent_series: tuple[str, ...] = Field(description="Required by `matching`, and not usable.")
    is_current: bool = Field(description="Whether an approval would change nothing.")
    revision: str


def plan_exam_approval(session: Session, data: DataDirectory, study_key: str) -> ExamPlan:
    """Return what `approve_exam` would do. Raises `BaselineError` if the exam has no series."""
    if (study := session.get(StudyRow, study_key)) is None:
        raise NotFoundError("There is no exam with this id.")
    scans = [pair for pair in list_study_scans(session, study_key) if is_series_baseline(pair[0])]
    usable, left_out = defaultdict(list), {}
    for baseline, scan in scans:
        if scan.unusable:
            left_out[baseline] = scan.unusable
        else:
            usable[baseline].append(scan)
    if not usable:
        raise BaselineError(
            "This exam has no series to learn from. That needs a recent, complete, named series "
            "from an identified scanner, which no protocol file checks. Localizers and derived "
            "series do not count."
        )
    versions = load_usable_versions(session, usable)
    planned = [
        _plan_series(data, row, own, select_version_in_use(versions[row.protocol], row.exam))
        for row, own in usable.items()
    ]
    series = tuple(item for item, _ in planned)
    row = find_matching_protocol(session, scans)
    matching = row and get_protocol_summary(session, row.id)
    members = list_members(session, matching.id) if matching else ()
    required = {b: m for m, b in members if is_series_baseline(b) and m.is_required}
    absent = tuple(baseline.protocol for baseline in required if baseline not in usable)
    is_confirmed = all(b in required and required[b].is_approved for b in usable)
    is_approved = bool(matching and matching.is_approved and not absent) and is_confirmed
    return ExamPlan(
        scanner=scans[0][0].scanner,
        name=matching.name if matching and not absent else suggest_name(scans),
        is_finished=not study.is_open,
        series=series,
        left_out={b.protocol: reason for b, reason in left_out.items() if b not in usable},
        changes=tuple(change for _, changes in planned for change in changes),
        matching=matching,
        absent_series=absent,
        is_current=is_approved and all(item.is_current for item in series),
        revision=compute_digest(series, matching and matching.version),
    )


def approve_exam(
    session: Session,
    data: DataDirectory,
    study_key: str,
    plan: ExamPlan,
    name: str | None,
    is_separate: bool | None,
    author: Author,
) -> str:
    """Approve `plan`, requiring its series, and return the id of its exam protocol.

    By default, an exam that lacks a series of the matching protocol is a separate kind of exam.
    """
    if is_separate is None:
        is_separate = bool(plan.absent_series)
    row = assign_exam(session, study_key, is_separate=is_separate and not plan.is_current)
    assert row
    view, planned_ids = describe_protocol(session, data, row.id), {item.id for item in plan.series}
    ids = [item.id for item in view.series]
    with record_changes(
        session, data, ids, "approve", author, report_id=plan.series[0].report_ids[0]
    ):
        for item in (item for item in plan.series if not item.is_current):
            baseline, rules = baselines.get_baseline(session, item.id), item.protocol.parameters
            add_rules_version(
                session, data, baseline, rules, is_approved=True, report_ids=item.report_ids
            )
        references = (item for item in view.proposals if item.kind is not BaselineKind.PROTOCOL)
        approve_proposals(session, data, references, author)
        for member, baseline in list_members(session, row.id):
            if baseline.id in planned_ids or (member.is_required and is_series_baseline(baseline)):
                member.is_required, member.is_approved = baseline.id in planned_ids, True
        mark_approved(session, row, name or view.name)
    return row.id


def _plan_series(
    data: DataDirectory,
    baseline: BaselineRow,
    scans: Sequence[BaselineScanRow],
    pair: BaselineVersion | None,
) -> tuple[PlannedSeries, list[ProtocolChange]]:
    """Rules that allow the exam are kept, since they may hold ranges that one exam cannot give."""
    exam = [BaselineObservation.model_validate_json(s.reading or "").parameters for s in scans]
    current = load_version(data, pair).parameters if pair else {}
    is_own = bool(pair and pair[0] is baseline)
    is_approved = bool(pair and pair[1].state is VersionState.ACTIVE)
    rules = fit_rules_to_exam(current if is_own else {}, exam)
    protocol = create_empty_protocol(exam).model_copy(update={"parameters": rules})
    planned = PlannedSeries(
        id=baseline.id,
        name=get_series_name(protocol),
        protocol=protocol,
        report_ids=tuple(scan.report_id for scan in scans),
        is_current=is_own and is_approved and rules == current,
    )
    return planned, list(compare_rules(planned.name, current, rules)) if is_approved else []
