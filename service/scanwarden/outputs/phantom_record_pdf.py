"""A scanner's phantom QA record as a PDF, for an inspection."""

from collections.abc import Iterator
from datetime import UTC, datetime
from io import BytesIO
from itertools import batched

from reportlab.graphics.shapes import Circle, Drawing, Line, PolyLine, String
from reportlab.lib.colors import HexColor
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, KeepTogether, PageBreak, Spacer, Table

from scanwarden.outputs import trend_charts
from scanwarden.outputs.pdf import build_measurement_table
from scanwarden.outputs.phantom_record import describe_gap, describe_sign_off
from scanwarden.outputs.trend_charts import TrendChart, build_phantom_charts
from scanwarden.outputs.typesetting import (
    BLACK,
    GRAY,
    MARGIN,
    RED,
    TEXT_WIDTH,
    VERDICT_COLORS,
    build_paragraph,
    create_document,
    join_fields,
    register_font,
)
from scanwarden.schemas.phantom_qa import PhantomRecord, PhantomScan
from scanwarden.utils.times import format_time

_METHOD = (
    "Each series was measured automatically on arrival. The limits of ACR series follow the ACR's "
    "Large and Medium Phantom Test Guidance (2022), unless the site has set tighter ones. A test "
    "that could not be measured has not passed. Dates are the scanner's."
)
_POINT_COLOR, _GRID_COLOR = "#1f5fbf", "#d9dee5"


def encode_record_pdf(record: PhantomRecord) -> bytes:
    """Return `record` as a summary, each protocol's charts, and each series' values."""
    story = list(_build_summary(record))
    for protocol, charts in build_phantom_charts(record.scans).items():
        cells = [[*pair, ""][:2] for pair in batched(map(_draw_chart, charts), 2, strict=False)]
        heading = build_paragraph(protocol, 11, bold=True)
        story += [Spacer(0, 10), KeepTogether([heading, Table(cells, [TEXT_WIDTH / 2] * 2)])]
    if record.scans:
        story += [PageBreak(), *(KeepTogether(list(_build_scan(scan))) for scan in record.scans)]
    footer = f"Phantom QA record, printed {format_time(datetime.now(UTC), with_zone=True)}"

    def draw_footer(page: Canvas, _: object) -> None:
        text = join_fields(footer, record.scanner_name, f"Page {page.getPageNumber()}")
        paragraph = build_paragraph(text, 7, GRAY)
        paragraph.wrapOn(page, TEXT_WIDTH, MARGIN)
        paragraph.drawOn(page, MARGIN, MARGIN / 2)

    document = create_document(encoded := BytesIO(), "Phantom QA")
    document.build(story, onFirstPage=draw_footer, onLaterPages=draw_footer)
    return encoded.getvalue()


def _build_summary(record: PhantomRecord) -> Iterator[Flowable]:
    scanner, period, scans = record.scanner, record.period, record.scans
    field = f"{scanner.field_t:g} T" if scanner.field_t else None
    yield build_paragraph("Phantom QA record", 18, bold=True)
    yield build_paragraph(
        join_fields(record.scanner_name, scanner.vendor, scanner.model, field), 11
    )
    yield build_paragraph(
        f"From {period.since or 'the first scan'} to {period.until or 'today'}", 11
    )
    yield Spacer(0, 6)
    counts = {
        "Series": len(scans),
        "ACR series": sum(scan.is_periodic_test for scan in scans),
        "Not passed": sum(scan.verdict.needs_attention for scan in scans),
        "Rejected as void": sum(scan.is_rejected for scan in scans),
        "Not signed off": sum(not (scan.is_signed_off or scan.is_rejected) for scan in scans),
    }
    yield build_paragraph(join_fields(*(f"{k}: {n}" for k, n in counts.items())), 9.5, bold=True)
    yield from (build_paragraph(describe_gap(gap), 9.5, RED) for gap in record.gaps)
    yield build_paragraph(_METHOD, 8, GRAY)


def _build_scan(scan: PhantomScan) -> Iterator[Flowable]:
    title = join_fields(str(scan.acquired_on), scan.protocol, scan.verdict.upper())
    yield build_paragraph(title, 10, VERDICT_COLORS.get(scan.verdict, RED), bold=True)
    yield from (build_paragraph(message, 8, RED) for message in scan.findings)
    yield build_measurement_table(scan.measurements)
    yield Spacer(0, 3)
    yield build_paragraph(describe_sign_off(scan), 8.5)
    yield build_paragraph(f"Report {scan.report_id}, scanwarden {scan.software_version}", 6, GRAY)
    yield Spacer(0, 10)


def _draw_chart(chart: TrendChart) -> Drawing:
    left, right, height = trend_charts.LEFT, trend_charts.RIGHT, trend_charts.HEIGHT
    drawing = Drawing(trend_charts.WIDTH, height + 24)

    def draw_text(x: float, y: float, text: str, anchor: str, color: str = GRAY) -> None:
        style = {"fontName": register_font(is_bold=color == BLACK), "fillColor": HexColor(color)}
        drawing.add(String(x, height - y, text, textAnchor=anchor, fontSize=11, **style))

    draw_text(0, -8, chart.title, "start", BLACK)
    for y, text in chart.ticks:
        drawing.add(Line(left, height - y, right, height - y, strokeColor=HexColor(_GRID_COLOR)))
        draw_text(left - 6, y + 4, text, "end")
    for y, text in chart.limits:
        dashed = {"strokeColor": HexColor(RED), "strokeDashArray": [5, 3]}
        drawing.add(Line(left, height - y, right, height - y, **dashed))
        draw_text(right, y - 3, text, "end", RED)
    path = [coordinate for point in chart.points for coordinate in (point.x, height - point.y)]
    drawing.add(PolyLine(path, strokeColor=HexColor(_POINT_COLOR), strokeWidth=0.5))
    for point in chart.points:
        color = HexColor(RED if point.is_flagged else _POINT_COLOR)
        drawing.add(Circle(point.x, height - point.y, 3, fillColor=color, strokeColor=None))
    for x, text in chart.time_ticks:
        draw_text(x, height - 4, text, "middle")
    drawing.renderScale = (TEXT_WIDTH / 2 - 12) / trend_charts.WIDTH
    return drawing
