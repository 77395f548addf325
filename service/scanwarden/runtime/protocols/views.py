"""Describes an exam protocol from the current versions of its baselines."""

from typing import Literal

from pydantic import Field
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.checks.exam_protocols import get_series_name
from scanwarden.errors import NotFoundError
from scanwarden.runtime.baselines.series_rules import (
    BaselineVersion,
    load_usable_versions,
    load_version,
    select_version_in_use,
)
from scanwarden.runtime.protocols.rule_text import compare_rules
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.protocol import ProtocolChange, ProtocolSummary
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.protocol_members import list_members
from scanwarden.storage.protocol_summaries import get_protocol_summary
from scanwarden.storage.tables import ProtocolMemberRow


class ExamSeries(Record):
    """One series of an exam protocol."""

    id: str = Field(description="That of its protocol baseline.")
    name: str
    state: Literal["learning", "proposed", "approved"]
    is_required: bool
    is_confirmed: bool = Field(description="Whether a person has approved `is_required`.")
    protocol: AcquisitionProtocol | None = Field(description="The rules that check its scans.")
    proposed_changes: tuple[ProtocolChange, ...] = Field(description="To its approved rules.")
    revision: str = Field(description="Pass it with an edit, to detect a conflict.")


class Proposal(Record):
    """A baseline version that approving the exam protocol activates."""

    baseline_id: str
    version: int
    kind: BaselineKind
    name: str


class ExamProtocol(ProtocolSummary):
    """An exam protocol with its series."""

    series: tuple[ExamSeries, ...]
    proposals: tuple[Proposal, ...]
    revision: str = Field(description="Pass it with an approval, to detect a conflict.")

    @property
    def can_approve(self) -> bool:
        """Whether an approval would change anything."""
        learned = (item for item in self.series if item.protocol)
        return bool(self.proposals) or any(
            not (self.is_approved and item.is_confirmed and item.state == "approved")
            for item in learned
        )

    def get_series(self, series_id: str) -> ExamSeries:
        """Return the series with `series_id`, or raise `NotFoundError`."""
        for series in self.series:
            if series.id == series_id:
                return series
        raise NotFoundError("This protocol has no series with this id.")


def describe_protocol(session: Session, data: DataDirectory, protocol_id: str) -> ExamProtocol:
    """Return the exam protocol `protocol_id`, or raise `NotFoundError`."""
    if (summary := get_protocol_summary(session, protocol_id)) is None:
        raise NotFoundError("There is no protocol with this id.")
    members = list_members(session, protocol_id)
    versions = load_usable_versions(session, [baseline for _, baseline in members])
    series, proposals = [], []
    for member, baseline in members:
        pairs = versions[member.name]
        own = [pair for pair in pairs if pair[0] is baseline]
        pending = own[-1] if own and own[-1][1].state is VersionState.PROPOSED else None
        if pending:
            proposals.append(
                Proposal(
                    baseline_id=baseline.id,
                    version=pending[1].number,
                    kind=member.kind,
                    name=member.name,
                )
            )
        if member.kind is BaselineKind.PROTOCOL:
            in_use = select_version_in_use(pairs, member.exam)
            series.append(_describe_series(data, member, baseline.id, in_use, pending))
    learned = [(item.revision, item.is_required) for item in series if item.protocol]
    return ExamProtocol(
        **dict(summary),
        series=tuple(series),
        proposals=tuple(proposals),
        revision=compute_digest(summary.version, learned, proposals),
    )


def _describe_series(
    data: DataDirectory,
    member: ProtocolMemberRow,
    baseline_id: str,
    in_use: BaselineVersion | None,
    pending: BaselineVersion | None,
) -> ExamSeries:
    protocol = load_version(data, in_use) if in_use else None
    name = get_series_name(protocol) if protocol and in_use and in_use[0].exam else member.name
    is_approved = bool(in_use and in_use[1].state is VersionState.ACTIVE)
    changes: tuple[ProtocolChange, ...] = ()
    if protocol and pending and is_approved:
        changes = tuple(
            compare_rules(name, protocol.parameters, load_version(data, pending).parameters)
        )
    version = in_use and (in_use[0].id, in_use[1].number, is_approved)
    return ExamSeries(
        id=baseline_id,
        name=name,
        state="approved" if is_approved else "proposed" if protocol else "learning",
        is_required=member.is_required,
        is_confirmed=member.is_approved,
        protocol=protocol,
        proposed_changes=changes,
        revision=compute_digest(baseline_id, version, member.is_approved and member.is_required),
    )
