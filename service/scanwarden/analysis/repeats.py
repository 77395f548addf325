"""Finds the series of an exam that were acquired again."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from scanwarden.analysis.common_definitions import INCOMPLETE
from scanwarden.schemas.records import Record
from scanwarden.schemas.report import CheckStatus, Report, Setting
from scanwarden.schemas.review import Ruling
from scanwarden.schemas.series_details import SeriesDetails
from scanwarden.utils.search_text import fold_text

_REPEAT_MARKER = re.compile(
    r"(?:repeat(?:ed)?|(?<![a-z])(?:rpt|rept?|redo|rescan|rerun|retry|again|bis|wdh|wiederholung"
    r"|herhaling|repetid[oa])(?![a-z]))(?:[\W_]*[1-9](?![a-z\d.]))?"
)
_COUNTER_SUFFIX = re.compile(r"[\s_#(-]+[2-9][\W_]*$")
# The time points of a dynamic study, and the runs of a task, share a name by design.
_SERIAL_NAME = re.compile(r"dyn|dce|perf|twist|(?<![a-z])run(?![a-z])")
# The relative difference up to which two series have the same contrast. Scanners adapt TR.
_TOLERANCES = {"te_ms": 0.15, "tr_ms": 0.35, "ti_ms": 0.1, "flip_deg": 0.2}
_EXACT_PARAMETERS = ("b_values", "phase_polarity", "orientation")
_MAX_ANGLE_DEGREES = 25
_MAX_SHIFT_FRACTION = 0.25  # of the field of view; stations of a spine or a body are further apart
_MIN_IMAGE_FRACTION = 0.75
_MAX_INTERVAL_SECONDS = 30 * 60
# A repeat is within this many stacks of the same name, which keeps the search linear.
_MAX_DISTANCE = 32


class SeriesSignature(Record):
    """What is compared to decide whether one stack repeats another."""

    details: SeriesDetails
    parameters: dict[str, Setting]
    deviating_parameters: tuple[str, ...]
    checks_not_run: tuple[str, ...]
    is_derived: bool


class Candidate(NamedTuple):
    """A stack of an exam, with its current faults and decision."""

    report_id: str
    series_uid: str | None
    number: int | None
    description: str
    faults: Sequence[str]
    decision: str | None
    is_unchecked: bool
    signature: SeriesSignature


class RepeatResult(NamedTuple):
    """Whether a stack was acquired again."""

    protocol: str  # the shortest description among the series of its name
    is_discarded: bool  # it was acquired again, whether or not successfully
    repeated_by: str | None  # the report of the first successful repeat


def build_signature(report: Report, details: SeriesDetails) -> SeriesSignature:
    """Return the signature of the stack with `report` and `details`."""
    parameters = report.protocol.parameters if report.protocol else {}
    return SeriesSignature(
        details=details,
        parameters={
            k: parameters[k] for k in (*_TOLERANCES, *_EXACT_PARAMETERS) if k in parameters
        },
        deviating_parameters=tuple(fault.parameter for fault in report.faults if fault.parameter),
        checks_not_run=tuple(check.name for check in report.list_checks(CheckStatus.NOT_RUN)),
        is_derived=bool(report.protocol and report.protocol.is_derived),
    )


def find_repeats(candidates: Sequence[Candidate]) -> dict[str, RepeatResult]:
    """Return the result of each of an exam's `candidates` by report id, whatever their order."""
    names = {_normalize_name(item.description) for item in candidates}
    groups = defaultdict(list)
    for item in sorted(candidates, key=lambda item: (item.number or 0, item.report_id)):
        # "T1_2" repeats "T1", but "station_2" does not repeat "station_1".
        uncounted = _normalize_name(_COUNTER_SUFFIX.sub("", item.description))
        groups[uncounted if uncounted in names else _normalize_name(item.description)].append(item)
    results = {}
    for group in groups.values():
        protocol = min((item.description for item in group), key=lambda text: (len(text), text))
        for index, item in enumerate(group):
            neighbors = group[max(index - _MAX_DISTANCE, 0) : index + _MAX_DISTANCE + 1]
            results[item.report_id] = RepeatResult(protocol, *_match_repeats(item, neighbors))
    return results


def estimate_duration_seconds(item: Candidate, starts: Iterable[datetime]) -> float | None:
    """Return the duration in the header, or else the interval to the next of `starts`."""
    details = item.signature.details
    if details.duration_seconds or not details.started_at:
        return details.duration_seconds
    intervals = ((start - details.started_at).total_seconds() for start in starts)
    return min((value for value in intervals if 0 < value <= _MAX_INTERVAL_SECONDS), default=None)


def _match_repeats(item: Candidate, others: Sequence[Candidate]) -> tuple[bool, str | None]:
    """Return whether any of `others` repeats `item`, and the first that makes up for its fault."""
    if not _is_faulty(item):
        return any(_has_marker(other) and _is_repeat(item, other) for other in others), None
    repeats = [other for other in others if _is_repeat(item, other)]
    return bool(repeats), next((x.report_id for x in repeats if _is_successful(item, x)), None)


def _normalize_name(description: str) -> str:
    """Keep + and *, as in "T1 +C" and "T2*"."""
    return re.sub(r"[^\w+*]|_", "", _REPEAT_MARKER.sub("", fold_text(description)))


def _has_marker(item: Candidate) -> bool:
    return bool(_REPEAT_MARKER.search(item.description.casefold()))


def _is_faulty(item: Candidate) -> bool:
    """A fault of the scanner does not count, since every repeat shares it."""
    has_fault = any(not code.startswith("scanner.") for code in item.faults)
    return has_fault or item.decision == Ruling.REJECTED


def _is_repeat(first: Candidate, second: Candidate) -> bool:
    """Return whether `second` acquires again what `first`, of the same name, acquired."""
    a, b = first.signature, second.signature
    is_serial = _SERIAL_NAME.search(first.description.casefold()) and not _has_marker(second)
    is_identifiable = first.description or {"te_ms", "tr_ms"} <= a.parameters.keys()
    return (
        first.series_uid != second.series_uid
        and bool(is_identifiable and not is_serial)
        and _is_later(first, second)
        and a.details.has_contrast_agent == b.details.has_contrast_agent
        and a.details.contrast_volume_ml == b.details.contrast_volume_ml
        and a.details.image_type == b.details.image_type
        and _has_same_parameters(a, b)
        and _has_same_position(a.details, b.details)
    )


def _is_later(first: Candidate, second: Candidate) -> bool:
    starts = first.signature.details.started_at, second.signature.details.started_at
    if starts[0] and starts[1] and starts[0] != starts[1]:
        return starts[0] < starts[1]
    if first.number is not None and second.number is not None and first.number != second.number:
        return first.number < second.number
    return _has_marker(second) and not _has_marker(first)


def _has_same_parameters(a: SeriesSignature, b: SeriesSignature) -> bool:
    """A parameter that is off protocol in either series may differ: the repeat corrects it."""
    exempt = {*a.deviating_parameters, *b.deviating_parameters}
    for name in (a.parameters.keys() & b.parameters.keys()) - exempt:
        x, y = a.parameters[name], b.parameters[name]
        if isinstance(x, int | float) and isinstance(y, int | float):
            if not math.isclose(x, y, rel_tol=_TOLERANCES[name]):
                return False
        # The angle between normals is exact, whereas the name changes at a threshold.
        elif x != y and not (name == "orientation" and a.details.normal and b.details.normal):
            return False
    return True


def _has_same_position(a: SeriesDetails, b: SeriesDetails) -> bool:
    if not (a.normal and b.normal and a.center_mm and b.center_mm and a.field_of_view_mm):
        return True
    is_parallel = abs(np.dot(a.normal, b.normal)) >= math.cos(math.radians(_MAX_ANGLE_DEGREES))
    # After repositioning, coordinates are in another frame of reference and cannot be compared.
    is_near = math.dist(a.center_mm, b.center_mm) <= _MAX_SHIFT_FRACTION * a.field_of_view_mm
    return bool(is_parallel) and (is_near or a.frame_of_reference != b.frame_of_reference)


def _is_successful(first: Candidate, repeat: Candidate) -> bool:
    """A repeat counts only if it is whole, and the checks that flagged `first` ran on it."""
    if repeat.decision:
        return repeat.decision == Ruling.ACCEPTED
    counts = first.signature.details.image_count, repeat.signature.details.image_count
    # Few headers state a slice count, so completeness is judged by the count of `first`.
    min_fraction = 1 if INCOMPLETE.code in first.faults else _MIN_IMAGE_FRACTION
    checks_not_run = set(repeat.signature.checks_not_run) - {INCOMPLETE.code}
    return (
        not _is_faulty(repeat)
        and counts[1] >= min_fraction * counts[0]
        and (first.is_unchecked or not repeat.is_unchecked)
        and checks_not_run.isdisjoint(first.faults)
    )
