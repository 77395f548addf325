"""Exam protocols: the series that exams of one kind have, and the kind of a given exam."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Self

from pydantic import Field, model_validator

from scanwarden.analysis.protocol.parameters import PARAMETERS
from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Rule
from scanwarden.checks.definitions import MISSING_SERIES
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.schemas.report import Finding, Report, Setting, Severity

DEFAULT_EXAM_KEYWORDS = ("StudyDescription", "BodyPartExamined")
DESCRIPTION_KEY = "SeriesDescription"
# Few vendors flag these in ImageType, and a single-plane one has an ordinary geometry.
_LOCALIZER_NAME = re.compile(
    r"locali[sz]er|locator|scout|survey|calibration|(?<![a-z])(loc|cal|ref.?scan)(?![a-z])",
    re.IGNORECASE,
)


class SeriesProtocol(AcquisitionProtocol):
    """The rules of one series of an exam protocol."""

    required: bool = True
    exam: str = ""  # `ExamFile.list_protocols` sets it


class ExamTable(Record):
    """One `[[exams]]` table of a file: the series of one kind of exam."""

    name: str = Field(min_length=1)
    series: tuple[SeriesProtocol, ...] = Field(min_length=1)


class ExamFile(Record):
    """A file of exam protocols."""

    name: str = ""
    exams: tuple[ExamTable, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        series_names = ([series.name for series in exam.series] for exam in self.exams)
        for names in ([exam.name for exam in self.exams], *series_names):
            name, count = Counter(map(str.casefold, names)).most_common(1)[0]
            if count > 1:
                raise ValueError(f"name: '{name}' is used {count} times")
        return self

    def list_protocols(self) -> list[SeriesProtocol]:
        """Return the series of all exams, each with the name of its exam."""
        return [
            series.model_copy(update={"exam": exam.name})
            for exam in self.exams
            for series in exam.series
        ]


def is_localizer_name(description: str | None) -> bool:
    """Return whether `description` names a localizer or a calibration scan."""
    return bool(_LOCALIZER_NAME.search(description or ""))


def normalize_name(text: str | None) -> str:
    """Return `text` with case and whitespace normalized."""
    return " ".join((text or "").casefold().split())


def get_exam_attributes(parameters: Mapping[str, Setting]) -> dict[str, str]:
    """Return the DICOM attributes among observed `parameters` that tell the kind of exam."""
    return {
        key: str(value)
        for key, value in parameters.items()
        if key not in PARAMETERS and key != DESCRIPTION_KEY
    }


def compute_exam_digest(parameters: Mapping[str, Setting]) -> str:
    """Return a digest of the exam attributes among observed `parameters`."""
    attributes = get_exam_attributes(parameters)
    return compute_digest(sorted((key, normalize_name(text)) for key, text in attributes.items()))


def select_exam_kind[K](acquired: Set[Hashable], kinds: Mapping[K, Set[Hashable]]) -> K | None:
    """Return the kind whose series best match `acquired`, if it has over half of `acquired`."""
    similarities = {
        kind: len(acquired & series) / len(acquired | series)
        for kind, series in kinds.items()
        if 2 * len(acquired & series) > len(acquired)
    }
    return max(similarities, key=similarities.__getitem__, default=None)


def remove_duplicates(protocols: Iterable[AcquisitionProtocol]) -> list[AcquisitionProtocol]:
    """Return `protocols` without the copies of a series that several exam protocols share."""
    unique: dict[str, AcquisitionProtocol] = {}
    for protocol in protocols:
        unique.setdefault(protocol.model_dump_json(exclude={"exam", "required"}), protocol)
    return list(unique.values())


def find_missing_exam_series(
    protocols: Sequence[AcquisitionProtocol], reports: Sequence[Report], *, is_final: bool
) -> Iterator[Finding]:
    """Yield a finding for each absent required series of the exam protocol that `reports` match."""
    exams: defaultdict[str, dict[str, SeriesProtocol]] = defaultdict(dict)
    for protocol in protocols:
        if isinstance(protocol, SeriesProtocol):
            exams[protocol.exam][protocol.name] = protocol
    known_names = {name for series in exams.values() for name in series}
    matched, unmatched = _classify_reports(reports, known_names)
    acquired: set[Hashable] = {*matched, *((description,) for description in unmatched)}
    exam = select_exam_kind(acquired, {name: series.keys() for name, series in exams.items()})
    for series in exams[exam].values() if exam else ():
        rule = _find_name_rule(series)
        # An unreadable series is checked against no protocol, and has its own finding.
        is_present = series.name in matched or (rule and any(map(rule.allows_value, unmatched)))
        if series.required and not is_present:
            name = get_series_name(series)
            yield MISSING_SERIES.create(
                f"The study has no series '{name}'{'' if is_final else ' yet'}; "
                f"protocol {exam} requires one.",
                series.severity if is_final else Severity.INFO,
                name,
            )


def get_series_name(protocol: AcquisitionProtocol) -> str:
    """Return the series description that `protocol` applies to, or else its own name."""
    rule = _find_name_rule(protocol)
    return re.sub(r"\[([*?])\]", r"\1", str(rule.choices[0])) if rule else protocol.name


def _find_name_rule(protocol: AcquisitionProtocol) -> Rule | None:
    keys = (DESCRIPTION_KEY, "protocol_name")
    return next((protocol.applies_to[key] for key in keys if key in protocol.applies_to), None)


def _classify_reports(
    reports: Iterable[Report], known_names: Collection[str]
) -> tuple[set[str], set[str]]:
    """Return the applied `known_names`, and the descriptions of the other acquired series."""
    matched, unmatched = set[str](), set[str]()
    for report in reports:
        acquisition, description = report.protocol, report.source.description
        applied = acquisition.checked_against if acquisition else ()
        if names := [name for name in applied if name in known_names]:
            matched.update(names)
        elif acquisition.is_derived if acquisition else not report.verdict.needs_attention:
            continue
        elif description and not is_localizer_name(description):
            unmatched.add(description)
    return matched, unmatched
