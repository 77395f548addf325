"""Converts a DICOM header to an `Instance`."""

import math
import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydicom import Dataset

from scanwarden.imaging.acquisition_setup import compute_setup_key
from scanwarden.imaging.diffusion import read_diffusion_encoding
from scanwarden.imaging.files import inspect_file
from scanwarden.imaging.header import Header
from scanwarden.imaging.image_type import (
    PHILIPS_CREATOR,
    is_derived,
    is_echo_planar,
    read_component,
)
from scanwarden.imaging.instance import Equipment, Frame, Instance, Layout, Patient, Plane, Vector
from scanwarden.imaging.trial_attributes import read_trial_labels
from scanwarden.schemas.records import compute_digest

OUTPUT_MANUFACTURER = "scanwarden"
MAX_FRAMES, MAX_LAYOUTS = 100_000, 1000
PROTON_MHZ_PER_TESLA = 42.577
_VENDORS = {
    "SIEMENS": "Siemens",
    "GE": "GE",
    "GEMS": "GE",
    "PHILIPS": "Philips",
    "TOSHIBA": "Canon",
    "CANON": "Canon",
    "HITACHI": "Hitachi",
}
_GAUSS_PER_TESLA = 10_000
_MIN_YEAR = 1980
_TILED_TYPES = {"MOSAIC", "VFRAME"}


class _FrameCollector:
    """Builds the frames of one object while its per-frame groups are read."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._layouts: dict[Layout, Layout] = {}
        self._frames: list[Frame] = []
        self.damage: str | None = None

    def visit_frame(self, top_level: Header, groups: Dataset) -> bool:
        if not self.damage:
            self._add_frame(top_level, groups)
        return len(self._frames) <= MAX_FRAMES

    def get_frames(self, top_level: Header, frame_count: int) -> tuple[Frame, ...]:
        """Return `frame_count` frames, or none if the object has `damage`."""
        if max(frame_count, len(self._frames)) > MAX_FRAMES:
            self.damage = f"it has more than the limit of {MAX_FRAMES:,} frames"
        elif not self.damage and len(self._frames) > frame_count > 0:
            self.damage = (
                f"it has functional groups for {len(self._frames):,} frames, but its "
                f"NumberOfFrames is {frame_count:,}"
            )
        if not self.damage and len(self._frames) < frame_count:
            self._add_frame(top_level, None)
        if self.damage:
            return ()
        # Frames without groups of their own differ only in their index.
        indices = range(len(self._frames), frame_count)
        others = (self._frames[-1].model_copy(update={"index": index}) for index in indices)
        return (*self._frames[: max(frame_count, 0)], *others)

    def _add_frame(self, top_level: Header, groups: Dataset | None) -> None:
        try:
            header = top_level.get_frame_header(groups)
            self._frames.append(_read_frame(header, self._path, len(self._frames), self._layouts))
        except Exception:  # sequences are parsed on first use
            self.damage = "its functional groups are malformed"
        if len(self._layouts) > MAX_LAYOUTS:
            self.damage = f"it has more than the limit of {MAX_LAYOUTS:,} planes and contrasts"


def read_instance(path: str, root: Path = Path()) -> Instance:
    """Read the file at `root / path`. A bad file sets `damage` and never raises."""
    return read_instance_and_header(root / path, path)[0]


def read_instance_and_header(source: Path, path: str) -> tuple[Instance, Header]:
    """Return the instance in the file `source`, recorded under `path`, and its top-level header."""
    collector = _FrameCollector(path)
    file = inspect_file(source, collector.visit_frame)
    top_level, meta = file.header, file.meta
    frame_count = int(file.pixels.options["number_of_frames"]) if file.pixels else 0
    frames = collector.get_frames(top_level, frame_count)
    uid = top_level.get_text("SOPInstanceUID") or meta.get_text("MediaStorageSOPInstanceUID")
    fields = dict(top_level.compute_cached(_read_series_fields))
    fields["sop_class"] = fields["sop_class"] or meta.get_text("MediaStorageSOPClassUID")
    instance = Instance(
        path=path,
        uid=uid or path,
        equipment=_add_sender(fields.pop("equipment"), meta.compute_cached(_read_sender)),
        pixels=file.pixels,
        frames=frames,
        damage=collector.damage or file.damage,
        **fields,
    )
    return instance, top_level


def _read_series_fields(header: Header) -> dict[str, Any]:
    """Return the fields of `Instance` that the images of a series share."""
    series_number = header.get_number("SeriesNumber")
    return {
        "sop_class": header.get_text("SOPClassUID"),
        "study_uid": header.get_text("StudyInstanceUID"),
        "series_uid": header.get_text("SeriesInstanceUID"),
        "series_number": None if series_number is None else int(series_number),
        "description": header.get_text("SeriesDescription") or header.get_text("ProtocolName"),
        "equipment": read_equipment(header),
        "patient": read_patient(header),
        "labels": read_trial_labels(header),
        "study_date": read_date(header, "StudyDate"),
        "is_our_output": header.get_text("Manufacturer") == OUTPUT_MANUFACTURER,
    }


def _read_sender(meta: Header) -> str | None:
    return meta.get_text("SendingApplicationEntityTitle")


@lru_cache(maxsize=64)
def _add_sender(equipment: Equipment, sender: str | None) -> Equipment:
    """Cached, so that the instances of a series share one object, which is pickled once."""
    return equipment.model_copy(update={"sender": sender})


def read_patient(header: Header) -> Patient:
    """Return the patient identifiers in `header`."""
    name = " ".join((header.get_text("PatientName") or "").replace("^", " ").split())
    patient_id, accession = map(header.get_text, ("PatientID", "AccessionNumber"))
    return Patient(name=name or None, id=patient_id, accession=accession)


def read_date(header: Header, keyword: str) -> date | None:
    """Return the date in a DA or DT attribute, or None if it is absent or implausible."""
    with suppress(ValueError):
        digits = re.sub(r"[.-]", "", header.get_text(keyword) or "")
        if (day := date.fromisoformat(digits[:8])).year >= _MIN_YEAR:
            return day
    return None


def read_acquisition_time(header: Header) -> str:
    """Return the scanner's local time as "2025-07-01 143000", or "" without a plausible date."""
    for kind in ("Series", "Study", "Acquisition", "Content"):
        if day := read_date(header, f"{kind}Date"):
            time_digits = "".join(filter(str.isdecimal, header.get_text(f"{kind}Time") or ""))
            return f"{day} {time_digits[:6]}"
    day = read_date(header, "AcquisitionDateTime")
    return f"{day} {str(header.get_text('AcquisitionDateTime'))[8:14]}" if day else ""


def normalize_vendor(manufacturer: str) -> str:
    """Return the canonical vendor name for `manufacturer`, or `manufacturer` if it is unknown."""
    return _VENDORS.get(manufacturer.upper().replace("_", " ").split(" ")[0], manufacturer)


def read_frequency_mhz(header: Header) -> float | None:
    """Return ImagingFrequency in MHz. The field strength rescales values in Hz or 0.1 Hz."""
    frequency = header.get_positive_number("ImagingFrequency")
    if frequency is None or frequency < 1000:
        return frequency
    expected = PROTON_MHZ_PER_TESLA * (_read_field_strength(header) or 2)
    return frequency / 10.0 ** round(math.log10(frequency / expected))


def _read_field_strength(header: Header) -> float | None:
    field = header.get_positive_number("MagneticFieldStrength")
    # Older GE software writes gauss.
    return field / _GAUSS_PER_TESLA if field is not None and field > 100 else field


def read_equipment(header: Header) -> Equipment:
    """Return the scanner that `header` names."""
    vendor = header.get_text("Manufacturer")
    return Equipment(
        vendor=vendor and normalize_vendor(vendor),
        model=header.get_text("ManufacturerModelName"),
        serial=header.get_text("DeviceSerialNumber"),
        station=header.get_text("StationName"),
        field_t=_read_field_strength(header),
    )


def _read_frame(header: Header, path: str, index: int, layouts: dict[Layout, Layout]) -> Frame:
    """Frames with equal layouts share the one object in `layouts`."""
    compute = header.compute_cached
    position, acquired_at = compute(_read_position), compute(_read_frame_time)
    trigger_time = header.get_number("TriggerTime")
    repetition_counters, counters = compute(_read_counters)
    slope, intercept = compute(_read_rescale)
    layout = compute(_read_layout)
    if position is None:
        layout = layout.model_copy(update={"plane": None})
    return Frame(
        layout=layouts.setdefault(layout, layout),
        path=path,
        index=index,
        position=position,
        trigger_time=trigger_time,
        stated_phases=compute(read_phase_count),
        repetition=compute_digest(acquired_at, trigger_time, *repetition_counters)[:12],
        acquired_at=acquired_at,
        slope=slope or 1.0,
        intercept=intercept or 0.0,
        diffusion=compute(read_diffusion_encoding),
        setup_key=compute(compute_setup_key),
        counters=(*counters, header.get_number("InstanceNumber") or 0),
        reconstruction=compute(_compute_reconstruction_key),
        has_rescale=bool(slope) and intercept is not None,
    )


def _read_position(header: Header) -> Vector | None:
    return _parse_vector(header.get_numbers("ImagePositionPatient"))


def _read_frame_time(header: Header) -> str:
    return header.get_text("AcquisitionDateTime") or "".join(
        header.get_text(keyword) or "" for keyword in ("AcquisitionDate", "AcquisitionTime")
    )


def _read_rescale(header: Header) -> tuple[float | None, float | None]:
    return header.get_number("RescaleSlope"), header.get_number("RescaleIntercept")


def read_phase_count(header: Header) -> float | None:
    """Return the stated number of cardiac phases."""
    if count := header.get_positive_number("CardiacNumberOfImages"):
        return count
    count = header.get_private_number(0x2001, PHILIPS_CREATOR, 0x17)
    return count if count and count > 1 else None


def _compute_reconstruction_key(header: Header) -> str:
    return compute_digest(
        header.get_codes("ImageType"),
        header.get_codes("ComplexImageComponent"),
        header.get_number("SeriesNumber"),
        header.get_number("EchoTime") is None and header.get_number("EchoNumbers"),
    )[:8]


def _read_counters(header: Header) -> tuple[tuple[float | None, ...], tuple[float, ...]]:
    """Return the numbers for `Frame.repetition`, and `Frame.counters` without InstanceNumber."""
    numbers = tuple(map(header.get_number, ("TemporalPositionIdentifier", "AcquisitionNumber")))
    order = header.get_private_number(0x2005, "Philips MR Imaging DD 006", 0x96)
    counters = tuple(counter or 0 for counter in (*numbers, order))
    return (*numbers, header.get_number("DiffusionBValue")), counters


def _read_layout(header: Header) -> Layout:
    # Some anonymizers give each image its own frame of reference.
    frame_of_reference = header.get_text("FrameOfReferenceUID")
    fields = header.compute_cached(_read_layout_fields)
    return Layout(frame_of_reference=frame_of_reference, **fields)


def _read_layout_fields(header: Header) -> dict[str, Any]:
    image_type = header.get_codes("ImageType")
    tiled = not _TILED_TYPES.isdisjoint(image_type)
    return {
        "rows": int(header.get_positive_number("Rows") or 0),
        "columns": int(header.get_positive_number("Columns") or 0),
        "plane": _read_plane(header) if not tiled else None,
        "thickness": header.get_positive_number("SliceThickness"),
        "slice_spacing": header.get_positive_number("SpacingBetweenSlices"),
        "is_3d": header.get_codes("MRAcquisitionType") == ("3D",),
        "is_derived": is_derived(header),
        "is_localizer": "LOCALIZER" in image_type,
        "is_echo_planar": tiled or is_echo_planar(header),
        "component": read_component(header),
        "sequence_name": header.get_text("SequenceName"),
        "repetition_time": header.get_positive_number("RepetitionTime"),
        "echo_time": header.get_positive_number("EchoTime"),
        "inversion_time": header.get_positive_number("InversionTime"),
        "flip_angle": header.get_positive_number("FlipAngle"),
    }


def _read_plane(header: Header) -> Plane | None:
    cosines, spacing = map(header.get_numbers, ("ImageOrientationPatient", "PixelSpacing"))
    along_row, along_column = _parse_vector(cosines[:3]), _parse_vector(cosines[3:])
    if not along_row or not along_column or len(spacing) != 2 or min(spacing) <= 0:
        return None
    dot_product = sum(a * b for a, b in zip(along_row, along_column, strict=True))
    residuals = (math.hypot(*along_row) - 1, math.hypot(*along_column) - 1, dot_product)
    if max(map(abs, residuals)) > 0.02:
        return None
    return Plane(
        along_row=along_row,
        along_column=along_column,
        row_spacing=spacing[0],
        column_spacing=spacing[1],
    )


def _parse_vector(numbers: tuple[float, ...]) -> Vector | None:
    is_plausible = len(numbers) == 3 and max(map(abs, numbers)) < 1e6
    return (numbers[0], numbers[1], numbers[2]) if is_plausible else None
