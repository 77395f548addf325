"""The tables of reports and of decisions on them."""

from sqlalchemy import ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key


class ReportRow(Base):
    """A scan report, current or superseded."""

    __tablename__ = "reports"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(Key, unique=True)
    study_key: Mapped[str | None] = mapped_column(Key, index=True)
    study_uid: Mapped[str | None] = mapped_column(Text, index=True)
    route: Mapped[str] = mapped_column(String(32))
    verdict: Mapped[str] = mapped_column(String(16), index=True)
    status: Mapped[str] = mapped_column(String(16))
    is_current: Mapped[bool]
    document: Mapped[str] = mapped_column(Text)
    subject: Mapped[str | None] = mapped_column(Text, index=True)
    visit: Mapped[str | None] = mapped_column(Text, index=True)
    site: Mapped[str | None] = mapped_column(Text, index=True)


class ReportSeriesRow(Base):
    """The link from a Series Instance UID to a report."""

    __tablename__ = "report_series"

    series_uid: Mapped[str] = mapped_column(Text, primary_key=True)
    report_id: Mapped[str] = mapped_column(ForeignKey("reports.id"), primary_key=True)


class StudyReportRow(Base):
    """A study report, current or superseded."""

    __tablename__ = "study_reports"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str | None] = mapped_column(Key, index=True)
    study_uid: Mapped[str] = mapped_column(Text, index=True)
    is_current: Mapped[bool]
    document: Mapped[str] = mapped_column(Text)  # a StudyReport as JSON
    study_key: Mapped[str | None] = mapped_column(Key, index=True)


class DecisionRow(Base):
    """A reviewer's decision on a report."""

    __tablename__ = "decisions"

    number: Mapped[int] = mapped_column(primary_key=True)
    report_id: Mapped[str] = mapped_column(Key, index=True)
    study_key: Mapped[str] = mapped_column(Key, index=True)
    document: Mapped[str] = mapped_column(Text)
