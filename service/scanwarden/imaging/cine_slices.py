"""Separates the acquisitions of one cine slice that a series repeats."""

from collections.abc import Sequence

from scanwarden.imaging.instance import Frame

MIN_PHASES = 6
# Fractions of the heartbeat within which an acquisition starts, and of the longest acquisition's
# phases that it needs in order not to count as aborted.
_MAX_START_FRACTION, _MIN_PHASE_FRACTION = 0.25, 0.75


def split_acquisitions(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Return the acquisitions in the `frames` of one slice, oldest first, each in phase order.

    An aborted acquisition is omitted.
    """
    if any(frame.trigger_time is None for frame in frames):
        return [sorted(frames, key=lambda frame: (frame.instance_number, frame.index))]
    in_phase_order = sorted(frames, key=_get_trigger_time)
    if len(frames) == frames[0].stated_phases:
        return [in_phase_order]
    # AcquisitionNumber counts either the acquisitions or, in Siemens XA, the phases.
    for counters in (slice(None), slice(-1, None)):
        ordered = sorted(frames, key=lambda f: (f.acquired_at, f.counters[counters], f.index))
        runs = _split_at_trigger_resets(ordered)
        if _are_heartbeats(runs):
            min_length = _MIN_PHASE_FRACTION * max(map(len, runs))
            return [run for run in runs if len(run) >= min_length]
    return [in_phase_order]


def compute_trigger_span(frames: Sequence[Frame]) -> float:
    """Return the milliseconds between the earliest and the latest trigger time of `frames`."""
    times = list(map(_get_trigger_time, frames))
    return max(times) - min(times)


def _get_trigger_time(frame: Frame) -> float:
    return frame.trigger_time or 0


def _split_at_trigger_resets(frames: Sequence[Frame]) -> list[list[Frame]]:
    runs: list[list[Frame]] = []
    for frame in frames:
        if not runs or _get_trigger_time(frame) < _get_trigger_time(runs[-1][-1]):
            runs.append([])
        runs[-1].append(frame)
    return runs


def _are_heartbeats(runs: Sequence[Sequence[Frame]]) -> bool:
    """Return False if the `runs` result from counters that are not in phase order."""
    starts, longest = [_get_trigger_time(run[0]) for run in runs], max(runs, key=len)
    return (
        len(runs) > 1
        and len(longest) >= MIN_PHASES
        and sum(len(run) < MIN_PHASES for run in runs) <= 1
        and max(starts) - min(starts) <= _MAX_START_FRACTION * compute_trigger_span(longest)
    )
