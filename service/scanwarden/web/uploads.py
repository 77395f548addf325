"""Receives the parts of one STOW-RS request or upload into the spool."""

from pathlib import Path
from typing import NamedTuple

from fastapi import HTTPException

from scanwarden.analysis.formatting import capitalize_first
from scanwarden.errors import InputError
from scanwarden.imaging.files import parse_sop_uids, read_identifiers
from scanwarden.imaging.header import Header
from scanwarden.inputs.archives import CHUNK_BYTES, has_archive_signature
from scanwarden.inputs.classification import PREFIX_BYTES, is_dicom_content, is_dicomdir
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.unread_formats import find_unread_format
from scanwarden.inputs.walking import FileWalker
from scanwarden.inputs.workspace import Workspace
from scanwarden.network.transfer import RefusalReason, Transfer, commit_transfers
from scanwarden.runtime.service import Service

MAX_PARTS = 100_000
TEMPORARY_REFUSALS = (RefusalReason.DISK_FULL, RefusalReason.QUEUE_FULL, RefusalReason.WRITE_FAILED)
_VOLUME_CAUSE = "it is a volume file, which only `scanwarden screen` reads"


class Outcome(NamedTuple):
    """What became of one part, or of one member of a part that is an archive."""

    part_number: int
    refusal: RefusalReason | None
    uids: tuple[str | None, str | None] = (None, None)  # the SOP class and instance
    explanation: str = ""  # more specific than `refusal`


class Upload:
    """Receives parts, each a DICOM file or an archive.

    All objects enter the inbox together once the request is complete, so that an interrupted
    request cannot cause a verdict on a partial series.
    """

    def __init__(self, service: Service, is_bulk: bool) -> None:
        self._service, self._is_bulk = service, is_bulk
        self._spool = service.data.spool
        self._transfers: list[Transfer] = []
        self._prefix, self.part_count = b"", 0
        self.outcomes: list[Outcome] = []
        self.housekeeping_count = 0
        self.is_complete = False

    def begin_part(self) -> None:
        """Start a part. Raises `HTTPException` past `MAX_PARTS`."""
        if self.part_count >= MAX_PARTS:
            raise HTTPException(413, f"A request may have {MAX_PARTS:,} parts.")
        self._prefix, self.part_count = b"", self.part_count + 1
        self._start_transfer()

    def write_chunk(self, data: bytes, start: int, end: int) -> None:
        """Append `data[start:end]` to the current part."""
        self._prefix += data[start:end][: PREFIX_BYTES - len(self._prefix)]
        self._transfers[-1].write(data[start:end])

    def end_part(self) -> None:
        """Seal the current part, replace it by its members, or refuse it."""
        transfer = self._transfers[-1]
        if is_dicomdir(self._prefix):
            transfer.refuse(RefusalReason.NOT_DICOM)
            self.housekeeping_count += 1
        elif is_dicom_content(self._prefix):
            self._seal_object(transfer, self._prefix)
        elif not has_archive_signature(self._prefix):
            transfer.refuse(RefusalReason.NOT_DICOM)
            refusal, unread = transfer.seal(), find_unread_format("", self._prefix)
            explanation = capitalize_first(unread.cause) if unread else ""
            self.outcomes.append(Outcome(self.part_count, refusal, explanation=explanation))
        elif (refusal := transfer.seal()) or not transfer.upload:
            self.outcomes.append(Outcome(self.part_count, refusal))
        else:
            self._receive_archive(transfer.upload.path)
            transfer.refuse(RefusalReason.NOT_DICOM)

    def commit_objects(self) -> None:
        """Move the objects to the inbox. A temporary refusal of one applies to all."""
        refusal = next((o.refusal for o in self.outcomes if o.refusal in TEMPORARY_REFUSALS), None)
        refusal = refusal or commit_transfers(self._spool, self._transfers, is_bulk=self._is_bulk)
        self._transfers = self._transfers if refusal else []
        self.outcomes = [item._replace(refusal=item.refusal or refusal) for item in self.outcomes]
        for outcome in self.outcomes:
            self._service.metrics.count_received_object(outcome.refusal)

    def discard_objects(self) -> None:
        """Delete the objects that were not committed."""
        for transfer in self._transfers:
            transfer.refuse(RefusalReason.INTERRUPTED)

    def _start_transfer(self) -> Transfer:
        max_bytes = self._service.settings.dicom.max_object_mb << 20
        self._transfers.append(Transfer(self._spool, None, max_bytes, is_bulk=self._is_bulk))
        return self._transfers[-1]

    def _seal_object(self, transfer: Transfer, prefix: bytes) -> None:
        refusal, uids = transfer.seal(), parse_sop_uids(prefix)
        if uids is None and transfer.upload:  # it has no meta header
            header = Header(read_identifiers(transfer.upload.path))
            uids = header.get_text("SOPClassUID"), header.get_text("SOPInstanceUID")
        self.outcomes.append(Outcome(self.part_count, refusal, uids or (None, None)))

    def _receive_archive(self, path: Path) -> None:
        outcome_count = len(self.outcomes)
        # The service empties the directory of `path` when it starts.
        with Workspace(path.parent) as workspace:
            try:
                for entry in FileWalker(workspace).walk_path(path):
                    name = workspace.get_display_path(entry.path).removeprefix(str(path))
                    self._receive_member(entry, name.removeprefix("/"))
            except InputError, OSError:
                self.outcomes.append(Outcome(self.part_count, RefusalReason.WRITE_FAILED))
        if len(self.outcomes) == outcome_count:
            self._list_unread("it holds no DICOM file")

    def _receive_member(self, entry: FileEntry, name: str) -> None:
        if entry.kind is FileKind.HOUSEKEEPING:
            self.housekeeping_count += 1
        elif entry.kind is not FileKind.DICOM:
            self._list_unread(entry.cause or _VOLUME_CAUSE, name)
        else:
            with entry.path.open("rb") as file:
                if not is_dicom_content(prefix := file.read(PREFIX_BYTES)):
                    self._list_unread("it is not a DICOM file", name)
                    return
                (transfer := self._start_transfer()).write(prefix)
                while chunk := file.read(CHUNK_BYTES):
                    transfer.write(chunk)
            self._seal_object(transfer, prefix)

    def _list_unread(self, cause: str, member_name: str = "") -> None:
        explanation = ": ".join(filter(None, (member_name, capitalize_first(cause))))
        outcome = Outcome(self.part_count, RefusalReason.NOT_DICOM, explanation=explanation)
        self.outcomes.append(outcome)
