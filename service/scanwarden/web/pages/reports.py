"""The pages of a report and of a study."""

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.checks.compliance import format_parameter_value
from scanwarden.checks.definitions import DEVIATION
from scanwarden.outputs.formatting import (
    describe_checks_not_run,
    format_measurements,
    get_advice,
    get_check_label,
)
from scanwarden.runtime.documents import ReportContext, load_report_context
from scanwarden.runtime.service import Service
from scanwarden.schemas.report import CheckStatus, Report, StudyReport
from scanwarden.storage import decisions, deliveries, reports, worklist
from scanwarden.storage.report_history import list_report_versions
from scanwarden.storage.tables import StudyRow
from scanwarden.web.pages.deliveries import label_deliveries
from scanwarden.web.pages.range_bar import build_range_bar
from scanwarden.web.pages.rendering import PAGE_SIZE, render_page

_OVERLAY_LABELS = {"segmentation": "Contours", "deviation": "Deviations"}


def create_report_pages(service: Service) -> APIRouter:
    """Return the router for the pages `/reports` and `/studies`."""
    router, data = APIRouter(), service.data

    @router.get("/reports/{report_id}")
    def show_report(request: Request, report_id: str) -> Response:
        with Session(data.database) as session:
            context = load_report_context(session, data, report_id)
            report = context.report
            return render_page(
                request,
                "report",
                **_load_review_variables(session, report),
                advice=get_advice(report),
                not_run=describe_checks_not_run(report),
                passed=[get_check_label(c.name) for c in report.list_checks(CheckStatus.PASSED)],
                figures=context.list_figures(),
                viewer=_describe_viewer(context),
                lines=[
                    (line, build_range_bar(line.measurement))
                    for line in format_measurements(report.measurements)
                ],
                parameters=_format_parameters(report),
                deliveries=label_deliveries(
                    session,
                    deliveries.list_deliveries(
                        session, service.settings.receivers, PAGE_SIZE, report_id=report_id
                    ),
                ),
            )

    @router.get("/studies/{report_id}")
    def show_study(request: Request, report_id: str) -> Response:
        with Session(data.database) as session:
            study = reports.get_study_report(session, report_id)
            return render_page(request, "study", **_load_review_variables(session, study))

    return router


def _load_review_variables(session: Session, report: Report | StudyReport) -> dict[str, object]:
    """Return the variables of review_base.html."""
    report_id = report.id
    study_key = reports.get_study_key(session, report_id) or ""
    siblings = worklist.list_study_entries(session, study_key)
    entry = worklist.get_entry(session, report_id)
    return {
        "report": report,
        "versions": list_report_versions(session, report),
        "study": session.get(StudyRow, study_key) or StudyRow(),
        "siblings": siblings,
        "is_current": entry is not None,
        "entry": entry,
        "decisions": decisions.list_decisions(session, report_id),
        "next_entry": worklist.find_next_open_report(session, report_id),
    }


def _describe_viewer(context: ReportContext) -> dict[str, object] | None:
    stack, files = context.stack, context.report.files
    if stack is None or not stack.slices:
        return None
    ed_frame = context.report.measurements.get("ed_frame")
    return {
        "slice_count": len(stack.slices),
        "phase_count": min(len(item.images) for item in stack.slices),
        "first_phase": int(ed_frame.value) - 1 if ed_frame and ed_frame.value else 0,
        "overlay": next((label for name, label in _OVERLAY_LABELS.items() if name in files), None),
    }


def _format_parameters(report: Report) -> list[tuple[str, str, bool]]:
    """Return each acquisition parameter's label and value, and whether it deviates."""
    deviating = {finding.parameter for finding in report.findings if finding.code == DEVIATION.code}
    rows = []
    for key, value in (report.protocol.parameters if report.protocol else {}).items():
        if parameter := PARAMETERS.get(key):
            text = value if isinstance(value, str) else format_parameter_value(value, key)
            rows.append((parameter.label, f"{text} {parameter.unit}", key in deviating))
    return rows
