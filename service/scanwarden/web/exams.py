"""The HTTP endpoints of exams, anatomy findings, thumbnails and repeat statistics."""

import time
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.outputs.thumbnails import encode_thumbnail
from scanwarden.runtime.service import Service
from scanwarden.schemas.exam import AnatomyEntry, Exam, RepeatStatistics
from scanwarden.schemas.records import Record
from scanwarden.storage import exams
from scanwarden.storage.anatomy import find_anatomy_entries
from scanwarden.storage.deliveries import DAY_SECONDS
from scanwarden.storage.repeat_statistics import compute_repeat_statistics
from scanwarden.storage.stacks import load_stack
from scanwarden.storage.tables import StackRow
from scanwarden.storage.worklist import RECENT_DAYS, WorklistFilters
from scanwarden.web.reports import Cursor, Limit, Offset

_CACHED_THUMBNAILS = 1024  # of about 4 kB each
_NO_IMAGES = "This report is not current, or its images have expired."


class ExamQuery(WorklistFilters):
    """The filters and the page of a list of exams."""

    cursor: Cursor = None
    limit: Limit = 100


class AnatomyQuery(WorklistFilters):
    """The filters and the page of the anatomy list."""

    offset: Offset = 0
    limit: Limit = 100


class ItemList[T](Record):
    """A list of records."""

    items: list[T]


def create_exam_router(service: Service) -> APIRouter:
    """Return the router for `/exams`, `/anatomy`, `/live`, `/repeats` and thumbnails."""
    router, data = APIRouter(), service.data

    # The cache is in memory, so that erasure and expiry have no file to delete.
    @lru_cache(maxsize=_CACHED_THUMBNAILS)
    def render_thumbnail(report_id: str) -> bytes:
        with Session(data.database) as session:
            stack = load_stack(session, report_id, data.spool.root)
        if stack is None:
            raise NotFoundError(_NO_IMAGES)
        return service.renderer.submit(encode_thumbnail, stack).result()

    @router.get("/exams")
    def list_exams(query: Annotated[ExamQuery, Query()]) -> exams.ExamPage:
        """List the exams, newest first, each with its series and what to do."""
        with Session(data.database) as session:
            return exams.find_exam_page(session, query, query.limit, query.cursor)

    @router.get("/exams/{study_key}")
    def get_exam(study_key: str) -> Exam:
        """Return an exam with its series and what to do."""
        with Session(data.database) as session:
            return exams.get_exam(session, study_key)

    @router.get("/anatomy")
    def list_anatomy_findings(query: Annotated[AnatomyQuery, Query()]) -> ItemList[AnatomyEntry]:
        """List the series with an anatomy finding: undecided ones first, then newest first."""
        with Session(data.database) as session:
            return ItemList(items=find_anatomy_entries(session, query, query.limit, query.offset))

    @router.get("/live/{scanner:path}")
    def get_current_exam(scanner: str) -> Exam | None:
        """Return the exam in progress on `scanner`, or null if there is none."""
        with Session(data.database) as session:
            return exams.find_current_exam(session, scanner)

    @router.get("/repeats")
    def list_repeat_statistics(
        scanner: str | None = None, days: Annotated[int, Query(ge=1, le=3660)] = RECENT_DAYS
    ) -> ItemList[RepeatStatistics]:
        """Return the repeat rate and lost minutes by scanner, or by protocol of `scanner`."""
        with Session(data.database) as session:
            since = time.time() - days * DAY_SECONDS
            return ItemList(items=compute_repeat_statistics(session, scanner, since))

    @router.get("/reports/{report_id}/thumbnail")
    def get_thumbnail(report_id: str) -> Response:
        """Return the middle slice as a small JPEG, while the report's images are retained."""
        has_images = exists().where(StackRow.report_id == report_id, ~StackRow.is_expired)
        with Session(data.database) as session:
            if not session.scalar(select(has_images)):
                raise NotFoundError(_NO_IMAGES)
        return Response(render_thumbnail(report_id), media_type="image/jpeg")

    return router
