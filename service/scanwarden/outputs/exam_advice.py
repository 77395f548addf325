"""Words what a radiographer should do about an exam."""

from collections.abc import Sequence

from scanwarden.analysis.formatting import capitalize_first
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.exam import Advice, ExamAction, ExamSeries, ExamState, SeriesState
from scanwarden.schemas.report import Verdict
from scanwarden.schemas.review import Ruling

# The faults that acquiring the series again can remove.
_REPEATABLE_FAULTS = {
    "series.incomplete": "images missing",
    "cardiac.coverage": "heart not covered",
    "quality.background": "signal in the background",
    "quality.bias": "uneven signal",
    "quality.blank": "blank images",
    "quality.blur": "blur",
    "quality.contrast": "poor contrast",
    "quality.coverage": "brain not covered",
    "quality.decorrelation": "inconsistent diffusion volumes",
    "quality.dropout": "slice dropout",
    "quality.ghosting": "ghosting",
    "quality.misalignment": "shifted slices",
    "quality.motion": "motion",
    "quality.no_signal": "no signal",
    "quality.noise": "noise",
    "quality.phases": "too few phases",
    "quality.signal_loss": "signal loss",
    "quality.spike": "spikes",
    "quality.triggering": "poor triggering",
    "quality.wrap": "wrap-around",
    "quality.zipper": "RF interference",
}
_FAULT_LABELS = _REPEATABLE_FAULTS | {
    "analysis.failed": "the analysis failed",
    "anatomy.mismatch": "not the expected body part",
    "input.inconsistent": "inconsistent headers",
    "input.lossy": "lossy compression",
    "input.unreadable": "unreadable images",
    "protocol.deviation": "off protocol",
    "quality.alignment": "the brain could not be measured",
    "quality.orientation": "unexpected head position",
    "quality.outlier": "unusual image quality",
    "quality.segmentation": "the heart could not be measured",
    "quality.tissues": "unusual tissue contrast",
    "scanner.drift": "scanner drift, for the physicist",
    "scanner.mismatch": "scanner identity, for the physicist",
}
_MAX_LISTED_SERIES = 8


def select_series_state(
    verdict: str,
    faults: Sequence[str],
    decision: str | None,
    *,
    is_repeated: bool,
    is_unchecked: bool,
) -> SeriesState:
    """Return the state of a stack whose acquisition faults have the codes `faults`."""
    if decision == Ruling.ACCEPTED:
        return SeriesState.ACCEPTED
    if is_repeated:
        return SeriesState.REPEATED
    if faults and (verdict == Verdict.FAIL or not _REPEATABLE_FAULTS.keys().isdisjoint(faults)):
        return SeriesState.REPEAT
    if decision == Ruling.REJECTED:
        return SeriesState.REJECTED
    if faults:
        return SeriesState.REVIEW
    return SeriesState.UNCHECKED if is_unchecked else SeriesState.OK


def describe_faults(codes: Sequence[str]) -> str:
    """Return the fault `codes` in a few words each."""
    return ", ".join(map(_describe_fault, codes))


def _describe_fault(code: str) -> str:
    label = CATALOG.get_finding(code).check_label or code
    return _FAULT_LABELS.get(code) or label[0].lower() + label[1:]


def build_advice(
    series: Sequence[ExamSeries], study_actions: Sequence[ExamAction], pending_count: int
) -> Advice:
    """Return the advice on an exam of `series`, of which `pending_count` await an analysis."""
    actions = [*filter(None, map(_build_action, series)), *study_actions]
    actions.sort(key=lambda action: not action.is_repeat)
    unchecked = [item for item in series if item.state is SeriesState.UNCHECKED]
    notes = [
        f"{capitalize_first(item.label)} was repeated as {item.repeated_by.label}."
        for item in series
        if item.repeated_by and item.state is SeriesState.REPEATED
    ]
    if unchecked:
        notes.append(f"Images not checked: {_format_series_list(unchecked)}.")
    is_arriving = bool(pending_count) or not all(item.is_final for item in series)
    if is_arriving:
        pending = f"Still arriving or being checked: {pending_count} series."
        notes.insert(0, pending if pending_count else "More images may still arrive.")
    if actions:
        state = ExamState.REPEAT if actions[0].is_repeat else ExamState.REVIEW
        headline = actions[0].text
    elif len(unchecked) == len(series):
        state = ExamState.ARRIVING if is_arriving else ExamState.UNCHECKED
        headline = "No images checked yet" if is_arriving else "No images were checked"
    elif is_arriving:
        state, headline = ExamState.ARRIVING, "Nothing to repeat so far"
    else:
        state, headline = ExamState.OK, "Nothing to repeat"
    return Advice(state=state, headline=headline, actions=tuple(actions), notes=tuple(notes))


def _build_action(item: ExamSeries) -> ExamAction | None:
    if item.state is SeriesState.REPEAT:
        # Missing images may be on the scanner still.
        verb = "Resend or repeat" if item.faults == ("series.incomplete",) else "Repeat"
        text = f"{verb} {item.label}: {describe_faults(item.faults)}"
    elif item.state is SeriesState.REVIEW:
        text = f"Look at {item.label}: {describe_faults(item.faults)}"
    elif item.state is SeriesState.REJECTED:
        text = f"A reviewer rejected {item.label}"
    else:
        return None
    is_repeat = item.state is SeriesState.REPEAT
    suffix = " (rejected)" if is_repeat and item.decision is Ruling.REJECTED else ""
    return ExamAction(text=text + suffix, is_repeat=is_repeat, report_id=item.report_id)


def _format_series_list(series: Sequence[ExamSeries]) -> str:
    numbers = [item.number for item in series if item.number]
    if len(series) == 1:
        return series[0].label
    if len(numbers) == len(series) <= _MAX_LISTED_SERIES:
        return f"series {', '.join(numbers)}"
    return f"{len(series)} series"
