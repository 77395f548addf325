"""All route, measurement and finding definitions, by name."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from scanwarden.analysis.analyzer import Analyzer
from scanwarden.analysis.definitions import (
    FindingDefinition,
    MeasurementDefinition,
    RouteDefinition,
    TrendDefinition,
)
from scanwarden.analysis.formatting import find_definition
from scanwarden.analysis.results import StageResult
from scanwarden.schemas.report import Route


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """The source of labels, units, codes, columns, trends and default limits."""

    routes: dict[Route, RouteDefinition]
    measurements: dict[str, MeasurementDefinition]
    findings: dict[str, FindingDefinition]
    trends: dict[str, TrendDefinition]
    default_limits: dict[str, dict[str, float | None]]  # by settings section, then key

    def get_measurement(self, name: str) -> MeasurementDefinition:
        """Return the definition of `name`, or a plain one if it has none."""
        return find_definition(name, self.measurements.values())

    def get_finding(self, code: str) -> FindingDefinition:
        """Return the definition of `code`. A stored report may have a removed analyzer's."""
        return self.findings.get(code) or FindingDefinition(code, "", quotes_input=True)

    def validate_result(self, result: StageResult) -> None:
        """Raise `ValueError` if `result` has an undefined measurement or finding."""
        codes = {finding.code for finding in result.findings} - self.findings.keys()
        if undefined := codes | (result.measurements.keys() - self.measurements.keys()):
            raise ValueError(f"Measurements or findings are undefined: {sorted(undefined)}.")


def build_catalog(
    analyzers: Sequence[Analyzer[Any]],
    check_measurements: Sequence[MeasurementDefinition],
    check_findings: Sequence[FindingDefinition],
) -> Catalog:
    """Collect the definitions. Raises `ValueError` if two with one name differ."""
    measurements = [*(m for a in analyzers for m in a.measurements), *check_measurements]
    findings = [
        *check_findings,
        *(finding for analyzer in analyzers for finding in analyzer.findings),
        *(measurement.limit.finding for measurement in measurements if measurement.limit),
    ]
    default_limits: dict[str, dict[str, float | None]] = {}
    for analyzer in analyzers:
        if limits := {m.limit_key: m.limit.default_value for m in analyzer.measurements if m.limit}:
            section = default_limits.setdefault(analyzer.settings_section or analyzer.name, {})
            section.update(limits, **analyzer.limit_defaults)
    return Catalog(
        routes=_index_definitions((d for a in analyzers for d in a.routes), lambda d: d.route),
        measurements=_index_definitions(measurements, lambda d: d.name),
        findings=_index_definitions(findings, lambda d: d.code),
        trends={m.name: m.trend for m in measurements if m.trend},
        default_limits=default_limits,
    )


def _index_definitions[K, D](definitions: Iterable[D], get_key: Callable[[D], K]) -> dict[K, D]:
    indexed: dict[K, D] = {}
    for definition in definitions:
        if indexed.setdefault(get_key(definition), definition) is not definition:
            raise ValueError(f"{get_key(definition)} has two definitions.")
    return indexed
