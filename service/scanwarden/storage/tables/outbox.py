"""The tables of alerts and deliveries."""

from sqlalchemy import Double, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key


class AlertRow(Base):
    """One finding for one channel. It is kept after sending, to suppress duplicates."""

    __tablename__ = "alerts"

    id: Mapped[int] = mapped_column(primary_key=True)
    channel: Mapped[str] = mapped_column(Text)
    scanner: Mapped[str | None] = mapped_column(Text)
    cause: Mapped[str] = mapped_column(Key, index=True)
    created_at: Mapped[float] = mapped_column(Double, index=True)
    is_waiting: Mapped[bool] = mapped_column(index=True)  # not yet grouped into a delivery
    notice: Mapped[str] = mapped_column(Text)


class DeliveryRow(Base):
    """A message in the outbox, waiting or recently completed."""

    __tablename__ = "deliveries"

    id: Mapped[int] = mapped_column(primary_key=True)
    destination: Mapped[str] = mapped_column(Text)
    kind: Mapped[str] = mapped_column(String(16))
    report_id: Mapped[str | None] = mapped_column(Key, index=True)
    content: Mapped[str] = mapped_column(Text, deferred=True)
    state: Mapped[str] = mapped_column(String(16))
    created_at: Mapped[float] = mapped_column(Double, index=True)
    queued_at: Mapped[float] = mapped_column(Double, server_default="0")
    due_at: Mapped[float] = mapped_column(Double)
    attempts: Mapped[int] = mapped_column(default=0)
    failure: Mapped[str | None] = mapped_column(Text)

    # Ids are never reused, so a late response cannot update another delivery.
    __table_args__ = (
        Index("ix_deliveries_due", "state", "destination", "due_at"),
        {"sqlite_autoincrement": True},
    )
