"""Settings: config/default.toml, overridden by a file, then the environment, then flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeFloat, ValidationError, create_model, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)
from pydantic_settings import SettingsError as EnvironmentValueError

from scanwarden import resources
from scanwarden.errors import SettingsError
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.settings.analysis import AnalysisSettings, RoutingSettings, ScannerAlias
from scanwarden.settings.network import (
    Destination,
    DicomSettings,
    HttpSettings,
    PullSource,
    TlsSettings,
)
from scanwarden.settings.service import (
    AlertSettings,
    AssemblySettings,
    BaselineSettings,
    ClusterSettings,
    LoggingSettings,
    OutboxSettings,
    StorageSettings,
    WorkerSettings,
)
from scanwarden.utils.toml_files import format_validation_error, read_toml

ENV_PREFIX = "SCANWARDEN_"


class _Sections(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", env_prefix=ENV_PREFIX, env_nested_delimiter="__"
    )

    storage: StorageSettings
    dicom: DicomSettings
    http: HttpSettings
    assembly: AssemblySettings
    workers: WorkerSettings
    analysis: AnalysisSettings
    baselines: BaselineSettings
    alerts: AlertSettings
    outbox: OutboxSettings
    logging: LoggingSettings
    cluster: ClusterSettings = ClusterSettings()
    tls: TlsSettings = TlsSettings()
    destinations: tuple[Destination, ...] = ()
    sources: tuple[PullSource, ...] = ()
    routing: RoutingSettings = RoutingSettings()
    scanners: tuple[ScannerAlias, ...] = ()

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for names in (self.receivers, [source.name for source in self.sources]):
            if len(set(names)) < len(names):
                raise ValueError("two destinations, channels or sources have the same name")
        if (self.dicom.tls or self.http.tls) and not self.tls.certificate:
            raise ValueError("dicom.tls and http.tls need tls.certificate")
        if self.dicom.tls and self.dicom.client_certificates and not self.tls.trusted:
            raise ValueError("dicom.client_certificates needs tls.trusted")
        return self

    @property
    def receivers(self) -> list[str]:
        """The names of all destinations and alert channels."""
        return [d.name for d in self.destinations] + [c.name for c in self.alerts.channels]


class Settings(_Sections):
    """The result of `load_settings`. config/default.toml explains each key."""

    limits: dict[str, dict[str, float]]  # the analyzers' sections, without unset keys

    @property
    def analysis_digest(self) -> str:
        """A digest of every setting that a report depends on."""
        return compute_digest(self.analysis, self.limits, self.routing, self.scanners)


def read_settings(
    path: str | os.PathLike[str] | None,
    flags: Mapping[str, Mapping[str, object]],
    default_limits: Mapping[str, Mapping[str, float | None]],
    *,
    use_environment: bool,
) -> Settings:
    """Merge the sources. `default_limits` adds its sections; a flag that is None is ignored."""
    files = [read_toml(Path(file)) for file in (path, resources.DEFAULT_SETTINGS_PATH) if file]
    overrides = {
        section: {key: value for key, value in values.items() if value is not None}
        for section, values in flags.items()
    }

    class Layered(_Sections):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: object, **__: object
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return (
                InitSettingsSource(cls, overrides),
                *([EnvSettingsSource(cls)] if use_environment else []),
                *(InitSettingsSource(cls, file) for file in files),
            )

    sections: dict[str, Any] = {name: _define_section(x) for name, x in default_limits.items()}
    model = create_model("Layered", __base__=Layered, **sections)
    _reject_unknown_variables(tuple(model.model_fields))
    try:
        values = dict(model())
        limits = {name: values.pop(name).model_dump(exclude_none=True) for name in default_limits}
        # A local class cannot be pickled for the workers.
        return Settings.model_construct(**values, limits=limits)
    except ValidationError as error:
        raise SettingsError(f"Invalid settings. {format_validation_error(error)}.") from None
    except EnvironmentValueError as error:
        raise SettingsError(f"A {ENV_PREFIX} variable is not valid JSON: {error}") from None


def _define_section(defaults: Mapping[str, float | None]) -> tuple[type[Record], Record]:
    fields: dict[str, Any] = {
        key: (NonNegativeFloat | None, None) if x is None else (NonNegativeFloat, float(x))
        for key, x in defaults.items()
    }
    section = create_model("Limits", __base__=Record, **fields)
    return section, section()


def _reject_unknown_variables(sections: tuple[str, ...]) -> None:
    # Other prefixed variables are allowed: container platforms derive some from service names.
    for variable in os.environ:
        if variable.upper().startswith(ENV_PREFIX):
            name = variable[len(ENV_PREFIX) :].lower()
            is_setting = "__" in name or name.startswith(sections)
            if is_setting and name.split("__")[0] not in sections:
                raise SettingsError(
                    f"{variable} is not a setting. Write {ENV_PREFIX}<SECTION>__<KEY>, "
                    "with two underscores after the section."
                )
