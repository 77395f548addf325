"""An exam's summary as a PDF. It is for the patient's record, so it has no anatomy finding."""

from collections.abc import Mapping
from io import BytesIO

from reportlab.platypus import Flowable, Spacer, Table

from scanwarden.outputs.concepts import DISCLAIMER, select_exportable_findings
from scanwarden.outputs.formatting import get_check_label
from scanwarden.outputs.pdf import build_banner
from scanwarden.outputs.typesetting import (
    BLACK,
    GRAY,
    RED,
    TEXT_WIDTH,
    VERDICT_COLORS,
    build_paragraph,
    create_document,
    join_fields,
)
from scanwarden.schemas.exam import Exam, ExamSeries, ExamState, SeriesState
from scanwarden.schemas.report import CheckStatus, Report, Verdict
from scanwarden.utils.times import format_time

_BANNERS = {
    ExamState.REPEAT: ("Repeat", RED),
    ExamState.REVIEW: ("Review", VERDICT_COLORS[Verdict.REVIEW]),
    ExamState.ARRIVING: ("Arriving", GRAY),
    ExamState.UNCHECKED: ("Not checked", GRAY),
    ExamState.OK: ("OK", VERDICT_COLORS[Verdict.PASS]),
}
_STATE_LABELS = {SeriesState.OK: "OK", SeriesState.UNCHECKED: "Not checked"}
_OPEN_STATES = (SeriesState.REPEAT, SeriesState.REVIEW, SeriesState.REJECTED)
_MAX_FINDINGS = 5


def encode_exam_pdf(exam: Exam, reports: Mapping[str, Report], scanner_name: str | None) -> bytes:
    """Return `exam` as a PDF. `reports` has the leading report of each series, by id."""
    (title, color), advice = _BANNERS[exam.advice.state], exam.advice
    accession = exam.accession and f"Accession {exam.accession}"
    story: list[Flowable] = [
        build_paragraph("scanwarden MRI quality control: exam summary", 9, GRAY),
        build_banner(title, advice.headline, color),
        build_paragraph(join_fields(exam.patient_name, exam.patient_id, accession), 11, bold=True),
        build_paragraph(join_fields(str(exam.exam_date or ""), scanner_name), 9),
        Spacer(0, 6),
        *(build_paragraph(f"{action.text}.", 9.5) for action in advice.actions[1:]),
        *(build_paragraph(note, 9.5, GRAY) for note in advice.notes),
        Spacer(0, 6),
    ]
    rows: list[list[object]] = [
        [
            build_paragraph(text, 8, bold=True)
            for text in ("Series", "State", "Acquisition findings")
        ],
        *(_build_row(series, reports[series.report_id]) for series in exam.series),
    ]
    style = [("LINEBELOW", (0, 0), (-1, -1), 0.3, "#d9dee5"), ("VALIGN", (0, 0), (-1, -1), "TOP")]
    widths = [fraction * TEXT_WIDTH for fraction in (0.28, 0.14, 0.58)]
    story += [Table(rows, widths, style=style, repeatRows=1, splitInRow=True), Spacer(0, 8)]
    updated = format_time(exam.updated_at, with_zone=True)
    story.append(build_paragraph(f"{DISCLAIMER} Latest report: {updated}.", 7, GRAY))
    encoded = BytesIO()
    create_document(encoded, "scanwarden QC: exam summary").build(story)
    return encoded.getvalue()


def _build_row(series: ExamSeries, report: Report) -> list[object]:
    faults = [finding for finding in select_exportable_findings(report) if finding in report.faults]
    cell = [build_paragraph(finding.message, 8) for finding in faults[:_MAX_FINDINGS]]
    if omitted := faults[_MAX_FINDINGS:]:
        cell.append(build_paragraph(f"And {len(omitted)} more.", 8))
    if not_run := [get_check_label(c.name) for c in report.list_checks(CheckStatus.NOT_RUN)]:
        cell.append(build_paragraph(f"Not checked: {', '.join(not_run)}.", 7, GRAY))
    state, is_open = (
        _STATE_LABELS.get(series.state, series.state.capitalize()),
        series.state in _OPEN_STATES,
    )
    return [
        build_paragraph(". ".join(filter(None, (series.number, series.description))), 8),
        build_paragraph(state, 8, RED if is_open else BLACK, bold=is_open),
        cell or "",
    ]
