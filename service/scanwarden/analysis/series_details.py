"""Reads when a stack was acquired, for how long, where, and whether with a contrast agent."""

import re
from contextlib import suppress
from datetime import datetime, time
from typing import Any

import numpy as np

from scanwarden.analysis.context import ScanContext
from scanwarden.imaging.header import Header
from scanwarden.imaging.reading import read_date
from scanwarden.imaging.stack import Stack, compute_normal
from scanwarden.schemas.series_details import SeriesDetails
from scanwarden.utils.logs import log

_MAX_DURATION_SECONDS = 3 * 3600
# Private tags as (group, creator, offset). Siemens has one before XA and one since.
_SIEMENS_PROTOCOLS = ((0x0029, "SIEMENS CSA HEADER", 0x20), (0x0021, "SIEMENS MR SDS 01", 0x19))
_SIEMENS_SCAN_TIME = re.compile(rb"lTotalScanTimeSec\s*=\s*(\d{1,6})")
_GE_DURATION_MICROSECONDS = (0x0019, "GEMS_ACQU_01", 0x5A)
_NO_AGENT = ("", "no", "none", "n/a", "0")


def read_series_details(context: ScanContext) -> SeriesDetails | None:
    """Return the details of the scan of `context`, or None unless it is a readable stack."""
    try:
        return _read_details(context.stack, context.header) if context.stack else None
    except Exception as error:  # sequences are parsed on first use; the report is valid without
        log.error("series_details_unreadable", error=error)
        return None


def _read_details(stack: Stack, header: Header) -> SeriesDetails:
    started_at = _read_start(header)
    exam_date = read_date(header, "StudyDate") or read_date(header, "SeriesDate")
    exam_date = exam_date or (started_at and started_at.date())
    return SeriesDetails(
        exam_date=exam_date,
        exam_time=_parse_time(header.get_text("StudyTime")) if exam_date else None,
        started_at=started_at,
        duration_seconds=read_duration_seconds(header),
        has_contrast_agent=_has_contrast_agent(header),
        contrast_volume_ml=header.get_positive_number("ContrastBolusVolume"),
        image_type=(*header.get_codes("ImageType"), *header.get_codes("ComplexImageComponent")),
        image_count=len(stack.images),
        **_describe_geometry(stack),
    )


def read_duration_seconds(header: Header) -> float | None:
    """Return the duration of the acquisition, or None if `header` has no plausible one."""
    candidates = [header.get_positive_number("AcquisitionDuration")]
    for tag in _SIEMENS_PROTOCOLS:
        for protocol in header.get_private_values(*tag)[:1]:
            if isinstance(protocol, bytes) and (match := _SIEMENS_SCAN_TIME.search(protocol)):
                candidates.append(float(match[1]))
    candidates.append((header.get_private_number(*_GE_DURATION_MICROSECONDS) or 0) / 1e6)
    return next(
        (value for value in candidates if value and 0 < value < _MAX_DURATION_SECONDS), None
    )


def _read_start(header: Header) -> datetime | None:
    """Prefer the acquisition's time: Siemens sets SeriesTime at reconstruction."""
    texts = {
        "AcquisitionDateTime": (header.get_text("AcquisitionDateTime") or "")[8:],
        "AcquisitionDate": header.get_text("AcquisitionTime"),
        "SeriesDate": header.get_text("SeriesTime"),
    }
    for keyword, text in texts.items():
        day = read_date(header, keyword)
        if day and (time_of_day := _parse_time(text)):
            return datetime.combine(day, time_of_day)
    return None


def _parse_time(text: str | None) -> time | None:
    """Return a TM value to the second. Anonymizers write midnight, which counts as unknown."""
    if match := re.match(r"(\d\d):?(\d\d):?(\d\d)?", text or ""):
        with suppress(ValueError):
            parsed = time(int(match[1]), int(match[2]), int(match[3] or 0))
            return None if parsed == time.min else parsed
    return None


def _has_contrast_agent(header: Header) -> bool:
    if administered := header.get_codes("ContrastBolusAgentAdministered"):
        return "YES" in administered
    is_named = (header.get_text("ContrastBolusAgent") or "").casefold() not in _NO_AGENT
    return is_named or bool(header.get_values("ContrastBolusAgentSequence"))


def _describe_geometry(stack: Stack) -> dict[str, Any]:
    positions = [item.position for item in stack.slices if item.position]
    if not (stack.layout and (plane := stack.plane) and positions):
        return {}
    width = np.multiply(plane.along_row, plane.column_spacing * stack.layout.columns)
    height = np.multiply(plane.along_column, plane.row_spacing * stack.layout.rows)
    center = np.add(positions[0], positions[-1]) / 2 + (width + height) / 2
    field_of_view = min(np.linalg.norm(width), np.linalg.norm(height))
    if not np.isfinite([*center, field_of_view]).all():
        return {}
    return {
        "frame_of_reference": stack.layout.frame_of_reference,
        "normal": compute_normal(plane).round(3).tolist(),
        "center_mm": center.round(1).tolist(),
        "field_of_view_mm": round(float(field_of_view), 1),
    }
