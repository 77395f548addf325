"""The HTTP endpoints of site baselines."""

from collections.abc import Callable

from fastapi import APIRouter, Request
from pydantic import Field
from sqlalchemy.orm import Session

from scanwarden.errors import BaselineError
from scanwarden.runtime.baselines import operations
from scanwarden.runtime.baselines.trends import compute_trends
from scanwarden.runtime.protocols.history import record_baseline_change
from scanwarden.runtime.service import Service
from scanwarden.schemas.baseline import Baseline, BaselineKind, Trends
from scanwarden.schemas.records import Record
from scanwarden.storage import baseline_records, baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.tables import BaselineRow
from scanwarden.utils.logs import log

type _Operation = Callable[[Session, DataDirectory, BaselineRow, int | None, str], None]


class BaselineList(Record):
    """A list of baselines."""

    items: list[Baseline]


class VersionRequest(Record):
    """The version that an action applies to."""

    version: int | None = None


class RefitRequest(Record):
    """The scans to fit. The reports in `exclude` are also excluded from all later fits."""

    exclude: tuple[str, ...] = ()
    last: int | None = Field(default=None, ge=1, description="Use only this many recent scans.")


def create_baseline_router(service: Service) -> APIRouter:
    """Return the router for `/baselines`."""
    router, data = APIRouter(), service.data

    def update_row(
        request: Request, id: str, event: str, change: Callable[[Session, BaselineRow, str], None]
    ) -> Baseline:
        with service.coordinator.transaction() as session:
            row, user = baselines.get_baseline(session, id), request.state.caller.name
            with record_baseline_change(session, data, row, user):
                change(session, row, user)
            changed = baseline_records.describe_baseline(session, row)
        log.info(event, baseline=changed.id, active_version=changed.active_version)
        return changed

    def apply_to_version(
        request: Request, id: str, body: VersionRequest | None, event: str, operation: _Operation
    ) -> Baseline:
        number = body.version if body else None
        return update_row(
            request, id, event, lambda s, b, user: operation(s, data, b, number, user)
        )

    @router.get("/baselines")
    def list_baselines(
        kind: BaselineKind | None = None, scanner: str | None = None
    ) -> BaselineList:
        """List the baselines of each scanner, route and protocol, also those not yet fitted."""
        filters = ((BaselineRow.kind, kind), (BaselineRow.scanner, scanner))
        where = (column == value for column, value in filters if value)
        with Session(data.database) as session:
            return BaselineList(items=baseline_records.list_baselines(session, *where))

    @router.post("/baselines/approve")
    def approve_baselines(request: Request, body: dict[str, int]) -> BaselineList:
        """Activate several versions, all or none. The body maps each baseline id to a version."""
        with service.coordinator.transaction() as session:
            for id, number in body.items():
                row, user = baselines.get_baseline(session, id), request.state.caller.name
                try:
                    with record_baseline_change(session, data, row, user):
                        operations.approve_version(session, data, row, number, user)
                except BaselineError as error:
                    raise BaselineError(f"{row.protocol or row.route} ({id}): {error}") from None
            items = baseline_records.list_baselines(session, BaselineRow.id.in_(body))
        for item in items:
            log.info("baseline_approved", baseline=item.id, active_version=item.active_version)
        return BaselineList(items=items)

    @router.get("/baselines/{id}")
    def get_baseline(id: str) -> Baseline:
        """Return a baseline, with the scans that each version used and excluded."""
        with Session(data.database) as session:
            return baseline_records.describe_baseline(session, baselines.get_baseline(session, id))

    @router.get("/baselines/{id}/trends")
    def get_trends(id: str) -> Trends:
        """Return the trend measurements of a scanner baseline's latest scans."""
        with Session(data.database) as session:
            return compute_trends(session, data, baselines.get_baseline(session, id))

    @router.post("/baselines/{id}/approve")
    def approve_baseline(request: Request, id: str, body: VersionRequest | None = None) -> Baseline:
        """Activate the given version, or the latest proposal, for new scans."""
        return apply_to_version(request, id, body, "baseline_approved", operations.approve_version)

    @router.post("/baselines/{id}/refit", status_code=202)
    def refit_baseline(request: Request, id: str, body: RefitRequest | None = None) -> Baseline:
        """Start fitting a new proposed version to the latest scans."""
        exclude, last = (body.exclude, body.last) if body else ((), None)
        return update_row(
            request,
            id,
            "baseline_refit",
            lambda s, b, user: operations.refit_baseline(s, b, exclude, last, user),
        )

    @router.post("/baselines/{id}/rollback")
    def roll_back_baseline(
        request: Request, id: str, body: VersionRequest | None = None
    ) -> Baseline:
        """Revert to the previously active version, or to none.

        With `version`, the one to withdraw, a repeated request has no effect.
        """
        return apply_to_version(
            request, id, body, "baseline_rolled_back", operations.roll_back_version
        )

    @router.post("/baselines/{id}/restore")
    def restore_baseline(request: Request, id: str, body: VersionRequest | None = None) -> Baseline:
        """Undo the rollback of the given version, or the latest rollback."""
        return apply_to_version(request, id, body, "baseline_restored", operations.restore_version)

    return router
