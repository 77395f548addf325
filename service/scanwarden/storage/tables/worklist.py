"""The tables of the worklist."""

from datetime import date, time
from typing import Any

from sqlalchemy import Double, ForeignKey, Index, String, Text, false, text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key

_COUNTED_COLUMNS = ("verdict", "is_open", "is_checked", "deviates")  # in worklist statistics
_PHANTOMS_ONLY: dict[str, Any] = {
    f"{dialect}_where": text("phantom_date IS NOT NULL") for dialect in ("sqlite", "postgresql")
}


class WorklistRow(Base):
    """A current report, or a study with its own finding. The table is narrow for fast search."""

    __tablename__ = "worklist"

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(Key, unique=True)
    is_study: Mapped[bool]
    study_key: Mapped[str] = mapped_column(ForeignKey("studies.key"), index=True)
    created_at: Mapped[float] = mapped_column(Double)
    scanner: Mapped[str | None] = mapped_column(Text)
    route: Mapped[str] = mapped_column(String(32))
    verdict: Mapped[str] = mapped_column(String(16))
    is_final: Mapped[bool]
    series_number: Mapped[str | None] = mapped_column(Text)
    description: Mapped[str | None] = mapped_column(Text)
    headline: Mapped[str] = mapped_column(Text)
    decision: Mapped[str | None] = mapped_column(String(16))
    is_open: Mapped[bool]  # it needs attention and has no decision
    is_checked: Mapped[bool]  # against a protocol
    deviates: Mapped[bool]
    search: Mapped[str] = mapped_column(Text)
    phantom_date: Mapped[date | None]  # the date of acquisition, if it is a phantom scan
    is_periodic_test: Mapped[bool] = mapped_column(server_default=false())
    series_uid: Mapped[str | None] = mapped_column(Text)  # the first, if it joins several series
    faults: Mapped[str] = mapped_column(Text, server_default="")  # codes, separated by spaces
    is_anatomy: Mapped[bool] = mapped_column(server_default=false())  # it has such a finding
    is_unchecked: Mapped[bool] = mapped_column(server_default=false())  # its pixels
    repeated_by: Mapped[str | None] = mapped_column(Key)  # the report of its successful repeat
    # Null unless the entry represents an acquired series in the repeat statistics.
    protocol: Mapped[str | None] = mapped_column(Text)
    # Null unless it was acquired again; 0 if its duration is unknown.
    lost_seconds: Mapped[float | None] = mapped_column(Double)

    __table_args__ = (
        Index("ix_worklist_phantom", "scanner", "phantom_date", **_PHANTOMS_ONLY),
        Index("ix_worklist_order", "is_open", "number"),
        Index("ix_worklist_scanner", "scanner", "description", "created_at", *_COUNTED_COLUMNS),
        Index("ix_worklist_anatomy", "is_anatomy", "is_open", "number"),
        Index("ix_worklist_repeats", "scanner", "protocol", "created_at", "lost_seconds"),
    )


class EntryDetailsRow(Base):
    """The wide columns of a worklist entry, copied from its report so that no list parses that."""

    __tablename__ = "worklist_details"

    number: Mapped[int] = mapped_column(
        ForeignKey("worklist.number", ondelete="CASCADE"), primary_key=True, autoincrement=False
    )
    series_uids: Mapped[str] = mapped_column(Text)
    findings: Mapped[str] = mapped_column(Text)  # codes, separated by spaces
    anatomy: Mapped[str] = mapped_column(Text)  # the messages of its anatomy findings
    measurement_names: Mapped[str] = mapped_column(Text)  # separated by commas
    measurement_values: Mapped[str] = mapped_column(Text)  # likewise
    signature: Mapped[str | None] = mapped_column(Text)  # a SeriesSignature as JSON


class ExamRow(Base):
    """A study that has worklist entries, with what its list filters and sorts by."""

    __tablename__ = "exams"

    number: Mapped[int] = mapped_column(primary_key=True)
    study_key: Mapped[str] = mapped_column(
        ForeignKey("studies.key", ondelete="CASCADE"), unique=True
    )
    scanner: Mapped[str | None] = mapped_column(Text)
    exam_date: Mapped[date]  # the date of its first report, unless `has_date`
    has_date: Mapped[bool]
    exam_time: Mapped[time | None]
    created_at: Mapped[float] = mapped_column(Double)
    updated_at: Mapped[float] = mapped_column(Double)  # on the wall clock
    is_open: Mapped[bool]  # an open entry has an acquisition fault
    subject: Mapped[str | None] = mapped_column(Text)
    visit: Mapped[str | None] = mapped_column(Text)
    site: Mapped[str | None] = mapped_column(Text)
    tags: Mapped[str] = mapped_column(Text)  # its entries' verdicts, routes and decisions
    search: Mapped[str] = mapped_column(Text)

    __table_args__ = (
        Index("ix_exams_order", "is_open", "number"),
        Index("ix_exams_scanner", "scanner", "number"),
    )


class FormerNameRow(Base):
    """The digest of a word of the name or ID that a study had before a correction."""

    __tablename__ = "former_names"

    word_key: Mapped[str] = mapped_column(Key, primary_key=True)
    study_key: Mapped[str] = mapped_column(
        ForeignKey("studies.key", ondelete="CASCADE"), primary_key=True, index=True
    )
    former_study_key: Mapped[str] = mapped_column(
        ForeignKey("studies.key", ondelete="CASCADE"), primary_key=True, index=True
    )
