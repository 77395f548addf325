"""The settings of the DICOM and HTTP servers, and of the peers that the service calls."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, HttpUrl, IPvAnyAddress, SecretStr, model_validator

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Verdict
from scanwarden.settings.fields import AETitle, ExpandedPath, Name, Port, Timeout


class Role(StrEnum):
    """The access level of a user or token."""

    VIEWER = "viewer"
    REVIEWER = "reviewer"


class ResultKind(StrEnum):
    """A type of DICOM object that the service creates."""

    SR = "sr"
    PDF = "pdf"
    SEG = "seg"
    KOS = "kos"
    EXAM_PDF = "exam-pdf"


class TlsSettings(Record):
    """The `[tls]` section: the paths of the certificate, its key and the trusted certificates."""

    certificate: ExpandedPath | None = None
    key: ExpandedPath | None = None
    trusted: ExpandedPath | None = None


class DicomSettings(Record):
    """The `[dicom]` section: the DICOM server."""

    ae_title: AETitle
    host: IPvAnyAddress
    port: Port
    allowed_callers: tuple[AETitle, ...]
    tls: bool
    client_certificates: bool
    max_associations: int = Field(ge=1)
    idle_seconds: Timeout
    max_object_mb: int = Field(ge=1)

    @model_validator(mode="after")
    def _check_access_control(self) -> Self:
        if not self.host.is_loopback and not self.allowed_callers:
            raise ValueError("a host other than loopback needs allowed_callers")
        return self


class User(Record):
    """An account that authenticates with a password."""

    name: Name
    role: Role
    password_hash: str = Field(pattern=r"^scrypt:[0-9a-f]{32}:[0-9a-f]{128}$")


class Token(Record):
    """An account that authenticates with a bearer token."""

    name: Name
    role: Role
    token_hash: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")


class HttpSettings(Record):
    """The `[http]` section: the API and dashboard server."""

    host: IPvAnyAddress
    port: Port
    tls: bool
    host_names: tuple[str, ...]
    session_hours: float = Field(gt=0)
    users: tuple[User, ...] = ()
    tokens: tuple[Token, ...] = ()

    @property
    def needs_credentials(self) -> bool:
        """Whether any user or token is configured."""
        return bool(self.users or self.tokens)

    @property
    def local_url(self) -> str:
        """The service's URL for clients on the same machine."""
        host = str(self.host)
        if self.host.is_unspecified:
            host = "127.0.0.1" if self.host.version == 4 else "::1"
        return self.build_url(host)

    def build_url(self, host: str) -> str:
        """Return the service's base URL with the name or address `host`."""
        scheme, host = "https" if self.tls else "http", f"[{host}]" if ":" in host else host
        return f"{scheme}://{host}:{self.port}"

    @model_validator(mode="after")
    def _check_access_control(self) -> Self:
        if not self.host.is_loopback and not self.needs_credentials:
            raise ValueError(
                "a host other than loopback needs users or tokens; `scanwarden credentials` "
                "makes them"
            )
        names = [account.name for account in self.users] + [account.name for account in self.tokens]
        if len(set(names)) < len(names):
            raise ValueError("two users or tokens have the same name")
        return self


class Peer(Record):
    """Another DICOM node."""

    name: Name
    ae_title: AETitle
    host: str = Field(min_length=1)
    port: Port
    tls: bool = False


class PullSource(Peer):
    """A DICOM node to retrieve studies from, by C-GET or C-MOVE."""

    method: Literal["get", "move"] = "get"


class Destination(Record):
    """A receiver of results: a DICOM node, or a DICOMweb `url`."""

    name: Name
    ae_title: AETitle | None = None
    host: str | None = Field(default=None, min_length=1)
    port: Port | None = None
    tls: bool = False
    url: HttpUrl | None = None
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    objects: tuple[ResultKind, ...] = (
        ResultKind.SR,
        ResultKind.PDF,
        ResultKind.SEG,
        ResultKind.KOS,
    )
    verdicts: tuple[Verdict, ...] = (Verdict.PASS, Verdict.REVIEW, Verdict.FAIL, Verdict.ERROR)
    include_pulled: bool = False

    @property
    def peer(self) -> PullSource:
        """The DICOM node of a destination that has no `url`."""
        return PullSource.model_validate(self.model_dump(include=set(Peer.model_fields)))

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        given = [part is not None for part in (self.ae_title, self.host, self.port)]
        if any(given) if self.url else not all(given):
            raise ValueError("expected either ae_title, host and port, or else a url")
        if self.url and self.tls and self.url.scheme != "https":
            raise ValueError("with tls, the url must begin with https")
        if not self.url and (self.username or self.password or self.token):
            raise ValueError("username, password and token go with a url")
        return self
