"""The dimensions of the two ACR phantoms."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PhantomSize:
    """The inner dimensions of a phantom, and the sizes that its tests depend on."""

    name: str
    diameter_mm: float
    length_mm: float
    tolerance_mm: float
    region_cm2: float  # the large region of the uniformity test
    region_offset_mm: float  # its distance below the centre, away from the notch
    ring_offset_mm: float  # the distance of the low-contrast insert below the centre

    @property
    def radius_mm(self) -> float:
        """Half of the diameter."""
        return self.diameter_mm / 2


LARGE = PhantomSize(
    name="large",
    diameter_mm=190,
    length_mm=148,
    tolerance_mm=3,
    region_cm2=200,
    region_offset_mm=2,
    ring_offset_mm=7,
)
MEDIUM = PhantomSize(
    name="medium",
    diameter_mm=165,
    length_mm=134,
    tolerance_mm=2,
    region_cm2=160,
    region_offset_mm=4,
    ring_offset_mm=5,
)
SIZES = (LARGE, MEDIUM)
