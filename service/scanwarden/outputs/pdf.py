"""A report as a one-page PDF, for the many viewers that cannot display an SR."""

from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import Any, NamedTuple

import highdicom
from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage
from reportlab.lib.pagesizes import A4
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Frame, Image, KeepInFrame, Paragraph, Spacer, Table

from scanwarden.imaging.instance import Patient
from scanwarden.imaging.stack import Stack
from scanwarden.outputs.concepts import DISCLAIMER, select_exportable_findings
from scanwarden.outputs.evidence import build_evidence, encode_dataset
from scanwarden.outputs.formatting import (
    ROUTE_LABELS,
    MeasurementLine,
    describe_checks_not_run,
    format_measurements,
    get_advice,
)
from scanwarden.outputs.typesetting import (
    BLACK,
    GRAY,
    MARGIN,
    RED,
    TEXT_HEIGHT,
    TEXT_WIDTH,
    VERDICT_COLORS,
    build_paragraph,
    join_fields,
)
from scanwarden.schemas.report import Measurement, Report, Status, Verdict
from scanwarden.schemas.review import Decision, Ruling
from scanwarden.utils.times import format_time

_FIGURE_HEIGHT = 350
_MAX_FINDINGS = 10


class ReviewState(NamedTuple):
    """Whether a report is current or superseded, and the reviewer's decision on it."""

    is_current: bool = True
    decision: Decision | None = None


_INITIAL_STATE = ReviewState()


def encode_pdf(
    report: Report,
    patient: Patient,
    figure: bytes | None,
    state: ReviewState = _INITIAL_STATE,
    scanner_name: str | None = None,
) -> bytes:
    """Return `report` as a PDF, with the PNG `figure` if there is one."""
    source, scanner = report.source, report.scanner
    field = f"{scanner.field_t:g} T" if scanner.field_t else None
    series = f"Series {source.series_number}" if source.series_number is not None else None
    accession = f"Accession {patient.accession}" if patient.accession else None
    story: list[Flowable] = [
        build_paragraph("scanwarden MRI quality control", 9, GRAY),
        _build_banner(report, state.decision),
        *_describe_state(report, state),
        build_paragraph(join_fields(patient.name, patient.id, accession), 11, bold=True),
        build_paragraph(join_fields(series, source.description, ROUTE_LABELS[report.route]), 9),
        build_paragraph(
            join_fields(scanner.vendor, scanner.model, field, scanner_name or scanner.id), 9, GRAY
        ),
        Spacer(0, 8),
    ]
    findings = select_exportable_findings(report)
    for finding in findings[:_MAX_FINDINGS]:
        story.append(build_paragraph(f"{finding.severity.capitalize()}: {finding.message}", 9.5))
    if omitted := findings[_MAX_FINDINGS:]:
        story.append(build_paragraph(f"And {len(omitted)} more, in the structured report.", 9.5))
    story.append(build_paragraph(report.route_reason, 8, GRAY))
    if not_run := describe_checks_not_run(report):
        story.append(build_paragraph("Not checked", 8, bold=True))
        story += (build_paragraph(line, 8) for line in not_run)
    if figure:
        width, height = ImageReader(BytesIO(figure)).getSize()
        scale = min(TEXT_WIDTH / width, _FIGURE_HEIGHT / height)
        story += [Spacer(0, 6), Image(BytesIO(figure), width * scale, height * scale), Spacer(0, 8)]
    if any(item.value is not None for item in report.measurements.values()):
        story.append(build_measurement_table(report.measurements))
    provenance = f"Report {report.id}, {format_time(report.created_at, with_zone=True)}."
    story += [Spacer(0, 8), build_paragraph(f"{DISCLAIMER} {provenance}", 7, GRAY)]
    page = Canvas(encoded := BytesIO(), A4, invariant=True)
    page.setTitle(f"scanwarden QC: {report.verdict}")
    frame = Frame(MARGIN, MARGIN, TEXT_WIDTH, TEXT_HEIGHT, 0, 0, 0, 0)
    frame.addFromList([KeepInFrame(TEXT_WIDTH, TEXT_HEIGHT, story, mode="shrink")], page)
    page.save()
    return encoded.getvalue()


def encapsulate_pdf(pdf: bytes, sop_attributes: Mapping[str, Any], stack: Stack) -> bytes:
    """Return `pdf` as a DICOM Encapsulated PDF in the study of `stack`."""
    source = build_evidence(stack)[0]
    document = highdicom.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        **sop_attributes,
    )
    document.copy_patient_and_study_information(source)
    document.ConversionType, document.BurnedInAnnotation = "WSD", "YES"
    document.DocumentTitle = document.SeriesDescription
    document.AcquisitionDateTime, document.ConceptNameCodeSequence = None, list[Dataset]()
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + b"\0" * (len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    return encode_dataset(document)


def _describe_state(report: Report, state: ReviewState) -> Iterator[Paragraph]:
    if not state.is_current:
        yield build_paragraph(
            "Superseded: a later report has taken this one's place.", 12, RED, bold=True
        )
    elif report.status is Status.PROVISIONAL:
        yield build_paragraph("Provisional: more images may come.", 9.5, GRAY)
    if decision := state.decision:
        color = RED if decision.decision is Ruling.REJECTED else VERDICT_COLORS[Verdict.PASS]
        timestamp = format_time(decision.decided_at, with_zone=True)
        text = f"{decision.decision.capitalize()} by {decision.user}, {timestamp}."
        yield build_paragraph(text, 12, color, bold=True)
        if decision.comment:
            yield build_paragraph(decision.comment, 9.5, color)


def _build_banner(report: Report, decision: Decision | None) -> Table:
    if decision and decision.decision is Ruling.REJECTED:
        return build_banner(Ruling.REJECTED, f"The automatic verdict was {report.verdict}.", RED)
    return build_banner(report.verdict, get_advice(report), VERDICT_COLORS.get(report.verdict, RED))


def build_banner(title: str, text: str, color: str) -> Table:
    """Return a band of `color` across the page, with `title` in capitals beside `text`."""
    cells = [
        build_paragraph(title.upper(), 17, "white", bold=True),
        build_paragraph(text, 11, "white"),
    ]
    style = [("BACKGROUND", (0, 0), (-1, -1), color), ("VALIGN", (0, 0), (-1, -1), "MIDDLE")]
    return Table([cells], [150, TEXT_WIDTH - 150], minRowHeights=[38], style=style, spaceAfter=10)


def build_measurement_table(measurements: Mapping[str, Measurement]) -> Table:
    """Return those `measurements` that have a value, as a table of two halves side by side."""
    lines = [x for x in format_measurements(measurements) if x.measurement.value is not None]

    def build_cells(line: MeasurementLine) -> list[Paragraph]:
        color = RED if line.is_outside else BLACK
        value = build_paragraph(line.value, 7, color, bold=line.is_outside)
        return [build_paragraph(line.label, 7), value, build_paragraph(line.range, 7, GRAY)]

    half = (len(lines) + 1) // 2
    rows = [[build_paragraph(x, 7, bold=True) for x in ("Measure", "Value", "Reference") * 2]]
    rows += ([cell for line in lines[i::half] for cell in build_cells(line)] for i in range(half))
    style = [
        ("LINEBELOW", (0, 0), (-1, -1), 0.3, "#d9dee5"),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        *((f"{side}PADDING", (0, 0), (-1, -1), 1.5) for side in ("TOP", "BOTTOM", "LEFT", "RIGHT")),
    ]
    return Table(rows, [fraction * TEXT_WIDTH for fraction in (0.255, 0.1, 0.145) * 2], style=style)
