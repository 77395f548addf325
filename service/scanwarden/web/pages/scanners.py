"""The pages of scanners."""

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from scanwarden.checks.drift import DRIFT_ADVICE
from scanwarden.errors import NotFoundError
from scanwarden.outputs.trend_charts import build_drift_charts
from scanwarden.runtime.attention_reasons import ACTIVITY_DAYS
from scanwarden.runtime.baselines.trends import compute_trends
from scanwarden.runtime.scanner_status import list_scanner_statuses
from scanwarden.runtime.service import Service
from scanwarden.storage import drift_events
from scanwarden.storage.baseline_records import describe_baseline
from scanwarden.storage.protocol_summaries import list_protocol_summaries
from scanwarden.storage.repeat_statistics import compute_repeat_statistics
from scanwarden.storage.scanner_activity import list_trended_baselines
from scanwarden.storage.tables import DriftEventRow
from scanwarden.storage.worklist import RECENT_DAYS
from scanwarden.web.pages.rendering import PAGE_SIZE, render_page


def create_scanner_pages(service: Service) -> APIRouter:
    """Return the router for the pages under `/scanners`."""
    router, data = APIRouter(), service.data

    @router.get("/scanners")
    def show_scanners(request: Request) -> Response:
        with Session(data.database) as session:
            statuses = list_scanner_statuses(session, data.clock, service.settings)
        return render_page(request, "scanners", statuses=statuses, activity_days=ACTIVITY_DAYS)

    @router.get("/scanners/{scanner:path}")
    def show_scanner(request: Request, scanner: str, baseline: str | None = None) -> Response:
        with Session(data.database) as session:
            if not (
                statuses := list_scanner_statuses(session, data.clock, service.settings, scanner)
            ):
                raise NotFoundError("There is no scanner with this id.")
            is_own = DriftEventRow.scanner == scanner
            events = drift_events.list_events(session, is_own, limit=PAGE_SIZE)
            drifting_ids = {event.baseline_id for event in events if not event.outcome}
            candidates = list_trended_baselines(session, scanner)
            row = max(
                candidates, key=lambda b: (b.id == baseline, b.id in drifting_ids), default=None
            )
            return render_page(
                request,
                "scanner",
                status=statuses[0],
                events=events,
                drifting_ids=drifting_ids,
                baselines=candidates,
                selected=row and describe_baseline(session, row),
                charts=build_drift_charts(compute_trends(session, data, row)) if row else [],
                exam_protocols=list_protocol_summaries(session, scanner),
                repeats=compute_repeat_statistics(session, scanner),
                days=RECENT_DAYS,
                activity_days=ACTIVITY_DAYS,
                min_scan_count=service.settings.baselines.min_scanner_scans,
                advice=DRIFT_ADVICE,
            )

    return router
