"""The HTTP endpoints of scanner records."""

from collections.abc import Callable

from fastapi import APIRouter, Request
from sqlalchemy.orm import Session

from scanwarden.runtime.protocols.scanner_changes import reassign_exams
from scanwarden.runtime.service import Service
from scanwarden.schemas.scanners import (
    AssignmentRequest,
    NameRequest,
    PairRequest,
    ScannerDetails,
    ScannerList,
    SourceSelection,
    SplitRequest,
)
from scanwarden.storage.equipment import listing
from scanwarden.storage.equipment.editing import ScannerEditor


def load_scanner_list(service: Service) -> ScannerList:
    """Return all scanners, with the suggested merges and the unassigned sources."""
    with Session(service.data.database) as session:
        return listing.list_scanners(session, {alias.id for alias in service.settings.scanners})


def load_scanner(service: Service, scanner: str) -> ScannerDetails:
    """Return the scanner with the current or former id `scanner`."""
    configured_ids = {alias.id for alias in service.settings.scanners}
    with Session(service.data.database) as session:
        return listing.describe_scanner(session, scanner, configured_ids)


def create_scanner_record_router(service: Service) -> APIRouter:
    """Return the router for `/scanners`. Register it last, since an id may contain a slash."""
    router = APIRouter(prefix="/scanners")

    def apply_change(request: Request, change: Callable[[ScannerEditor], str]) -> ScannerDetails:
        user, aliases = request.state.caller.name, service.settings.scanners
        with service.coordinator.transaction() as session:
            editor = ScannerEditor(session, service.data.baselines, aliases, user)
            scanner = change(editor)
            reassign_exams(session, editor.regrouped_ids)
        request.state.audit_fields = {"scanner": scanner}
        return load_scanner(service, scanner)

    @router.get("")
    def list_scanners() -> ScannerList:
        """List the scanners, the suggested merges, and the sources that have no scanner."""
        return load_scanner_list(service)

    @router.post("/assignments")
    def assign_sources(body: AssignmentRequest, request: Request) -> ScannerDetails:
        """Give anonymized scans, past and future, to a scanner or to a new one."""
        return apply_change(request, lambda editor: editor.assign_sources(body))

    @router.get("/{scanner:path}")
    def get_scanner(scanner: str) -> ScannerDetails:
        """Return a scanner with its sources and its changes."""
        return load_scanner(service, scanner)

    @router.post("/{scanner:path}/name")
    def set_name(scanner: str, body: NameRequest, request: Request) -> ScannerDetails:
        """Name a scanner. Its id does not change."""
        return apply_change(request, lambda editor: editor.set_name(scanner, body.name))

    @router.post("/{scanner:path}/merge")
    def merge_scanners(scanner: str, body: PairRequest, request: Request) -> ScannerDetails:
        """Merge `other` into this scanner, and return the result. An id in [[scanners]] is kept."""
        return apply_change(request, lambda editor: editor.merge_scanners(scanner, body.other))

    @router.post("/{scanner:path}/distinguish")
    def distinguish_scanners(scanner: str, body: PairRequest, request: Request) -> ScannerDetails:
        """Decline the suggestion to merge `other` into this scanner."""
        return apply_change(request, lambda edit: edit.distinguish_scanners(scanner, body.other))

    @router.post("/{scanner:path}/split")
    def split_scanner(scanner: str, body: SplitRequest, request: Request) -> ScannerDetails:
        """Split sources off a scanner, or undo a merge. Return the scanner that this adds."""
        return apply_change(request, lambda editor: editor.split_scanner(scanner, body))

    @router.post("/{scanner:path}/unassign")
    def unassign_sources(scanner: str, body: SourceSelection, request: Request) -> ScannerDetails:
        """Take anonymized scans away from a scanner."""
        return apply_change(request, lambda editor: editor.unassign_sources(scanner, body))

    return router
