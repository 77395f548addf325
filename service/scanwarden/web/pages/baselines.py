"""The pages of baselines. Those of protocols are listed under `/protocols`."""

from fastapi import APIRouter, Request, Response
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scanwarden.runtime.service import Service
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.storage import baseline_records, baselines
from scanwarden.storage.scanner_activity import count_proposals
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow
from scanwarden.web.pages.rendering import PAGE_SIZE, PageNumber, render_page

_IS_LISTED = BaselineRow.kind != BaselineKind.PROTOCOL


def create_baseline_pages(service: Service) -> APIRouter:
    """Return the router for the pages under `/baselines`."""
    router, data = APIRouter(), service.data

    @router.get("/baselines")
    def show_baselines(request: Request, scanner: str = "", page: PageNumber = 0) -> Response:
        where = (_IS_LISTED, BaselineRow.scanner == scanner) if scanner else (_IS_LISTED,)
        is_approved = BaselineRow.id.in_(
            select(BaselineVersionRow.baseline_id).filter_by(state=VersionState.ACTIVE)
        )
        counts = select(BaselineRow.scanner, func.count(), func.count().filter(is_approved))
        with Session(data.database) as session:
            items = []
            if scanner:
                items = baseline_records.list_baselines(
                    session, *where, limit=PAGE_SIZE + 1, offset=page * PAGE_SIZE
                )
            pending = baseline_records.list_pending_versions(session, *where)
            rows = session.execute(counts.where(*where).group_by(BaselineRow.scanner)).all()
            return render_page(
                request,
                "baselines",
                scanner=scanner,
                counts=sorted(rows, key=lambda row: (row.scanner not in pending, row.scanner)),
                pending=pending,
                protocol_proposals=count_proposals(session, is_protocol=True),
                baselines=items,
                page=page,
            )

    @router.get("/baselines/{id}")
    def show_baseline(request: Request, id: str) -> Response:
        with Session(data.database) as session:
            row = baselines.get_baseline(session, id)
            baseline = baseline_records.describe_baseline(session, row)
        return render_page(request, "baseline", baseline=baseline)

    return router
