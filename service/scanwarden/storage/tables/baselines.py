"""The tables of site baselines."""

from sqlalchemy import Double, Enum, ForeignKey, String, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.storage.tables.base import Base, Key


class BaselineRow(Base):
    """A site baseline for one kind, scanner, route and protocol."""

    __tablename__ = "baselines"

    id: Mapped[str] = mapped_column(Key, primary_key=True)
    kind: Mapped[BaselineKind] = mapped_column(Enum(BaselineKind, native_enum=False, length=16))
    scanner: Mapped[str] = mapped_column(Text, index=True)
    route: Mapped[str] = mapped_column(String(32))
    protocol: Mapped[str] = mapped_column(Text)
    # For a protocol baseline, a digest of the kind of exam. Empty if release 0.1.0 created it.
    exam: Mapped[str] = mapped_column(Key, default="", server_default="")
    needs_drift_check: Mapped[bool] = mapped_column(server_default=false(), index=True)


class BaselineScanRow(Base):
    """A scan that is enrolled in a baseline."""

    __tablename__ = "baseline_scans"

    report_id: Mapped[str] = mapped_column(ForeignKey("reports.id"), primary_key=True)
    baseline_id: Mapped[str] = mapped_column(
        ForeignKey("baselines.id"), primary_key=True, index=True
    )
    study_key: Mapped[str] = mapped_column(Key)
    unusable: Mapped[str | None] = mapped_column(Text)  # the reason for excluding it from fits
    reading: Mapped[str | None] = mapped_column(Text)


class BaselineVersionRow(Base):
    """One fit of a baseline."""

    __tablename__ = "baseline_versions"

    baseline_id: Mapped[str] = mapped_column(ForeignKey("baselines.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[VersionState] = mapped_column(
        Enum(VersionState, native_enum=False, length=16), index=True
    )
    created_at: Mapped[float] = mapped_column(Double)
    approved_at: Mapped[float | None] = mapped_column(Double)
    model_version: Mapped[str | None] = mapped_column(Key)
    failure: Mapped[str | None] = mapped_column(Text)
    scans: Mapped[str] = mapped_column(Text, deferred=True)  # a VersionScans as JSON
    last_report: Mapped[int]  # `ReportRow.number` of the newest candidate scan
    summary: Mapped[str | None] = mapped_column(Text, deferred=True)
    # Its scans include a drift, or predate an accepted one, so its control charts do not apply.
    is_outdated: Mapped[bool] = mapped_column(server_default=false())


class BaselineActionRow(Base):
    """An action of a person on a version of a baseline."""

    __tablename__ = "baseline_actions"

    id: Mapped[int] = mapped_column(primary_key=True)
    baseline_id: Mapped[str] = mapped_column(Key, index=True)
    version: Mapped[int]
    action: Mapped[str] = mapped_column(String(16))
    user: Mapped[str] = mapped_column(Text)
    created_at: Mapped[float] = mapped_column(Double)
