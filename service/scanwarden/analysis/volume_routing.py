"""Routes a volume file by its name, its sidecar and its position in a BIDS dataset."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import nibabel

from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.definitions import RouteDefinition
from scanwarden.errors import InputError
from scanwarden.imaging.bids import explain_derivative, parse_entities
from scanwarden.imaging.header import Header
from scanwarden.imaging.nifti import NiftiScan, get_bids_suffix
from scanwarden.imaging.volume_files import open_image
from scanwarden.schemas.report import Route

_MASK, _MAP = "a mask or label map", "a parameter map"
_NOT_MR, _PHASE = "an image of another modality", "a phase image"
_COMPLEX_PART = "a real or imaginary image"
# The suffixes of BIDS, dcm2niix, FreeSurfer and the common segmentation data sets.
_KINDS_BY_SUFFIX = {
    _MASK: r".*mask|[da]?seg|probseg|.*\+aseg|segmentation|labels?|gt|lesion|roi",
    _MAP: r"\w*map|e?adc|(col)?fa|expadc|cbf",
    "a projection": r"m(in|n)?ip",
    _PHASE: r"ph|phase(diff|\d)?",
    _COMPLEX_PART: r"real|imaginary",
    _NOT_MR: r"pet|ct",
}
_KINDS_BY_PART = {"phase": _PHASE, "real": _COMPLEX_PART, "imag": _COMPLEX_PART}
_OTHER_MODALITIES = {"CT", "PT", "PET", "NM", "US", "XA", "CR", "DX", "MG", "SEG", "RTDOSE"}
_SUFFIXES_WITHOUT_ROUTE = re.compile(
    r"bold|sbref|dwi|asl|m0scan|epi|magnitude\d?|pdw?|t2starw|angio|mp2rage|megre|mese|vfa|irt1"
)
_SUFFIX_SYNONYMS = {"unit1": "t1w"}


def explain_non_acquisition_file(path: Path, header: Header) -> str | None:
    """Return why the volume at `path`, with the sidecar `header`, is no acquisition, or None."""
    if cause := explain_derivative(path):
        return f"It is a BIDS derivative, not an acquisition: {cause}."
    suffix, entities = get_bids_suffix(path), parse_entities(path)
    candidates = (
        (next((k for k, s in _KINDS_BY_SUFFIX.items() if re.fullmatch(s, suffix)), None), "name"),
        # Before BIDS 1.5 had part-, converters wrote rec-phase.
        (_KINDS_BY_PART.get(entities.get("part") or entities.get("rec", "")), "name"),
        (_NOT_MR if _OTHER_MODALITIES & {*header.get_codes("Modality")} else None, "sidecar"),
        (_MASK if _has_label_intent(path) else None, "header"),
    )
    reasons = (
        f"By its {source}, it is {kind}, not an MR magnitude acquisition."
        for kind, source in candidates
        if kind
    )
    return next(reasons, None)


def route_acquisition_file(scan: NiftiScan, routes: Sequence[RouteDefinition]) -> Match:
    """Return the route that the BIDS suffix of `scan`, or else the caller, gives it."""
    path = Path(scan.path)
    suffix = get_bids_suffix(path)
    by_suffix = {d.bids_suffix: d.route for d in routes if d.bids_suffix}
    for known_suffix, route in by_suffix.items():
        if _SUFFIX_SYNONYMS.get(suffix, suffix) == known_suffix.lower():
            return Match(route, f"The suffix of its name means {route}.", expects_anatomy=True)
    if "_" in path.name and _SUFFIXES_WITHOUT_ROUTE.fullmatch(suffix):
        return Match(Route.NONE, f"No route applies to files with the suffix {suffix}.")
    if assumed := scan.assumed_route:
        return Match(assumed, f"The caller named its route, {assumed}.", expects_anatomy=True)
    listed = " and ".join(", ".join(f"_{known}" for known in by_suffix).rsplit(", ", 1))
    return Match(Route.NONE, f"Its name ends in none of {listed}. Name its route with --as.")


def _has_label_intent(path: Path) -> bool:
    with suppress(InputError), open_image(path) as image:
        return isinstance(image, nibabel.Nifti1Pair) and image.header.get_intent()[0] == "label"
    return False
