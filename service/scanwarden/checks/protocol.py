"""The pipeline stage that checks a series against its protocols."""

from collections.abc import Sequence
from functools import lru_cache

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.results import StageResult
from scanwarden.analysis.site import BaselineModel, Site
from scanwarden.checks.compliance import (
    find_protocol_deviations,
    is_protocol_applicable,
    select_rules,
)
from scanwarden.checks.definitions import DEVIATION
from scanwarden.checks.exam_protocols import (
    DEFAULT_EXAM_KEYWORDS,
    DESCRIPTION_KEY,
    compute_exam_digest,
    is_localizer_name,
    remove_duplicates,
)
from scanwarden.checks.protocol_files import load_protocol
from scanwarden.checks.series import Series
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation
from scanwarden.schemas.report import Acquisition

_load_cached_protocol = lru_cache(maxsize=1024)(load_protocol)


def check_protocols(
    series: Series | None, site: Site, exam_keywords: Sequence[str] = DEFAULT_EXAM_KEYWORDS
) -> StageResult:
    """Check `series` against the protocol files, or else against the learned protocol."""
    if series is None:
        return StageResult(checks={DEVIATION: "it has no readable MR header or BIDS sidecar"})
    applicable = remove_duplicates(
        protocol for protocol in site.protocols if is_protocol_applicable(protocol, series)
    )
    findings = [
        finding for protocol in applicable for finding in find_protocol_deviations(protocol, series)
    ]
    is_approved = any(protocol.parameters or protocol.variants for protocol in applicable)
    observations, model_versions = {}, {}
    if not (is_approved or series.is_derived or series.is_localizer):
        observation = observe_series(series, exam_keywords)
        if not is_named_localizer(series):
            observations[BaselineKind.PROTOCOL] = observation
        if learned := _select_baseline(site, compute_exam_digest(observation.parameters)):
            applicable.append(protocol := _load_cached_protocol(learned.path))
            findings += (
                finding.model_copy(update={"severity": learned.cap_severity(finding.severity)})
                for finding in find_protocol_deviations(protocol, series)
            )
            is_approved, model_versions["protocol_baseline"] = learned.is_approved, learned.name
    acquisition = Acquisition(
        parameters=dict(series.parameters),
        is_derived=series.is_derived,
        checked_against=tuple(protocol.name for protocol in applicable),
    )
    return StageResult(
        findings=findings,
        checks={DEVIATION: _explain_unchecked(applicable, series)},
        model_versions=model_versions,
        observations=observations,
        acquisition=acquisition,
        follows_approved_protocol=is_approved,
    )


def observe_series(series: Series, exam_keywords: Sequence[str]) -> BaselineObservation:
    """Return the observation of `series`, with its description and its `exam_keywords`."""
    observation = series.observation
    texts = {key: series.header.get_text(key) for key in (DESCRIPTION_KEY, *exam_keywords)}
    parameters = observation.parameters | {key: text for key, text in texts.items() if text}
    return observation.model_copy(update={"parameters": parameters})


def is_named_localizer(series: Series) -> bool:
    """Return whether the name of `series` is that of a localizer or a calibration scan."""
    name = series.get_parameter(DESCRIPTION_KEY) or series.get_parameter("protocol_name")
    return is_localizer_name(str(name or ""))


def _select_baseline(site: Site, exam: str) -> BaselineModel | None:
    """Prefer an approved baseline, then that of `exam` to one of release 0.1.0, which has none."""
    candidates = (
        baseline
        for baseline in site.baselines
        if baseline.kind is BaselineKind.PROTOCOL and baseline.exam in (exam, "")
    )
    return max(candidates, key=lambda item: (item.is_approved, item.exam), default=None)


def _explain_unchecked(protocols: Sequence[AcquisitionProtocol], series: Series) -> str | None:
    keys = [key for protocol in protocols for key in select_rules(protocol, series)]
    if not keys:
        return "no protocol applies to it"
    is_checked = any(map(series.count_values, keys))
    return (
        None if is_checked else "its header gives none of the parameters that its protocol checks"
    )
