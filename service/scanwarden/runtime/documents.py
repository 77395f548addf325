"""Renders a stored report's images, PDF and DICOM results on demand, so no verdict is delayed."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.errors import InputError, SourceMissingError
from scanwarden.imaging.instance import Patient
from scanwarden.imaging.stack import Stack
from scanwarden.outputs.evidence import build_sop_attributes
from scanwarden.outputs.kos import encode_kos
from scanwarden.outputs.pdf import ReviewState, encapsulate_pdf, encode_pdf
from scanwarden.outputs.seg import encode_seg
from scanwarden.outputs.slices import encode_slice
from scanwarden.schemas.report import Report
from scanwarden.schemas.review import Decision
from scanwarden.settings.network import ResultKind
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.decisions import list_decisions
from scanwarden.storage.reports import get_report
from scanwarden.storage.scanners import get_scanner_name
from scanwarden.storage.stacks import load_stack
from scanwarden.storage.studies import get_patient
from scanwarden.storage.tables import ReportRow, StudyRow
from scanwarden.storage.worklist import get_entry


class ReportContext(NamedTuple):
    """A stored report with the data needed to render it."""

    report: Report
    patient: Patient
    study_key: str | None
    stack: Stack | None  # None if it is superseded, or its images have expired
    results: Path
    is_current: bool
    decision: Decision | None  # the latest decision
    scanner_name: str | None = None

    def list_figures(self) -> list[str]:
        """Return the names of the report's figures that have not expired, the artefacts first."""
        paths = {name: self.get_file_path(name) for name in ("artefacts", "figure")}
        return [name for name, path in paths.items() if path and path.is_file()]

    def get_file_path(self, name: str) -> Path | None:
        """Return the path of the report's file `name`, or None if it has no such file."""
        return self.results / self.report.files[name] if name in self.report.files else None


def load_report_context(session: Session, data: DataDirectory, report_id: str) -> ReportContext:
    """Load the report `report_id` with its patient, stack and current decision."""
    report = get_report(session, report_id)
    query = select(StudyRow).join(ReportRow, ReportRow.study_key == StudyRow.key)
    study = session.scalar(query.where(ReportRow.id == report_id)) or StudyRow()
    return ReportContext(
        report=report,
        patient=get_patient(study),
        study_key=study.key,
        stack=load_stack(session, report_id, data.spool.root),
        results=data.results,
        is_current=get_entry(session, report_id) is not None,
        decision=next(iter(list_decisions(session, report_id)), None),
        scanner_name=report.scanner.id and get_scanner_name(session, report.scanner.id),
    )


def render_slice(context: ReportContext, index: int, phase: int, *, with_overlay: bool) -> bytes:
    """Encode the slice `index` of `phase` as an image, optionally with the report's overlay."""
    if context.stack is None:
        raise InputError("Its images have expired, or belong to a later report.")
    overlay = context.get_file_path("deviation") or context.get_file_path("segmentation")
    return encode_slice(context.stack, index, phase, overlay if with_overlay else None)


def render_summary_pdf(context: ReportContext) -> bytes:
    """Return the PDF summary, with the report's figure or else the middle slice."""
    figure = next(map(context.get_file_path, context.list_figures()), None)
    stack = context.stack
    image = figure.read_bytes() if figure else None
    if stack and not image:
        with suppress(InputError):  # the findings give the cause
            image = encode_slice(stack, len(stack.slices) // 2, 0, None)
    standing = ReviewState(context.is_current, context.decision)
    return encode_pdf(context.report, context.patient, image, standing, context.scanner_name)


def encode_results(context: ReportContext, kind: ResultKind) -> list[bytes]:
    """Return the DICOM objects of `kind`. The SR is made with the report, and not here."""
    report, stack = context.report, context.stack
    if stack is None or kind is ResultKind.SR:
        raise SourceMissingError("its images have expired")
    if kind is ResultKind.SEG:
        labels = context.get_file_path("segmentation") or Path()
        return [encode_seg(report, stack, labels, phase) for phase in ("ED", "ES")]
    if kind is ResultKind.PDF:
        # The UID depends only on the report, so the content must not depend on the decision.
        pdf = render_summary_pdf(context._replace(decision=None))
        return [encapsulate_pdf(pdf, build_sop_attributes(report, "PDF", 91_000), stack)]
    return [encode_kos(report, stack)]
