"""The pipeline stage that compares a scan with its scanner's baseline and history."""

from collections.abc import Iterator, Sequence

from scanwarden.analysis.catalog import Catalog
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.measurements import build_measurements
from scanwarden.analysis.results import StageResult
from scanwarden.analysis.site import BaselineModel, History, Site
from scanwarden.checks.definitions import DRIFT, MISMATCH, SIGNATURE_DISTANCE
from scanwarden.checks.drift import detect_drift, detect_software_change
from scanwarden.checks.scanner_baseline import (
    find_closer_scanner,
    is_texture_outlier,
    load_cached_baseline,
)
from scanwarden.checks.series import Series
from scanwarden.ml.mahalanobis import RegularizedGaussian
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.report import Finding, Severity
from scanwarden.utils.arrays import Floats

# The `parameter` of a `scanner.mismatch` that comes from the texture.
TEXTURE_PARAMETER = "pixels"


def check_scanner(
    context: ScanContext, series: Series | None, result: StageResult, catalog: Catalog
) -> StageResult:
    """Check the texture and the trended measurements in `result` for a change."""
    if series is None:
        return StageResult()
    site, texture, findings, measurements = context.site, result.texture, list[Finding](), {}
    baseline = site.find_baseline(BaselineKind.SCANNER, series.route)
    fitted = load_cached_baseline(baseline.path) if baseline else None
    if baseline and fitted and fitted.texture_model and texture is not None:
        distance = {SIGNATURE_DISTANCE.name: fitted.texture_model.compute_distance(texture)}
        measurements = build_measurements([SIGNATURE_DISTANCE], distance)
        findings += _compare_texture(texture, result.findings, baseline, fitted.texture_model, site)
    measured = {**result.measurements, **measurements}.items()
    values = {
        name: m.value for name, m in measured if name in catalog.trends and m.value is not None
    }
    if not values:
        return StageResult()
    rounded = None if texture is None else tuple(texture.round(4).tolist())
    observation = series.observation.model_copy(update={"values": values, "texture": rounded})
    history = site.histories.get(series.route, History())
    for previous in observation.list_history([*history.in_baseline, *history.since])[-2:-1]:
        findings += detect_software_change(previous, observation)
    if baseline and fitted:
        severity, drift_p = (
            baseline.cap_severity(Severity.REVIEW),
            context.settings.analysis.drift_p,
        )
        drifts = detect_drift(fitted.charts, history, drift_p, catalog, observation)
        findings += (DRIFT.create(d.message, severity, d.measurement) for d in drifts)
        observation = observation.model_copy(
            update={"drifting": {d.measurement: d.message for d in drifts}}
        )
    return StageResult(
        findings=findings,
        measurements=measurements,
        checks={DRIFT: None if fitted else "the scanner has no baseline for this protocol yet"},
        model_versions={"scanner_baseline": baseline.name} if baseline else {},
        observations={BaselineKind.SCANNER: observation},
    )


def _compare_texture(
    texture: Floats,
    findings: Sequence[Finding],
    baseline: BaselineModel,
    model: RegularizedGaussian,
    site: Site,
) -> Iterator[Finding]:
    others = [
        (site.scanner_names.get(other.scanner, other.scanner), other_model)
        for other in site.other_scanners
        if other.route is baseline.route and (other.is_approved or not baseline.is_approved)
        if (other_model := load_cached_baseline(other.path).texture_model)
    ]
    name = site.scanner_names.get(baseline.scanner, baseline.scanner)
    summary = f"Its pixels do not look like this protocol's on scanner {name}"
    severity = baseline.cap_severity(Severity.REVIEW)
    index = find_closer_scanner(texture, model, [other_model for _, other_model in others])
    if index is not None:
        yield MISMATCH.create(
            f"{summary}, but like those of {others[index][0]}.", severity, TEXTURE_PARAMETER
        )
    # A quality finding explains an unusual texture already.
    elif is_texture_outlier(texture, model) and not any(
        f.code.startswith("quality.") for f in findings
    ):
        advice = "It may be from another scanner or coil, or have been processed."
        yield MISMATCH.create(f"{summary}. {advice}", severity, TEXTURE_PARAMETER)
