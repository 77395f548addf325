"""The tables of scanner records. Their times are on the wall clock, except `muted_until`."""

from sqlalchemy import JSON, Double, ForeignKey, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.storage.tables.base import Base, Key


class ScannerRow(Base):
    """A scanner that has a report or was muted."""

    __tablename__ = "scanners"

    id: Mapped[str] = mapped_column(Text, primary_key=True)
    muted_until: Mapped[float | None] = mapped_column(Double)
    name: Mapped[str | None] = mapped_column(Text)  # set by a user
    default_name: Mapped[str | None] = mapped_column(Text)  # None if the id is from the settings


class ScannerSourceRow(Base):
    """One combination of equipment attributes and sender, and the scanner that it belongs to."""

    __tablename__ = "scanner_sources"

    key: Mapped[str] = mapped_column(Key, primary_key=True)
    scanner: Mapped[str | None] = mapped_column(Text, index=True)  # None if it is unidentified
    vendor: Mapped[str | None] = mapped_column(Text)
    model: Mapped[str | None] = mapped_column(Text)
    serial: Mapped[str | None] = mapped_column(Text)
    station: Mapped[str | None] = mapped_column(Text)
    sender: Mapped[str | None] = mapped_column(Text)
    field_t: Mapped[float | None] = mapped_column(Double)
    # Set if the headers had expired before the migration: the scanner id in their reports.
    legacy_id: Mapped[str | None] = mapped_column(Text)
    software_versions: Mapped[list[str]] = mapped_column(JSON)
    first_seen: Mapped[float] = mapped_column(Double)
    last_seen: Mapped[float] = mapped_column(Double)


class ReportSourceRow(Base):
    """The link from a report to its source, by which a split finds the reports to move."""

    __tablename__ = "report_sources"

    report_id: Mapped[str] = mapped_column(
        ForeignKey("reports.id", ondelete="CASCADE"), primary_key=True
    )
    source_key: Mapped[str] = mapped_column(Key, index=True)


class ScannerRedirectRow(Base):
    """Another id of a scanner, such as that of a record that was merged into it."""

    __tablename__ = "scanner_redirects"

    id: Mapped[str] = mapped_column(Text, primary_key=True)
    scanner: Mapped[str] = mapped_column(Text, index=True)


class ScannerChangeRow(Base):
    """A change to a scanner record, with its author."""

    __tablename__ = "scanner_changes"

    id: Mapped[int] = mapped_column(primary_key=True)
    scanner: Mapped[str] = mapped_column(Text, index=True)
    action: Mapped[str] = mapped_column(String(16))
    other_id: Mapped[str | None] = mapped_column(Text)  # the second record of a merge or split
    description: Mapped[str] = mapped_column(Text)
    user: Mapped[str] = mapped_column(Text)
    created_at: Mapped[float] = mapped_column(Double)
    # For a merge that has not been undone, a MergeJournal as JSON.
    journal: Mapped[str | None] = mapped_column(Text, deferred=True)
