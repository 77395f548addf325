"""The patient's size, sex and age."""

import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Self

from scanwarden.imaging.header import Header

_LIMITS = {"height_cm": (40, 240), "weight_kg": (1.5, 350)}
_MIN_BMI, _MAX_BMI = 9, 80
_ADULT_YEARS = 16
_AGE = re.compile(r"([0-9]{1,3}(?:\.[0-9]+)?) ?([DWMY]?)")
_SEXES = {"F": "F", "FEMALE": "F", "M": "M", "MALE": "M"}
_YEARS_PER_UNIT = {"D": 1 / 365, "W": 1 / 52, "M": 1 / 12, "Y": 1}


@dataclass(frozen=True, kw_only=True)
class Body:
    """The patient's height, weight, sex and age, each None if unknown."""

    height_cm: float | None = None
    weight_kg: float | None = None
    sex: str | None = None  # "F" or "M"
    age_years: float | None = None

    @classmethod
    def from_header(cls, header: Header) -> Self:
        """Return the PatientSize, PatientWeight, PatientSex and age in `header`."""
        meters, weight = map(header.get_positive_number, ("PatientSize", "PatientWeight"))
        return cls(
            height_cm=meters and 100 * meters,
            weight_kg=weight,
            sex=_SEXES.get((header.get_text("PatientSex") or "").upper()),
            age_years=max(_read_age_years(header), 0) or None,
        )

    def fill_missing(self, other: Body) -> Body:
        """Return a copy whose unknown values are taken from `other`."""
        known = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(other, **known)

    def describe_implausibility(self) -> str | None:
        """Return a message naming the implausible value, or None if there is none."""
        height, weight = self.height_cm, self.weight_kg
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                return f"{name} is {value:g}; expected {low} to {high}"
        if height and weight and not _MIN_BMI <= (bmi := weight / (height / 100) ** 2) <= _MAX_BMI:
            return f"height_cm {height:g} and weight_kg {weight:g} give a BMI of {bmi:.0f}"
        return None

    @property
    def surface_area(self) -> float | str:
        """The body surface area in m2 (Mosteller's formula), or the reason why it is unknown."""
        height, weight = self.height_cm, self.weight_kg
        if height is None or weight is None:
            return "the patient's height or weight is not known"
        if self.describe_implausibility():
            return "the patient's height and weight are not plausible; check their units"
        return math.sqrt(height * weight / 3600)


UNKNOWN_BODY = Body()


def is_child(header: Header) -> bool:
    """Return whether the header gives an age under 16 years."""
    # Anonymizers write an age of 0. A newborn is recognized by the size of its brain.
    return 0 < _read_age_years(header) < _ADULT_YEARS


def _read_age_years(header: Header) -> float:
    """Return 0 if `header` gives no age."""
    if age := _AGE.fullmatch((header.get_text("PatientAge") or "").upper()):
        return float(age[1]) * _YEARS_PER_UNIT[age[2] or "Y"]
    birth, study = (header.get_text(keyword) or "" for keyword in ("PatientBirthDate", "StudyDate"))
    if re.fullmatch(r"[0-9]{8} [0-9]{8}", f"{birth} {study}"):
        return (int(study) - int(birth)) // 10_000
    return 0
