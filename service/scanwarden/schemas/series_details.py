"""The header attributes that order the series of an exam and identify repeats."""

from datetime import date, datetime, time

from scanwarden.schemas.records import Record


class SeriesDetails(Record):
    """What a stack's header says beyond its report. Times are naive, on the scanner's clock."""

    exam_date: date | None = None
    exam_time: time | None = None
    started_at: datetime | None = None
    duration_seconds: float | None = None
    has_contrast_agent: bool = False
    # Some consoles name the agent in every series, and give a volume after the injection.
    contrast_volume_ml: float | None = None
    image_type: tuple[str, ...] = ()
    image_count: int = 0
    frame_of_reference: str | None = None
    normal: tuple[float, float, float] | None = None
    center_mm: tuple[float, float, float] | None = None
    field_of_view_mm: float | None = None
