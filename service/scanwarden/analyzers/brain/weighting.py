"""Classifies a stack's contrast weighting from its sequence parameters."""

import math
from dataclasses import dataclass

from scanwarden.imaging.header import Header
from scanwarden.imaging.instance import Layout
from scanwarden.schemas.report import Route

_BRAIN_T1_RELAXATION_MS = 1000
# After so long a recovery, an early readout nulls brain tissue.
_MP2RAGE_MIN_TR_MS, _FIRST_INVERSION_FRACTION = 4000, 0.25
_STATED_CONTRASTS = {
    "T1": Route.BRAIN_T1,
    "T2": Route.BRAIN_T2,
    "FLUID_ATTENUATED": Route.BRAIN_FLAIR,
}


@dataclass(frozen=True)
class Weighting:
    """A contrast weighting. `name` completes the sentence "It is ..." in a route reason."""

    name: str
    # The route if the anatomy is a brain; None if it must be determined from the pixels.
    route: Route | None = Route.NONE


def find_weighting(layout: Layout, header: Header) -> Weighting:
    """Classify the sequence by its timing, or else by the header's `AcquisitionContrast`."""
    if layout.is_echo_planar:
        return Weighting("an echo-planar sequence")
    if header.get_positive_number("DiffusionBValue"):
        return Weighting("a diffusion-weighted sequence")
    if _is_angiography(header):
        return Weighting("an angiography sequence")
    if "UNI" in header.get_codes("ImageType"):
        return Weighting("the T1-weighted uniform image of an MP2RAGE", Route.BRAIN_T1)
    techniques = {*header.get_codes("ScanningSequence"), *header.get_codes("EchoPulseSequence")}
    # GE's research mode and Philips' inversion recovery name neither kind of echo.
    if techniques.isdisjoint({"GR", "GRADIENT", "SE", "SPIN"}):
        is_gradient_echo = (layout.flip_angle or 90) < 60
    else:
        is_gradient_echo = techniques.isdisjoint({"SE", "SPIN"})
    if is_gradient_echo:
        weighting = _classify_gradient_echo(layout, header)
    else:
        inverted = "IR" in techniques or _is_flag_set(header, "InversionRecovery")
        weighting = _classify_spin_echo(layout, inverted=inverted)
    if weighting:
        return weighting
    if stated := _STATED_CONTRASTS.get(header.get_text("AcquisitionContrast") or ""):
        return Weighting("of the contrast that its header states", stated)
    return Weighting("a sequence whose timing the header leaves out", None)


def describe_timing(layout: Layout) -> str:
    """Return the TR, TE, TI and flip angle of `layout` as text."""
    times = {"TR": layout.repetition_time, "TE": layout.echo_time, "TI": layout.inversion_time}
    parts = [f"{name} {round(value, 1):g} ms" for name, value in times.items() if value]
    if layout.flip_angle:
        parts.append(f"flip {layout.flip_angle:.0f} degrees")
    return ", ".join(parts) or "no timing given"


def _classify_gradient_echo(layout: Layout, header: Header) -> Weighting | None:
    tr, te, ti = layout.repetition_time, layout.echo_time, layout.inversion_time
    flip = layout.flip_angle
    if te and te > 10:
        return Weighting("a T2*-weighted gradient echo")
    if ti and ti > 1600:
        return Weighting("a gradient echo read too long after its inversion to be T1-weighted")
    if ti and tr and tr >= _MP2RAGE_MIN_TR_MS and ti <= _FIRST_INVERSION_FRACTION * tr:
        return Weighting("the first inversion of an MP2RAGE, with tissue near its signal null")
    if tr and flip and tr < 15 and flip >= 30:
        return Weighting("a steady-state gradient echo")
    # Philips gives no inversion time for its MPRAGE.
    prepared = "MP" in header.get_codes("SequenceVariant") or _is_flag_set(
        header, "InversionRecovery"
    )
    echo_train = header.get_positive_number("EchoTrainLength") or 1
    if (ti and ti >= 300) or prepared or (layout.is_3d and echo_train >= 32):
        return Weighting("a T1-weighted prepared gradient echo", Route.BRAIN_T1)
    if not tr or not flip:
        return None
    if tr < 4.5:
        return Weighting("a fast gradient echo of the kind used for scouts")
    ernst_angle = math.degrees(math.acos(math.exp(-tr / _BRAIN_T1_RELAXATION_MS)))
    if flip >= 1.1 * ernst_angle:
        return Weighting("a T1-weighted spoiled gradient echo", Route.BRAIN_T1)
    return Weighting("a gradient echo with too low a flip angle to be T1-weighted")


def _classify_spin_echo(layout: Layout, *, inverted: bool) -> Weighting | None:
    tr, te, ti = layout.repetition_time, layout.echo_time, layout.inversion_time
    if ti and ti < 350:
        return Weighting("a STIR sequence")
    if not te:
        return None
    if te >= 60 and (ti >= 1300 if ti else inverted):
        return Weighting("a fluid-attenuated inversion recovery", Route.BRAIN_FLAIR)
    if te <= 40 and (ti or inverted):
        return Weighting("a T1-weighted inversion recovery", Route.BRAIN_T1)
    if te >= 60 and not ti:
        return Weighting("a T2-weighted spin echo", Route.BRAIN_T2)
    if not tr:
        return None
    if te <= 40 and tr <= 1000:
        return Weighting("a T1-weighted spin echo", Route.BRAIN_T1)
    return Weighting("a proton-density or mixed-contrast spin echo")


def _is_angiography(header: Header) -> bool:
    options = {*header.get_codes("ScanOptions"), *header.get_codes("SequenceVariant")}
    return (
        header.get_codes("AngioFlag") == ("Y",)
        or _is_flag_set(header, "TimeOfFlightContrast")
        or _is_flag_set(header, "PhaseContrast")
        or not options.isdisjoint({"TOF", "VASCTOF_GEMS", "VASCPC_GEMS"})
    )


def _is_flag_set(header: Header, keyword: str) -> bool:
    return header.get_codes(keyword) == ("YES",)
