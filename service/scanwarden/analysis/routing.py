"""Decides which analyzer is offered a scan. The pixels may still contradict the route."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydicom import uid

from scanwarden.analysis.analyzer import Analyzer, Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.definitions import RouteDefinition
from scanwarden.analysis.results import AnalyzerResult, Skipped
from scanwarden.analysis.volume_routing import explain_non_acquisition_file, route_acquisition_file
from scanwarden.errors import InputError
from scanwarden.imaging.completeness import is_localizer
from scanwarden.imaging.header import matches_all
from scanwarden.imaging.image_type import is_derived, read_component
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.stack import Stack, is_mr_image
from scanwarden.schemas.report import Route, Severity


def find_fixed_route(context: ScanContext, routes: Sequence[RouteDefinition]) -> Match | None:
    """Return the route that a site rule, a file name or the image type fixes, if any."""
    scan = context.scan
    if isinstance(scan, Stack) and scan.layout and is_mr_image(scan):
        for rule in context.settings.routing.rules:
            texts = {key: context.header.get_text(key) for key in rule.match}
            if matches_all(rule.match.items(), texts):
                reason = f"The site rule '{rule.name}' routes it to {rule.route}."
                return Match(rule.route, reason, expects_anatomy=True)
    if explanation := explain_non_acquisition(context):
        return Match(Route.NONE, explanation)
    if isinstance(scan, NiftiScan):
        return route_acquisition_file(scan, routes)
    if is_localizer(scan):
        return Match(Route.NONE, "It is a localizer, or one of several planes in a series.")
    return None


def explain_non_acquisition(context: ScanContext) -> str | None:
    """Return why the scan is not an MR acquisition with magnitude pixels, or None if it is one."""
    if isinstance(stack := context.scan, NiftiScan):
        header = context.header
        return explain_non_acquisition_file(Path(stack.path), header) or _explain_image_type(
            read_component(header), is_computed=is_derived(header, needs_timing=False)
        )
    layout, sop_class = stack.layout, stack.members[0].sop_class
    class_name = uid.UID(sop_class).name if sop_class else "unknown"
    if layout is None and stack.damaged:
        return "It could not be read."
    if layout is None:
        return f"It is not an image, but an object of class {class_name}."
    if not is_mr_image(stack):
        return f"It is not an MR acquisition, but an image of class {class_name}."
    return _explain_image_type(layout.component, is_computed=layout.is_derived)


def match_analyzer(
    analyzer: Analyzer[Any], context: ScanContext, fixed_match: Match | None
) -> Match | Skipped:
    """Return whether `analyzer` takes the scan. `fixed_match` overrides one with routes."""
    if fixed_match is None or not analyzer.routes:
        return analyzer.match_scan(context)
    if any(definition.route is fixed_match.route for definition in analyzer.routes):
        return fixed_match
    return Skipped(reason=fixed_match.reason, is_route_reason=fixed_match.route is Route.NONE)


def require_match(
    context: ScanContext,
    route: Route,
    routes: Sequence[RouteDefinition],
    match_scan: Callable[[ScanContext], Match | Skipped],
) -> Match:
    """Return the match of a scan that is to train `route`, or raise `InputError`."""
    match = find_fixed_route(context, routes) or match_scan(context)
    if isinstance(match, Match) and match.route in (None, route):
        return match
    raise create_rejection(context, route, Skipped(reason=match.reason))


def create_rejection(
    context: ScanContext, route: Route, result: AnalyzerResult | Skipped
) -> InputError:
    """Return the error that says why `result` gives no training sample for `route`."""
    findings = [*context.list_integrity_findings(), *result.findings]
    if problems := [finding for finding in findings if finding.severity is not Severity.INFO]:
        return InputError(problems[0].message)
    return InputError(f"Its route is not {route}. {result.reason}")


def _explain_image_type(component: str, *, is_computed: bool) -> str | None:
    if is_computed:
        return "It is a derived image, not an acquisition."
    if component in ("fat", "opposed-phase"):
        return f"It is the {component} image of a Dixon scan, which is not graded."
    if component not in ("magnitude", "water"):
        article = "an" if component == "imaginary" else "a"
        return f"It is {article} {component} image, not a magnitude image."
    return None
