"""Renders an exam's summary on demand, as a PDF or as a DICOM object."""

from typing import NamedTuple

from sqlalchemy.orm import Session

from scanwarden.imaging.stack import Stack
from scanwarden.outputs.evidence import derive_sop_attributes
from scanwarden.outputs.exam_pdf import encode_exam_pdf
from scanwarden.outputs.pdf import encapsulate_pdf
from scanwarden.schemas.exam import Exam
from scanwarden.schemas.report import Report
from scanwarden.storage.exams import get_exam
from scanwarden.storage.reports import get_reports
from scanwarden.storage.scanners import get_scanner_name

_SERIES_NUMBER = 94_000


class ExamContext(NamedTuple):
    """An exam with the data needed to render it."""

    exam: Exam
    reports: dict[str, Report]
    scanner_name: str | None


def load_exam_context(session: Session, study_key: str) -> ExamContext:
    """Load the exam `study_key`, or raise `NotFoundError`."""
    exam = get_exam(session, study_key)
    reports = get_reports(session, [series.report_id for series in exam.series])
    scanner_name = exam.scanner and get_scanner_name(session, exam.scanner)
    return ExamContext(exam, {report.id: report for report in reports}, scanner_name)


def encode_exam_object(context: ExamContext, study_report_id: str, stack: Stack) -> bytes:
    """Return the summary as an Encapsulated PDF in the study of `stack`, one per study report."""
    description = f"scanwarden exam: {context.exam.advice.state}"
    attributes = derive_sop_attributes(study_report_id, "exam", _SERIES_NUMBER, description)
    return encapsulate_pdf(encode_exam_pdf(*context), attributes, stack)
