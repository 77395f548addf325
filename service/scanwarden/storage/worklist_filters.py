"""The filters of the worklist, as conditions on entries and on exams."""

from datetime import date, datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route, Verdict
from scanwarden.storage.exam_updates import TAGGED_COLUMNS, TRIAL_FIELDS, format_tag
from scanwarden.storage.former_names import build_search_condition
from scanwarden.storage.tables import ExamRow, WorklistRow

Day = Annotated[date | None, Field(ge=date(1971, 1, 1), le=date(9000, 1, 1))]
type Conditions = list[ColumnElement[bool]]


class WorklistFilters(Record):
    """Conditions that must all be met. An exam meets one if any of its reports does."""

    search: str = Field(default="", max_length=200, description="Words that must all be there.")
    state: Literal["open", "accepted", "rejected"] | None = None
    verdict: Verdict | None = None
    route: Route | None = None
    scanner: str | None = None
    since: Day = Field(default=None, description="The first date of the report.")
    until: Day = Field(default=None, description="The last date of the report.")
    exam_since: Day = Field(default=None, description="The first exam date.")
    exam_until: Day = Field(default=None, description="The last exam date.")
    subject: str | None = None
    visit: str | None = None
    site: str | None = None

    @property
    def decision(self) -> str | None:
        """The decision that `state` selects, if any."""
        return None if self.state == "open" else self.state


def build_entry_conditions(session: Session, filters: WorklistFilters) -> Conditions:
    """Return the conditions on `WorklistRow` that `filters` sets."""
    row = WorklistRow
    conditions = _build_shared_conditions(session, filters, row) + [
        getattr(row, name) == value for name in TAGGED_COLUMNS if (value := getattr(filters, name))
    ]
    if filters.since:
        conditions.append(row.created_at >= _compute_day_start(filters.since))
    if on_exam := _build_exam_only_conditions(filters):
        conditions.append(row.study_key.in_(select(ExamRow.study_key).where(*on_exam)))
    return conditions


def build_exam_conditions(session: Session, filters: WorklistFilters) -> Conditions:
    """Return the conditions on `ExamRow` that `filters` sets."""
    conditions = _build_shared_conditions(session, filters, ExamRow) + [
        ExamRow.tags.contains(format_tag(name, value))
        for name in TAGGED_COLUMNS
        if (value := getattr(filters, name))
    ]
    if filters.since:
        conditions.append(ExamRow.updated_at >= _compute_day_start(filters.since))
    return conditions + _build_exam_only_conditions(filters)


def _build_shared_conditions(
    session: Session, filters: WorklistFilters, row: type[WorklistRow | ExamRow]
) -> Conditions:
    conditions = [build_search_condition(session, filters.search, row.search, row.study_key)]
    if filters.state == "open":
        conditions.append(row.is_open == True)  # noqa: E712
    if filters.scanner is not None:
        conditions.append(row.scanner == filters.scanner)
    if filters.until:
        conditions.append(row.created_at < _compute_day_start(filters.until + timedelta(1)))
    return conditions


def _build_exam_only_conditions(filters: WorklistFilters) -> Conditions:
    conditions = [
        getattr(ExamRow, name) == value
        for name in TRIAL_FIELDS
        if (value := getattr(filters, name))
    ]
    if filters.exam_since:
        conditions.append(ExamRow.exam_date >= filters.exam_since)
    if filters.exam_until:
        conditions.append(ExamRow.exam_date <= filters.exam_until)
    return conditions


def _compute_day_start(day: date) -> float:
    """Return the Unix time at which `day` starts in the service's time zone."""
    return datetime.combine(day, datetime.min.time()).timestamp()
