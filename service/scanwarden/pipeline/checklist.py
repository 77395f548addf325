"""Lists what was checked in a scan, and what was not."""

from scanwarden.analysis.results import StageResult
from scanwarden.checks.definitions import UNCHECKED
from scanwarden.pipeline.causes import find_explained_codes
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import PIXEL_CHECK, Check, CheckStatus, Severity


def build_checks(result: StageResult, unmeasured_reason: str | None) -> tuple[Check, ...]:
    """Return the checks of `result`. `unmeasured_reason` is why no analyzer measured the pixels."""
    reasons = {} if unmeasured_reason is None else {PIXEL_CHECK: unmeasured_reason}
    stages = _list_limit_checks(result).merge(result)
    checks = {definition.code: reason for definition, reason in stages.checks.items()}
    if unchecked := [item.message for item in result.findings if item.code == UNCHECKED.code]:
        checks[UNCHECKED.code] = " ".join(unchecked)
    causes, messages = find_explained_codes(result.findings), dict[str, str]()
    for finding in result.findings:
        if finding.severity is not Severity.INFO:
            messages.setdefault(finding.code, finding.message)
        elif finding.code in causes and finding.code in checks:
            checks[finding.code] = f"{causes[finding.code]} makes its result unreliable"
    return tuple(
        build_check(name, (reasons | checks).get(name), messages.get(name))
        for name in reasons | checks | messages
    )


def _list_limit_checks(result: StageResult) -> StageResult:
    stages = StageResult()
    for name, item in result.measurements.items():
        if limit := CATALOG.get_measurement(name).limit:
            has_limit = (item.low, item.high) != (None, None)
            reason = None if has_limit else "no limit applies to this kind of scan"
            checks = {limit.finding: item.reason if item.value is None else reason}
            stages = StageResult(checks=checks).merge(stages)
    return stages


def build_check(name: str, not_run_reason: str | None, flagged_message: str | None) -> Check:
    """Return the check `name`. It has passed if both texts are None."""
    if flagged_message:
        return Check(name=name, status=CheckStatus.FLAGGED, reason=flagged_message)
    status = CheckStatus.PASSED if not_run_reason is None else CheckStatus.NOT_RUN
    return Check(name=name, status=status, reason=not_run_reason)
