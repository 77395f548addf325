"""The HTTP endpoints of reports, their files and their images."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse
from sqlalchemy.orm import Session

from scanwarden.outputs.exam_pdf import encode_exam_pdf
from scanwarden.runtime.documents import (
    ReportContext,
    load_report_context,
    render_slice,
    render_summary_pdf,
)
from scanwarden.runtime.exam_documents import load_exam_context
from scanwarden.runtime.service import Service
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Report, Route, Status, StudyReport, Verdict
from scanwarden.storage import reports
from scanwarden.storage.report_history import ReportVersion, list_report_versions
from scanwarden.storage.reports import Page

API_PREFIX = "/api/v1"
_MEDIA_TYPES = {".dcm": "application/dicom", ".gz": "application/gzip", ".png": "image/png"}
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, lt=2**31)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**31, description="The last page's next_cursor.")]


class ReportHistory(Record):
    """The versions of a report."""

    items: list[ReportVersion]


def create_report_router(service: Service) -> APIRouter:
    """Return the router for `/reports` and `/studies`."""
    router, data = APIRouter(), service.data

    def load_report(report_id: str) -> Report:
        with Session(data.database) as session:
            return reports.get_report(session, report_id)

    def load_context(report_id: str) -> ReportContext:
        with Session(data.database) as session:
            return load_report_context(session, data, report_id)

    @router.get("/reports")
    def list_reports(
        series_uid: str | None = None,
        study_uid: str | None = None,
        route: Route | None = None,
        verdict: Verdict | None = None,
        status: Status | None = None,
        subject: str | None = None,
        visit: str | None = None,
        site: str | None = None,
        cursor: Cursor = None,
        limit: Limit = 100,
    ) -> Page[Report]:
        """List the current reports, newest first, including provisional ones."""
        with Session(data.database) as session:
            page = reports.find_reports(
                session,
                series_uid=series_uid,
                study_uid=study_uid,
                route=route,
                verdict=verdict,
                status=status,
                subject=subject,
                visit=visit,
                site=site,
                cursor=cursor,
                limit=limit,
            )
        return Page(items=list(map(_add_file_urls, page.items)), next_cursor=page.next_cursor)

    @router.get("/reports/{report_id}")
    def get_report(report_id: str) -> Report:
        """Return a report, even a superseded one."""
        return _add_file_urls(load_report(report_id))

    @router.get("/reports/{report_id}/history")
    def get_history(report_id: str) -> ReportHistory:
        """List all versions of a report with their decisions, newest first."""
        with Session(data.database) as session:
            versions = list_report_versions(session, reports.get_report(session, report_id))
        return ReportHistory(items=versions)

    @router.get("/reports/{report_id}/files/{name}")
    def get_file(report_id: str, name: str) -> FileResponse:
        """Return the file `name` from a report's `files`."""
        file = load_report(report_id).files.get(name)
        if file is None or not (data.results / file).is_file():
            raise HTTPException(404, "This report has no such file.")
        path = data.results / file
        return FileResponse(
            path,
            media_type=_MEDIA_TYPES.get(path.suffix, "application/octet-stream"),
            filename=file,
        )

    @router.get("/reports/{report_id}/pdf")
    def get_pdf(report_id: str) -> Response:
        """Return a report's one-page PDF summary."""
        pdf = service.renderer.submit(render_summary_pdf, load_context(report_id)).result()
        return _build_pdf_response(pdf, report_id)

    @router.get("/exams/{study_key}/pdf")
    def get_exam_pdf(study_key: str) -> Response:
        """Return an exam's summary: what to do, and the state of each series."""
        with Session(data.database) as session:
            context = load_exam_context(session, study_key)
        pdf = service.renderer.submit(encode_exam_pdf, *context).result()
        return _build_pdf_response(pdf, f"exam-{context.exam.study_key}")

    @router.get("/reports/{report_id}/image")
    def get_image(
        report_id: str, slice: Offset = 0, phase: Offset = 0, overlay: bool = True
    ) -> Response:
        """Return one image as PNG, while the report is current and its images are retained."""
        job = service.renderer.submit(
            render_slice, load_context(report_id), slice, phase, with_overlay=overlay
        )
        return Response(job.result(), media_type="image/png")

    @router.get("/studies")
    def list_studies(
        study_uid: str | None = None, cursor: Cursor = None, limit: Limit = 100
    ) -> Page[StudyReport]:
        """List the current study reports, newest first."""
        with Session(data.database) as session:
            return reports.find_study_reports(
                session, study_uid=study_uid, cursor=cursor, limit=limit
            )

    @router.get("/studies/{report_id}")
    def get_study(report_id: str) -> StudyReport:
        """Return a study report, even a superseded final one."""
        with Session(data.database) as session:
            return reports.get_study_report(session, report_id)

    return router


def _build_pdf_response(pdf: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.pdf"'}
    return Response(pdf, media_type="application/pdf", headers=headers)


def _add_file_urls(report: Report) -> Report:
    urls = {name: f"{API_PREFIX}/reports/{report.id}/files/{name}" for name in report.files}
    return report.model_copy(update={"files": urls})
