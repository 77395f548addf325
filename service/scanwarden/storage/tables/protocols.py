"""The tables of exam protocols. The rules of each series are in its protocol baseline."""

from sqlalchemy import JSON, Double, Enum, ForeignKey, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.schemas.baseline import BaselineKind
from scanwarden.storage.tables.base import Base, Key
from scanwarden.storage.tables.baselines import BaselineRow

# Members find their baselines through it.
Index("ix_baselines_series", BaselineRow.scanner, BaselineRow.protocol, BaselineRow.exam)


class ExamProtocolRow(Base):
    """One kind of exam on one scanner."""

    __tablename__ = "exam_protocols"

    id: Mapped[str] = mapped_column(Key, primary_key=True)
    scanner: Mapped[str] = mapped_column(Text, index=True)
    # None before the first change, so that header text is erased with the exams that carry it.
    name: Mapped[str | None] = mapped_column(Text)
    is_approved: Mapped[bool] = mapped_column(default=False)
    version: Mapped[int] = mapped_column(default=0)


class ProtocolMemberRow(Base):
    """A baseline of an exam protocol, by its natural key, which survives a merge of scanners."""

    __tablename__ = "protocol_members"

    protocol_id: Mapped[str] = mapped_column(ForeignKey("exam_protocols.id"), primary_key=True)
    kind: Mapped[BaselineKind] = mapped_column(
        Enum(BaselineKind, native_enum=False, length=16), primary_key=True
    )
    route: Mapped[str] = mapped_column(String(32), primary_key=True)
    name: Mapped[str] = mapped_column(Text, primary_key=True)
    exam: Mapped[str] = mapped_column(Key, primary_key=True)
    position: Mapped[int]
    exam_count: Mapped[int] = mapped_column(default=0)  # among the protocol's recent exams
    is_required: Mapped[bool] = mapped_column(default=False)
    is_approved: Mapped[bool] = mapped_column(default=False)

    __table_args__ = (Index("ix_protocol_members_series", "name", "exam", "kind", "protocol_id"),)


class ProtocolExamRow(Base):
    """A finished study, assigned to the exam protocol that its series match."""

    __tablename__ = "protocol_exams"

    study_key: Mapped[str] = mapped_column(Key, primary_key=True)
    protocol_id: Mapped[str] = mapped_column(ForeignKey("exam_protocols.id"))
    created_at: Mapped[float] = mapped_column(Double)
    name: Mapped[str] = mapped_column(Text)
    members: Mapped[list[str]] = mapped_column(JSON)  # a digest of each member's key
    is_checked: Mapped[bool]
    deviates: Mapped[bool]

    __table_args__ = (
        Index("ix_protocol_exams_counts", "protocol_id", "created_at", "is_checked", "deviates"),
    )


class ProtocolVersionRow(Base):
    """A change to an exam protocol, with the frozen result."""

    __tablename__ = "protocol_versions"

    protocol_id: Mapped[str] = mapped_column(ForeignKey("exam_protocols.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    # False for an undo, and for a change that has been undone.
    is_undoable: Mapped[bool]
    record: Mapped[str] = mapped_column(Text)  # a ProtocolVersion as JSON
    journal: Mapped[str] = mapped_column(Text, deferred=True)  # a Journal as JSON
    document: Mapped[str] = mapped_column(Text, deferred=True)  # the protocol as TOML
