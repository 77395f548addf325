"""The tables of received studies, series, files and stacks."""

from enum import StrEnum

from sqlalchemy import JSON, Double, Enum, ForeignKey, Index, Text, false, true
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key


class StackState(StrEnum):
    """The processing state of a stack."""

    WAITING = "waiting"  # it has gaps, which later images may fill
    QUEUED = "queued"
    RUNNING = "running"
    PROVISIONAL = "provisional"
    FINAL = "final"
    RETIRED = "retired"


class StudyRow(Base):
    """One patient's part of a Study Instance UID."""

    __tablename__ = "studies"

    key: Mapped[str] = mapped_column(Key, primary_key=True)
    uid: Mapped[str | None] = mapped_column(Text)
    sender: Mapped[str | None] = mapped_column(Text)
    last_arrival: Mapped[float] = mapped_column(Double)
    is_open: Mapped[bool] = mapped_column(index=True)
    has_images: Mapped[bool] = mapped_column(server_default=true())
    is_bulk: Mapped[bool] = mapped_column(server_default=false())
    patient_name: Mapped[str | None] = mapped_column(Text)
    patient_id: Mapped[str | None] = mapped_column(Text)
    accession: Mapped[str | None] = mapped_column(Text)
    # These three digests are kept after the identifiers expire.
    uid_key: Mapped[str] = mapped_column(Key, index=True, server_default="")
    patient_key: Mapped[str] = mapped_column(Key, server_default="")
    patient_id_key: Mapped[str | None] = mapped_column(Key, index=True)
    # The stages of expiry after the images: the objects made for the PACS, then the identifiers.
    has_documents: Mapped[bool] = mapped_column(server_default=true())
    has_identifiers: Mapped[bool] = mapped_column(server_default=true())
    # False if release 0.1.0 expired the images, because it guaranteed to keep the name.
    expires_identifiers: Mapped[bool] = mapped_column(server_default=true())

    __table_args__ = (
        Index("ix_studies_expiry", "has_images", "last_arrival"),
        Index("ix_studies_documents", "has_documents", "has_images"),
        Index("ix_studies_identifiers", "has_identifiers", "has_documents", "last_arrival"),
    )


class SeriesRow(Base):
    """A series within a study."""

    __tablename__ = "series"

    key: Mapped[str] = mapped_column(Key, primary_key=True)
    study_key: Mapped[str] = mapped_column(ForeignKey("studies.key"), index=True)
    sender: Mapped[str | None] = mapped_column(Text)
    last_arrival: Mapped[float] = mapped_column(Double)
    needs_assembly: Mapped[bool] = mapped_column(index=True)
    times_assembled: Mapped[int] = mapped_column(default=0)
    uid_key: Mapped[str] = mapped_column(Key, server_default="")
    is_bulk: Mapped[bool] = mapped_column(server_default=false())


class InstanceRow(Base):
    """A stored DICOM file."""

    __tablename__ = "instances"

    path: Mapped[str] = mapped_column(Text, primary_key=True)
    series_key: Mapped[str] = mapped_column(ForeignKey("series.key"), index=True)
    received_at: Mapped[float] = mapped_column(Double)
    record: Mapped[str] = mapped_column(Text)  # an Instance as JSON, without its patient
    uid_key: Mapped[str] = mapped_column(Key, index=True, server_default="")


class StackRow(Base):
    """A stack assembled from one or more series. Queued rows form the analysis queue."""

    __tablename__ = "stacks"

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(Key)
    study_key: Mapped[str] = mapped_column(ForeignKey("studies.key"), index=True)
    series_keys: Mapped[list[str]] = mapped_column(JSON)
    is_cine: Mapped[bool]
    awaits_study: Mapped[bool]
    state: Mapped[StackState] = mapped_column(
        Enum(StackState, native_enum=False, length=16), index=True
    )
    # None after a failed analysis, so that sending the same images again repeats it.
    fingerprint: Mapped[str | None] = mapped_column(Key)
    record: Mapped[str] = mapped_column(Text, deferred=True)  # a Stack as JSON
    report_id: Mapped[str | None] = mapped_column(Key, index=True)
    image_count: Mapped[int] = mapped_column(server_default="0")
    is_expired: Mapped[bool] = mapped_column(server_default=false())
