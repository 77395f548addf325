"""Accepts the parameters of one scan into the protocol of its series."""

from collections.abc import Collection

from pydantic import Field
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import Rule
from scanwarden.checks.definitions import DEVIATION
from scanwarden.errors import BaselineError
from scanwarden.runtime.baselines.series_rules import (
    add_rules_version,
    find_version_in_use,
    load_version,
)
from scanwarden.runtime.protocols.assignment import assign_exam
from scanwarden.runtime.protocols.history import Author, record_changes
from scanwarden.runtime.protocols.rule_text import compare_rules
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation, VersionState
from scanwarden.schemas.protocol import ProtocolChange, ProtocolSummary
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.storage import baselines, reports
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.protocol_members import list_sharing_protocols, list_study_scans
from scanwarden.storage.protocol_summaries import get_protocol_summary
from scanwarden.training.protocol_changes import fit_rules_to_exam


class AcceptanceOption(Record):
    """The rules of a series after one way of accepting a scan."""

    rules: dict[str, Rule]
    changes: tuple[ProtocolChange, ...]


class ScanPlan(Record):
    """What accepting a scan would do to the rules of its series."""

    report_id: str
    study_key: str
    series_id: str
    series_name: str
    is_approved: bool = Field(description="False if the rules are a proposal, which they stay.")
    protocols: tuple[ProtocolSummary, ...] = Field(description="Those that have the series.")
    replace: AcceptanceOption = Field(description="The scan's values replace the old ones.")
    add: AcceptanceOption = Field(description="The scan's values are allowed as well.")
    remaining_keys: tuple[str, ...] = Field(description="Deviations that only an edit can accept.")
    revision: str


def plan_acceptance(
    session: Session, data: DataDirectory, report_id: str, keys: Collection[str] = ()
) -> ScanPlan:
    """Return what accepting the parameters `keys` (default: all) of `report_id` would do."""
    report = reports.get_report(session, report_id)
    study_key = reports.get_study_key(session, report_id) or ""
    scans = list_study_scans(session, study_key)
    own = [
        b for b, scan in scans if scan.report_id == report_id and b.kind is BaselineKind.PROTOCOL
    ]
    baseline = max(own, key=lambda row: row.exam, default=None)
    if not (baseline and (pair := find_version_in_use(session, baseline))):
        raise BaselineError(
            "This scan has no learned protocol to change. It may be superseded, older than the "
            "scans that are kept, or checked by a protocol file. Choose a recent scan."
        )
    # Each echo of a series has its own report, and the rules must allow all of them.
    readings = {scan.report_id: scan.reading or "" for row, scan in scans if row is baseline}
    exam = [
        BaselineObservation.model_validate_json(readings[other.id]).parameters
        for other in reports.get_reports(session, readings)
        if other.source.series_uids == report.source.series_uids
    ]
    name, current = report.source.description or "", load_version(data, pair).parameters
    if unknown := [key for key in keys if key not in current]:
        raise BaselineError(f"The protocol of this series has no rule for {unknown[0]}.")
    selected = {key: rule for key, rule in current.items() if key in keys or not keys}

    def plan_option(*, keeps_old_values: bool) -> AcceptanceOption:
        fitted = selected and fit_rules_to_exam(selected, exam, keeps_old_values=keeps_old_values)
        rules = current | fitted
        return AcceptanceOption(rules=rules, changes=tuple(compare_rules(name, current, rules)))

    deviating = (f.parameter for f in report.findings if f.code == DEVIATION.code and f.parameter)
    rows = list_sharing_protocols(session, [baseline.id])
    return ScanPlan(
        report_id=report_id,
        study_key=study_key,
        series_id=baseline.id,
        series_name=name,
        is_approved=pair[1].state is VersionState.ACTIVE,
        protocols=tuple(filter(None, (get_protocol_summary(session, row.id) for row in rows))),
        replace=plan_option(keeps_old_values=False),
        add=plan_option(keeps_old_values=True),
        remaining_keys=tuple(key for key in deviating if not all(key in stack for stack in exam)),
        revision=compute_digest(pair[0].id, pair[1].number, pair[1].state),
    )


def accept_scan(
    session: Session, data: DataDirectory, plan: ScanPlan, option: AcceptanceOption, author: Author
) -> None:
    """Give the series of `plan` the rules of `option`, unless it has them already."""
    if not option.changes:
        return
    if not plan.protocols:  # the first exam since an upgrade has not finished yet
        assign_exam(session, plan.study_key)
    baseline, report_ids = baselines.get_baseline(session, plan.series_id), [plan.report_id]
    with record_changes(session, data, [baseline.id], "accept", author, report_id=plan.report_id):
        add_rules_version(
            session,
            data,
            baseline,
            option.rules,
            is_approved=plan.is_approved,
            report_ids=report_ids,
        )
