"""The settings of the service's storage, workers, baselines, alerts and logging."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl, NonNegativeFloat, SecretStr, model_validator

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Kind, Severity
from scanwarden.settings.fields import ExpandedPath, Name, Seconds, Timeout


class StorageSettings(Record):
    """The `[storage]` section: the data directory, database and retention periods."""

    data_dir: ExpandedPath
    min_free_mb: int = Field(ge=0)
    database_url: SecretStr | None = None
    image_days: NonNegativeFloat
    name_days: NonNegativeFloat | None = None


class AssemblySettings(Record):
    """The `[assembly]` section: the idle times after which a series or study is analyzed."""

    pause_seconds: Seconds
    settle_seconds: Seconds
    study_settle_seconds: Seconds


class WorkerSettings(Record):
    """The `[workers]` section: the analysis process pool."""

    count: int = Field(ge=0, le=256)
    timeout_seconds: Timeout
    warm_up: bool
    max_queued: int = Field(ge=1)
    drain_seconds: Seconds


class ClusterSettings(Record):
    """The `[cluster]` section: the Dask scheduler's address and TLS files."""

    address: str | None = Field(default=None, pattern=r"^(tcp|tls)://[^/]+:\d+$")
    certificate: ExpandedPath | None = None
    key: ExpandedPath | None = None
    trusted: ExpandedPath | None = None

    @model_validator(mode="after")
    def _check_encryption(self) -> Self:
        address = urlsplit(self.address or "tcp://localhost")
        if address.scheme == "tcp" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("an address other than loopback must begin with tls://")
        if self.address and (address.scheme == "tls") != bool(self.certificate):
            raise ValueError("a tls:// address and a certificate go together")
        return self


class BaselineSettings(Record):
    """The `[baselines]` section: the minimum and maximum sample sizes of a fit."""

    min_scans: int = Field(ge=10)
    min_scanner_scans: int = Field(ge=10)
    min_protocol_exams: int = Field(ge=10)
    max_scans: int = Field(le=5000)

    @model_validator(mode="after")
    def _check_max_scans(self) -> Self:
        if self.max_scans < max(self.min_scans, self.min_scanner_scans, self.min_protocol_exams):
            raise ValueError("max_scans must be at least each min_ key")
        return self


class AlertChannel(Record):
    """A notification URL, with the filters that select its alerts."""

    name: Name
    url: SecretStr
    min_severity: Severity = Severity.REVIEW
    kinds: tuple[Kind, ...] = (Kind.ACQUISITION,)
    codes: tuple[str, ...] = ("*",)
    scanners: tuple[str, ...] = ("*",)
    digest: bool | None = None


class AlertSettings(Record):
    """The `[alerts]` section."""

    base_url: HttpUrl | None = None
    group_seconds: Seconds
    repeat_hours: NonNegativeFloat
    phantom_overdue_days: int = Field(ge=0, le=3660)
    weekly_digest: bool
    channels: tuple[AlertChannel, ...] = ()


class OutboxSettings(Record):
    """The `[outbox]` section."""

    max_retry_seconds: Timeout


class LoggingSettings(Record):
    """The `[logging]` section."""

    level: Literal["info", "warning", "error"]
