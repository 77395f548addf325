"""The records of an exam: one patient's study, with what to do about its series."""

from datetime import date, time
from enum import StrEnum

from pydantic import AwareDatetime, Field

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Route, Verdict
from scanwarden.schemas.review import Ruling


class SeriesState(StrEnum):
    """What a series needs, in falling order of urgency."""

    REPEAT = "repeat"
    REVIEW = "review"  # it has a fault that a repeat would not remove, or its analysis failed
    REJECTED = "rejected"
    REPEATED = "repeated"
    ACCEPTED = "accepted"
    OK = "ok"
    UNCHECKED = "unchecked"


class ExamState(StrEnum):
    """What an exam needs, in falling order of urgency."""

    REPEAT = "repeat"
    REVIEW = "review"
    ARRIVING = "arriving"
    UNCHECKED = "unchecked"  # the pixels of no series were checked
    OK = "ok"


class SeriesReference(Record):
    """Names a series and its report."""

    report_id: str
    number: str | None
    description: str | None

    @property
    def label(self) -> str:
        """The series in a sentence, such as "series 5, T1 MPRAGE"."""
        if self.number:
            return ", ".join(filter(None, (f"series {self.number}", self.description)))
        return self.description or "an unnamed series"


class ExamSeries(SeriesReference):
    """A series. If it has several reports, as for planes or echoes, the most urgent one leads."""

    report_ids: tuple[str, ...]
    state: SeriesState
    route: Route
    verdict: Verdict
    decision: Ruling | None
    is_final: bool
    reason: str = Field(description="The headline of the leading report.")
    faults: tuple[str, ...] = Field(description="The codes of its acquisition faults.")
    has_anatomy_finding: bool
    has_images: bool
    repeated_by: SeriesReference | None


class ExamAction(Record):
    """One thing to do, such as "Repeat series 5, T1 MPRAGE: motion"."""

    text: str
    is_repeat: bool
    report_id: str
    is_study_report: bool = False


class Advice(Record):
    """What to do about an exam. Anatomy findings have no part in it."""

    state: ExamState
    headline: str = Field(description="The first action, or else that there is none.")
    actions: tuple[ExamAction, ...]
    notes: tuple[str, ...] = Field(description="What was repeated, is arriving or was not checked.")


class ExamIdentity(Record):
    """Whose exam it is, and where and when. Identifiers are null once they have expired."""

    study_key: str
    study_uid: str | None
    patient_name: str | None
    patient_id: str | None
    accession: str | None
    has_identifiers: bool
    subject: str | None
    visit: str | None
    site: str | None
    scanner: str | None
    exam_date: date | None = Field(description="On the scanner's clock. Null if no header has it.")
    exam_time: time | None = Field(description="Likewise.")
    received_at: AwareDatetime = Field(description="The time of its first report.")
    updated_at: AwareDatetime = Field(description="The time of its latest report.")


class Exam(ExamIdentity):
    """One patient's study, with its series and what to do about them."""

    is_corrected: bool = Field(description="Whether images first came with another name or ID.")
    needs_attention: bool = Field(description="Whether a fault has no decision and no repeat.")
    advice: Advice
    series: tuple[ExamSeries, ...]


class AnatomyEntry(ExamIdentity):
    """A series with a finding about the anatomy."""

    series: SeriesReference
    message: str
    has_fault: bool = Field(description="Whether it has an acquisition fault, which may mislead.")
    decision: Ruling | None
    needs_attention: bool


class RepeatStatistics(Record):
    """The repeats of a scanner, or of one of its protocols."""

    scanner: str
    protocol: str | None = Field(description="Null for a whole scanner.")
    series_count: int = Field(description="Acquired series, without derived ones.")
    repeat_count: int = Field(description="Those that were acquired again.")
    repeat_rate: float = Field(description="`repeat_count` over `series_count`.")
    lost_minutes: float = Field(description="The sum of their known durations.")
    unknown_duration_count: int = Field(description="Repeated series without a known duration.")
