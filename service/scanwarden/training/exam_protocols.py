"""Learns the protocols of whole exams from their series."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scanwarden.checks.exam_protocols import (
    DESCRIPTION_KEY,
    ExamTable,
    SeriesProtocol,
    compute_exam_digest,
    get_exam_attributes,
    is_localizer_name,
    normalize_name,
    select_exam_kind,
)
from scanwarden.checks.protocol import observe_series
from scanwarden.checks.series import Series
from scanwarden.errors import InputError
from scanwarden.schemas.report import Setting
from scanwarden.training.protocol_baselines import create_empty_protocol
from scanwarden.training.protocols import learn_protocol

REQUIRED_FRACTION = 0.9
_STUDY_KEY = "StudyDescription"
_MIN_FREE_TEXT_EXAMS = 3

type _SeriesKey = tuple[str, str]  # the name, and the digest of the exam attributes


class _Observed(NamedTuple):
    series: Series
    parameters: Mapping[str, Setting]


type _Exam = dict[_SeriesKey, list[_Observed]]


def learn_exam_protocols(
    name: str, exams: Sequence[Sequence[Series]], exam_keywords: Sequence[str]
) -> list[ExamTable]:
    """Return a protocol for each kind of exam among `exams`, named after `name`."""
    keywords = _select_keywords(exams, exam_keywords)
    if not (grouped := list(filter(None, (_group_series(exam, keywords) for exam in exams)))):
        raise InputError("These series are localizers, or have no name to match on.")
    observed = defaultdict(list)
    for exam in grouped:
        for key, items in exam.items():
            observed[key].append(items)
    learned = {key: _learn_series(items) for key, items in observed.items()}
    kinds, tables = _group_exams(grouped), []
    for number, kind in enumerate(kinds, 1):
        counts = Counter(key for exam in kind for key in exam)
        attributes = get_exam_attributes(next(iter(kind[0].values()))[0].parameters)
        label = " ".join([name, str(number), *attributes.values()]) if len(kinds) > 1 else name
        series = tuple(
            learned[key].model_copy(update={"required": count >= REQUIRED_FRACTION * len(kind)})
            for key, count in counts.items()
        )
        tables.append(ExamTable(name=label, series=series))
    return tables


def _select_keywords(exams: Sequence[Sequence[Series]], keywords: Sequence[str]) -> Sequence[str]:
    """Omit StudyDescription where it tells no exams apart, since other sites word it otherwise."""
    others = [keyword for keyword in keywords if keyword != _STUDY_KEY]
    descriptions = {normalize_name(exam[0].header.get_text(_STUDY_KEY)) for exam in exams}
    if len(descriptions) == 1:
        has_others = all(any(map(exam[0].header.get_text, others)) for exam in exams)
        return others if has_others else keywords
    is_free_text = len(descriptions) == len(exams) >= _MIN_FREE_TEXT_EXAMS
    is_one_kind = len(_group_exams([_group_series(exam, others) for exam in exams])) == 1
    return others if is_free_text and is_one_kind else keywords


def _group_series(exam: Sequence[Series], keywords: Sequence[str]) -> _Exam:
    grouped: _Exam = {}
    for series in exam:
        parameters = observe_series(series, keywords).parameters
        name = str(parameters.get(DESCRIPTION_KEY) or parameters.get("protocol_name") or "")
        if name and not is_localizer_name(name):
            key = (normalize_name(name), compute_exam_digest(parameters))
            grouped.setdefault(key, []).append(_Observed(series, parameters))
    return grouped


def _group_exams(exams: Sequence[_Exam]) -> list[list[_Exam]]:
    """The longest exams come first, so that an aborted one joins the kind that it is part of."""
    kinds: defaultdict[int, list[_Exam]] = defaultdict(list)
    keys: defaultdict[int, set[_SeriesKey]] = defaultdict(set)
    for exam in sorted(exams, key=len, reverse=True):
        index = select_exam_kind(exam.keys(), keys)
        index = len(kinds) if index is None else index
        kinds[index].append(exam)
        keys[index].update(exam)
    return list(kinds.values())


def _learn_series(exams: Sequence[Sequence[_Observed]]) -> SeriesProtocol:
    empty = create_empty_protocol([item.parameters for exam in exams for item in exam])
    setups = [[setup.parameters for item in exam for setup in item.series.setups] for exam in exams]
    return SeriesProtocol(**dict(learn_protocol(empty.name, empty.applies_to, setups)))
