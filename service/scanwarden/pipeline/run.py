"""The analysis pipeline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.integrity import report_unreadable_files
from scanwarden.analysis.results import AnalyzerResult, Skipped, StageResult
from scanwarden.analysis.routing import find_fixed_route, match_analyzer
from scanwarden.checks.compliance import drop_distant_protocols
from scanwarden.checks.header_consistency import check_header
from scanwarden.checks.identifiers import check_identifiers
from scanwarden.checks.input_files import check_input
from scanwarden.checks.protocol import check_protocols
from scanwarden.checks.scanner import check_scanner
from scanwarden.checks.series import Series, describe_series
from scanwarden.checks.surplus import check_surplus
from scanwarden.checks.unrecognized import UNRECOGNIZED_REASON, check_unrecognized
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.unread import UnrecognizedStack
from scanwarden.pipeline.causes import demote_explained_findings
from scanwarden.pipeline.lossy import withhold_lossy_results
from scanwarden.pipeline.models import Models
from scanwarden.pipeline.registry import ANALYZERS, CATALOG
from scanwarden.pipeline.reporting import build_failure_result, build_report, describe_failure
from scanwarden.schemas.report import Report, Route

_HEADERS_ONLY_REASON = "A protocol check takes the route from the header, and reads no pixels."


class Analysis(NamedTuple):
    """A report, and the merged stage results with its artifacts and baseline data."""

    report: Report
    result: StageResult


def run_pipeline(context: ScanContext, models: Models, supersedes: str | None = None) -> Analysis:
    """Analyze a scan. `supersedes` is the id of the report that this one replaces."""
    if isinstance(scan := context.scan, UnrecognizedStack):
        return _analyze_unrecognized(scan, context, supersedes)
    analyzer_results = list(_run_analyzers(context, models))
    route, reason = _select_route(analyzer_results)
    series = describe_series(context, route)
    stages = [
        _check_site_protocols(context, series),
        check_input(context),
        *analyzer_results,
        check_surplus(context),
        check_identifiers(context),
    ]
    result = withhold_lossy_results(reduce(StageResult.merge, stages))
    result = demote_explained_findings(result)
    result = result.merge(check_header(context, series, result.predicted_scanner))
    result = result.merge(check_scanner(context, series, result, CATALOG))
    analyzer = next((r.analyzer for r in context.earlier_results if r.has_judged_pixels), None)
    report = build_report(
        context.scan, route, reason, result, context.settings, supersedes, analyzer
    )
    return Analysis(report, result)


def run_protocol_check(context: ScanContext) -> Report:
    """Return the report of the protocol stage alone. It reads headers, and no pixels."""
    if isinstance(scan := context.scan, UnrecognizedStack):
        return _analyze_unrecognized(scan, context, None).report
    route = propose_route(context)
    result = _check_site_protocols(context, describe_series(context, route))
    if isinstance(scan, Stack):  # its integrity findings would decode the images
        unreadable = list(report_unreadable_files(list(scan.damaged)))
    else:
        unreadable = context.list_integrity_findings()
    result = result.merge(StageResult(findings=unreadable))
    return build_report(scan, route, _HEADERS_ONLY_REASON, result, context.settings, None)


def propose_route(context: ScanContext) -> Route:
    """Return the route that the headers alone suggest."""
    fixed = find_fixed_route(context, list(CATALOG.routes.values()))
    matches = (match_analyzer(analyzer, context, fixed) for analyzer in ANALYZERS)
    return next((m.route for m in matches if isinstance(m, Match) and m.route), Route.NONE)


def _analyze_unrecognized(
    stack: UnrecognizedStack, context: ScanContext, supersedes: str | None
) -> Analysis:
    result, reason = check_unrecognized(stack), UNRECOGNIZED_REASON
    report = build_report(stack, Route.NONE, reason, result, context.settings, supersedes)
    return Analysis(report, result)


def _check_site_protocols(context: ScanContext, series: Series | None) -> StageResult:
    site = replace(context.site, protocols=drop_distant_protocols(context.site.protocols, series))
    return check_protocols(series, site, context.settings.analysis.exam_keywords)


def _run_analyzers(context: ScanContext, models: Models) -> Iterator[AnalyzerResult | Skipped]:
    fixed, is_taken = find_fixed_route(context, list(CATALOG.routes.values())), False
    for analyzer in ANALYZERS:
        if analyzer.is_exclusive and is_taken:
            continue
        try:
            match = match_analyzer(analyzer, context, fixed)
            own_models = models.by_analyzer[analyzer.name]
            result = (
                analyzer.analyze_scan(context, match, own_models)
                if isinstance(match, Match)
                else match
            )
        except Exception as error:
            result = build_failure_result(describe_failure(error))
        if isinstance(result, AnalyzerResult):
            context.earlier_results.append(result := replace(result, analyzer=analyzer.name))
        is_taken |= analyzer.is_exclusive and isinstance(result, AnalyzerResult)
        yield result


def _select_route(results: Sequence[AnalyzerResult | Skipped]) -> tuple[Route, str]:
    """The first result with a route sets it. Without one, the last reason explains why."""
    reason = "No analyzer takes it."
    for result in results:
        if isinstance(result, Skipped):
            reason = result.reason if result.is_route_reason else reason
        elif result.route is not Route.NONE:
            return result.route, result.reason or reason
        else:
            reason = result.reason or reason
    return Route.NONE, reason
