"""Withholds the results that lossy compression falsifies."""

from dataclasses import replace

from scanwarden.analysis.common_definitions import LOSSY
from scanwarden.analysis.results import StageResult
from scanwarden.pipeline.registry import CATALOG

_REASON = "lossy compression has changed the pixels"


def withhold_lossy_results(result: StageResult) -> StageResult:
    """If `result` has `input.lossy`, remove what depends on noise or texture."""
    if all(finding.code != LOSSY.code for finding in result.findings):
        return result
    measurements, withheld_codes, kept_codes = dict(result.measurements), set[str](), set[str]()
    for name, item in result.measurements.items():
        definition = CATALOG.get_measurement(name)
        if definition.needs_lossless:
            measurements[name] = item.model_copy(update={"value": None, "reason": _REASON})
        if definition.limit and item.is_outside_range:
            codes = withheld_codes if definition.needs_lossless else kept_codes
            codes.add(definition.limit.finding.code)
    return replace(
        result,
        measurements=measurements,
        findings=[f for f in result.findings if f.code not in withheld_codes - kept_codes],
        sample=None,
        texture=None,
        predicted_scanner=None,
    )
