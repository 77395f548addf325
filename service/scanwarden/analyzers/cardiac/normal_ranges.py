"""Published normal ranges of the ventricular measurements, by sex and age.

The 95% prediction intervals for White adults, with papillary muscles in the blood pool, of
Raisi-Estabragh et al. 2024 (Healthy Hearts Consortium), doi:10.1016/j.jcmg.2024.01.009.
"""

from dataclasses import dataclass

from scanwarden.imaging.body import Body

_CREDIT = "Healthy Hearts Consortium 2024"
PUBLISHED_NAMES = (
    *("lv_edv_index", "lv_esv_index", "lv_ef", "lv_mass_index"),
    *("rv_edv_index", "rv_esv_index", "rv_ef"),
)
_MIN_AGE, _LAST_AGE_GROUP = 18, 70
# By sex and the first year of the age group: (low, high) for each of `PUBLISHED_NAMES`.
_RANGES = {
    ("F", 18): ((60, 102), (20, 44), (49, 72), (32, 52), (60, 104), (21, 46), (47, 71)),
    ("F", 30): ((57, 99), (19, 42), (49, 72), (32, 52), (57, 102), (19, 44), (48, 72)),
    ("F", 40): ((54, 96), (17, 41), (50, 73), (32, 51), (54, 99), (17, 43), (49, 73)),
    ("F", 50): ((51, 93), (15, 39), (51, 74), (31, 51), (51, 96), (15, 41), (50, 74)),
    ("F", 60): ((48, 90), (14, 38), (51, 74), (31, 51), (48, 93), (14, 39), (51, 75)),
    ("F", 70): ((46, 87), (12, 36), (52, 75), (31, 50), (46, 91), (12, 37), (52, 76)),
    ("M", 18): ((65, 119), (22, 54), (46, 71), (42, 69), (70, 128), (26, 60), (43, 69)),
    ("M", 30): ((61, 116), (21, 52), (46, 71), (41, 68), (66, 124), (24, 58), (44, 70)),
    ("M", 40): ((58, 112), (19, 50), (47, 72), (40, 67), (62, 120), (22, 56), (45, 71)),
    ("M", 50): ((54, 109), (18, 49), (47, 72), (39, 66), (58, 116), (20, 53), (45, 71)),
    ("M", 60): ((51, 106), (16, 47), (47, 72), (38, 65), (54, 112), (17, 51), (46, 72)),
    ("M", 70): ((48, 102), (14, 46), (48, 73), (37, 64), (50, 108), (15, 49), (46, 72)),
}
_SEX_LABELS = {"F": "women", "M": "men", None: "women and men together (sex unknown)"}


@dataclass(frozen=True, kw_only=True)
class NormalRanges:
    """The ranges that apply to one patient, and the sentences that say whose they are."""

    by_name: dict[str, tuple[float, float]]
    description: str
    surface_area: float | str

    def get_limits(self) -> dict[str, float]:
        """Return min_ and max_<name>. With a body surface area, plain volumes have them too."""
        ranges = dict(self.by_name)
        if not isinstance(area := self.surface_area, str):
            ranges |= {
                name.removesuffix("_index"): (round(area * low), round(area * high))
                for name, (low, high) in self.by_name.items()
                if name.endswith("_index")
            }
        return {
            f"{bound}_{name}": limit
            for name, limits in ranges.items()
            for bound, limit in zip(("min", "max"), limits, strict=True)
        }


def find_normal_ranges(body: Body) -> NormalRanges:
    """Return the ranges for `body`. They span both sexes, or all ages, where that is unknown."""
    age, area = body.age_years, body.surface_area
    if age is not None and age < _MIN_AGE:
        description = f"No published normal range is shown under the age of {_MIN_AGE}."
        return NormalRanges(by_name={}, description=description, surface_area=area)
    start = None if age is None else max(year for _, year in _RANGES if year <= age)
    rows = [
        row
        for (sex, year), row in _RANGES.items()
        if body.sex in (sex, None) and start in (year, None)
    ]
    by_name = {
        name: (min(low for low, _ in column), max(high for _, high in column))
        for name, *column in zip(PUBLISHED_NAMES, *rows, strict=True)
    }
    description = (
        f"Normal ranges are for {_SEX_LABELS[body.sex]}, {_describe_ages(start)} ({_CREDIT})."
    )
    if isinstance(area, str):
        description += " Body size is unknown, so the volumes are not compared with them."
    return NormalRanges(by_name=dict(by_name), description=description, surface_area=area)


def _describe_ages(start: int | None) -> str:
    if start is None:
        return "of any adult age"
    if start == _LAST_AGE_GROUP:
        return f"aged {start} or more"
    return f"aged {start} to {min(year for _, year in _RANGES if year > start) - 1}"
