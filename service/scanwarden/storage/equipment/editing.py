"""A user's changes to scanner records. Each is validated against the settings, and logged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import update
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError, StateError
from scanwarden.schemas.scanners import (
    AssignmentRequest,
    ScannerAction,
    SourceSelection,
    SplitRequest,
)
from scanwarden.settings.analysis import ScannerAlias
from scanwarden.storage.equipment import merging, records
from scanwarden.storage.equipment.aliases import find_configured_id
from scanwarden.storage.equipment.moving import move_sources
from scanwarden.storage.scanners import get_scanner_name
from scanwarden.storage.tables import ScannerRedirectRow, ScannerRow, ScannerSourceRow


@dataclass(frozen=True)
class ScannerEditor:
    """Changes records as `user`. Each method returns the id of the resulting scanner."""

    session: Session
    baselines_directory: Path
    aliases: Sequence[ScannerAlias]
    user: str
    regrouped_ids: set[str] = field(default_factory=set)  # they have gained or lost reports

    def set_name(self, scanner: str, name: str) -> str:
        """Name `scanner`. An empty `name` restores its default."""
        record = records.get_record(self.session, scanner)
        records.set_name(self.session, record, name, self.user)
        return record.id

    def merge_scanners(self, scanner: str, other_id: str) -> str:
        """Merge `other_id` into `scanner`, or the reverse if only `other_id` is configured."""
        configured_ids = {alias.id for alias in self.aliases}
        pair = (records.get_record(self.session, id) for id in (scanner, other_id))
        record, other = sorted(pair, key=lambda row: row.id not in configured_ids)
        if other is not record:  # else the request is a repetition
            if other.id in configured_ids:
                raise StateError(
                    "Both scanners have an id in [[scanners]]. Give their entries the same id, "
                    "and restart the service."
                )
            merging.merge_records(self.session, self.baselines_directory, record, other, self.user)
            self.regrouped_ids.add(record.id)
        return record.id

    def distinguish_scanners(self, scanner: str, other_id: str) -> str:
        """Record that the two are different scanners, so that no merge is suggested."""
        record, other = (records.get_record(self.session, id) for id in (scanner, other_id))
        if other is record:
            raise StateError("These ids name one record. Split it instead.")
        if frozenset((record.id, other.id)) not in records.list_distinct_pairs(self.session):
            self._log_pair(record, other, ScannerAction.DISTINGUISH, "{1} and {0} are different.")
        return record.id

    def split_scanner(self, scanner: str, request: SplitRequest) -> str:
        """Move sources of `scanner` to a new record. If its last merge brought them, undo that."""
        session, record = self.session, records.get_record(self.session, scanner)
        merge = merging.find_last_merge(session, record.id)
        merged = merging.list_merged_sources(session, merge) if merge else []
        if request.merge is not None and not (merge and merge.id == request.merge):
            raise StateError("Only the latest merge of a scanner can be undone, and only once.")
        sources = self._get_sources(record.id, request.sources) if request.sources else merged
        self._check_unconfigured(sources)
        if merge and set(sources) == set(merged):
            new = merging.undo_merge(session, record, merge, sources)
            text = "Undid the merge of {1} into {0}."
        else:
            new, text = self._move_to_new_record(record, sources), "Split {1} from {0}."
        self.regrouped_ids.update((record.id, new.id))
        if request.name:
            records.set_name(session, new, request.name, self.user)
        self._log_pair(record, new, ScannerAction.SPLIT, text)
        return new.id

    def assign_sources(self, request: AssignmentRequest) -> str:
        """Give unidentified sources, with their past and future scans, to a scanner."""
        sources = self._get_sources(None, request.sources, request.sender)
        if request.scanner:
            record = records.get_record(self.session, request.scanner)
        else:
            record = records.add_record(self.session, sources[-1])
            records.set_name(self.session, record, request.name, self.user)
        move_sources(self.session, sources, record.id)
        self._log_sources(record, sources, ScannerAction.ASSIGN, "Assigned")
        return record.id

    def unassign_sources(self, scanner: str, selection: SourceSelection) -> str:
        """Reverse the assignment of anonymous sources to `scanner`."""
        record = records.get_record(self.session, scanner)
        sources = self._get_sources(record.id, selection.sources, selection.sender)
        if not all(map(records.is_anonymous, sources)):
            raise StateError("These headers identify a scanner. Split them off instead.")
        self._check_unconfigured(sources)
        move_sources(self.session, sources, None)
        self.regrouped_ids.add(record.id)
        self._log_sources(record, sources, ScannerAction.UNASSIGN, "Unassigned")
        return record.id

    def _move_to_new_record(
        self, record: ScannerRow, sources: Sequence[ScannerSourceRow]
    ) -> ScannerRow:
        session = self.session
        if not (remaining := set(records.list_sources(session, record.id)) - set(sources)):
            raise StateError("A split must leave the scanner at least one of its sources.")
        new = records.add_record(session, sources[-1])
        new.muted_until = record.muted_until
        move_sources(session, sources, new.id)
        moved_ids = records.list_derived_ids(sources) - records.list_derived_ids(remaining)
        redirects = update(ScannerRedirectRow).where(ScannerRedirectRow.id.in_(moved_ids))
        session.execute(redirects.values(scanner=new.id))
        for row in (record, new):
            records.update_default_name(session, row)
        return new

    def _get_sources(
        self, scanner: str | None, keys: Sequence[str], sender: str | None = None
    ) -> list[ScannerSourceRow]:
        sources = [
            source
            for source in records.list_sources(self.session, scanner)
            if source.key in keys
            or (sender and source.sender == sender and records.is_anonymous(source))
        ]
        if not sources or len(sources) < len(set(keys)):
            owner = "this scanner's" if scanner else "the unassigned"
            raise NotFoundError(f"That is not among {owner} sources. Reload their list.")
        return sources

    def _check_unconfigured(self, sources: Sequence[ScannerSourceRow]) -> None:
        for source in sources:
            if scanner := find_configured_id(source, self.aliases):
                raise StateError(
                    f"The setting [[scanners]] gives {records.describe_source(source)} the id "
                    f"{scanner}. Change that entry, and restart the service."
                )

    def _log_pair(
        self, record: ScannerRow, other: ScannerRow, action: ScannerAction, template: str
    ) -> None:
        text = template.format(*(get_scanner_name(self.session, row.id) for row in (record, other)))
        for first, second in ((record, other), (other, record)):
            records.log_change(self.session, first.id, action, text, self.user, second.id)

    def _log_sources(
        self,
        record: ScannerRow,
        sources: Sequence[ScannerSourceRow],
        action: ScannerAction,
        verb: str,
    ) -> None:
        text = f"{verb} the anonymised scans of {'; '.join(map(records.describe_source, sources))}."
        records.log_change(self.session, record.id, action, text, self.user)
