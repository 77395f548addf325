"""The tables of drift events and of weekly digests."""

from datetime import date

from sqlalchemy import BigInteger, Double, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key


class DriftEventRow(Base):
    """A drift of one scanner baseline. Its times are on the wall clock."""

    __tablename__ = "drift_events"

    id: Mapped[int] = mapped_column(primary_key=True)
    scanner: Mapped[str] = mapped_column(Text, index=True)
    baseline_id: Mapped[str] = mapped_column(Key, index=True)
    route: Mapped[str] = mapped_column(String(32))
    protocol: Mapped[str] = mapped_column(Text)
    severity: Mapped[str] = mapped_column(String(16))
    shifts: Mapped[str] = mapped_column(Text)  # a list of MeasurementShift as JSON
    # Values of `StoredScan.sort_key`: the first shifted scan, and the first of the state after it.
    start_key: Mapped[str] = mapped_column(Text)
    end_key: Mapped[str | None] = mapped_column(Text)
    detected_at: Mapped[float] = mapped_column(Double)
    acknowledgement: Mapped[str | None] = mapped_column(Text)  # a DriftAction as JSON
    outcome: Mapped[str | None] = mapped_column(String(16), index=True)
    ended_at: Mapped[float | None] = mapped_column(Double)
    ended_by: Mapped[str | None] = mapped_column(Text)
    end_comment: Mapped[str | None] = mapped_column(Text)


class DigestWeekRow(Base):
    """The single row of the latest week in which digests became due."""

    __tablename__ = "digest_week"

    id: Mapped[int] = mapped_column(primary_key=True)
    monday: Mapped[date]
    opened_at: Mapped[float] = mapped_column(Double)
    clock_offset: Mapped[int] = mapped_column(BigInteger)


class PendingDigestRow(Base):
    """A scanner whose digest of the week before `monday` is not yet in the outbox."""

    __tablename__ = "pending_digests"

    scanner: Mapped[str] = mapped_column(Text, primary_key=True)
    monday: Mapped[date]
