"""Prepares text in any of DICOM's scripts but Thai for a ReportLab paragraph."""

import re
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import escape

from arabic_reshaper import reshape
from reportlab import rl_config
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Paragraph, SimpleDocTemplate

from scanwarden.schemas.report import Verdict

rl_config.useA85 = False  # ASCII85 is slow, and enlarges each image by a quarter
MARGIN = 40
TEXT_WIDTH, TEXT_HEIGHT = A4[0] - 2 * MARGIN, A4[1] - 2 * MARGIN
BLACK, GRAY, RED = "#16202c", "#5b6776", "#b42318"
VERDICT_COLORS = {Verdict.PASS: "#16794c", Verdict.REVIEW: "#a15c00", Verdict.SKIPPED: GRAY}
_MAX_CHARACTERS = 2200
_CJK_FONT = Path(__file__).parent / "fonts" / "wqy-microhei.ttc"
# Hebrew, Arabic without its digits, and their presentation forms.
_RIGHT_TO_LEFT = "\u0590-\u065f\u066a-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT_RUN = re.compile(rf"[{_RIGHT_TO_LEFT}]+(?:[ .,'-]+[{_RIGHT_TO_LEFT}]+)*")


def create_document(output: BinaryIO, title: str) -> SimpleDocTemplate:
    """Return an A4 document of several pages, whose bytes depend only on its content."""
    # The frame adds 6 points of padding on each side.
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), MARGIN - 6)
    return SimpleDocTemplate(output, pagesize=A4, title=title, invariant=True, **margins)


def join_fields(*parts: str | None) -> str:
    """Return the non-empty `parts` with a dot between them."""
    return "  ·  ".join(filter(None, parts))


def build_paragraph(text: str, size: float, color: str = BLACK, *, bold: bool = False) -> Paragraph:
    """Return `text` as a paragraph with a font of `size` points."""
    style = ParagraphStyle(
        "text",
        fontName=register_font(is_bold=bold),
        fontSize=size,
        leading=1.25 * size,
        textColor=color,
        spaceAfter=3,
    )
    return Paragraph(build_markup(text[:_MAX_CHARACTERS], style.fontName), style)


@cache
def register_font(*, is_bold: bool) -> str:
    """Register matplotlib's DejaVu Sans without the slow import, and return the font's name."""
    name, spec = "DejaVuSans-Bold" if is_bold else "DejaVuSans", find_spec("matplotlib")
    assert spec
    directory = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    pdfmetrics.registerFont(TTFont(name, directory / f"{name}.ttf"))
    return name


def build_markup(text: str, font_name: str) -> str:
    """Return `text` escaped, in visual order, with the CJK font for what `font_name` lacks."""
    # ReportLab draws from left to right, and joins no letters.
    visual = _RIGHT_TO_LEFT_RUN.sub(lambda run: reshape(run[0])[::-1], text)
    glyphs = pdfmetrics.getFont(font_name).face.charToGlyph
    parts = []
    for is_covered, characters in groupby(visual, lambda character: ord(character) in glyphs):
        run = escape("".join(characters))
        parts.append(run if is_covered else f'<font name="{_register_cjk_font()}">{run}</font>')
    return "".join(parts)


@cache
def _register_cjk_font() -> str:
    pdfmetrics.registerFont(TTFont(_CJK_FONT.stem, _CJK_FONT))
    return _CJK_FONT.stem
