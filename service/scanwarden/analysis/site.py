"""A site's protocols, baselines and scan histories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation
from scanwarden.schemas.report import Route, Severity


@dataclass(frozen=True, kw_only=True)
class BaselineModel:
    """One version of a site baseline. Its directory never changes."""

    kind: BaselineKind
    scanner: str
    route: Route
    name: str
    directory: Path
    is_approved: bool
    exam: str = ""  # see `BaselineRow.exam`

    @property
    def path(self) -> Path:
        """The protocol file, or the model's directory."""
        return self.directory / (
            "protocol.toml" if self.kind is BaselineKind.PROTOCOL else self.route
        )

    def cap_severity(self, severity: Severity) -> Severity:
        """Return `severity` if this version is approved, or else `info`."""
        return severity if self.is_approved else Severity.INFO


@dataclass(frozen=True, kw_only=True)
class History:
    """The latest scans of one scanner, route and protocol, in the order of their arrival."""

    in_baseline: Sequence[BaselineObservation] = ()  # the baseline was fitted on these
    since: Sequence[BaselineObservation] = ()  # received afterwards
    # The baseline includes a drift, or predates an accepted one, so its charts do not apply.
    is_baseline_outdated: bool = False


@dataclass(frozen=True, kw_only=True)
class Site:
    """The configured protocols, and the baselines and histories that apply to one scan."""

    protocols: Sequence[AcquisitionProtocol] = ()
    # For the scan's scanner and protocol, and for every route, since the pixels decide the route.
    baselines: Sequence[BaselineModel] = ()
    histories: Mapping[Route, History] = field(default_factory=dict)
    other_scanners: Sequence[BaselineModel] = ()
    scanner_names: Mapping[str, str] = field(default_factory=dict)  # by id, for messages

    def find_baseline(self, kind: BaselineKind, route: Route) -> BaselineModel | None:
        """Return the baseline of `kind` for `route`, if there is one."""
        return next((b for b in self.baselines if (b.kind, b.route) == (kind, route)), None)


NO_SITE = Site()
