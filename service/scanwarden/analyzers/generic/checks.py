"""Runs the pixel checks in an order in which one fault does not get several names."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from scanwarden.analysis.common_definitions import (
    DROPOUT,
    GHOSTING,
    MOTION,
    NO_SIGNAL,
    SPIKE,
    WRAP,
)
from scanwarden.analysis.definitions import FindingDefinition
from scanwarden.analyzers.generic.blanks import find_blank_lines, find_blanks, find_missing_signal
from scanwarden.analyzers.generic.definitions import BLANK, SIGNAL_LOSS, ZIPPER
from scanwarden.analyzers.generic.faults import Fault, Outcome
from scanwarden.analyzers.generic.ghosts import find_ghosts, find_motion
from scanwarden.analyzers.generic.images import ScanImages
from scanwarden.analyzers.generic.signal_loss import find_dark_region, find_dark_slices
from scanwarden.analyzers.generic.spikes import find_spikes
from scanwarden.analyzers.generic.wrap import find_wrap
from scanwarden.analyzers.generic.zippers import find_zipper_plane, find_zippers

NO_OBJECT = "the images show no object"
# A check, and a fault that can look like its own. An earlier pair takes precedence.
_CONFOUNDERS = (
    *((check, SPIKE) for check in (BLANK, ZIPPER, SIGNAL_LOSS, GHOSTING, MOTION, WRAP)),
    (SIGNAL_LOSS, BLANK),
    (GHOSTING, ZIPPER),
    (MOTION, ZIPPER),
    (MOTION, GHOSTING),
    (ZIPPER, MOTION),
    (SPIKE, MOTION),
)


def run_checks(
    scan: ScanImages, completed: Collection[str], exemptions: Mapping[FindingDefinition, str]
) -> dict[FindingDefinition, Outcome]:
    """Return the outcome of each check, except those whose finding code is in `completed`.

    `exemptions` has the reason for each check that does not apply.
    """

    def find_signal_loss(scan: ScanImages) -> Outcome:
        # A missing image shifts the later ones of its slice into volumes of another contrast.
        if np.ptp(scan.series.is_present.sum(axis=0)) and len(scan.series.pixels) > 1:
            return find_dark_region(scan) or "its volumes are incomplete"
        return find_dark_slices(scan, DROPOUT.code not in completed) or find_dark_region(scan)

    finders: dict[FindingDefinition, Callable[[ScanImages], Outcome]] = {
        SPIKE: find_spikes,
        BLANK: lambda scan: find_blanks(scan) or find_blank_lines(scan),
        ZIPPER: lambda scan: find_zippers(scan) or find_zipper_plane(scan),
        SIGNAL_LOSS: find_signal_loss,
        GHOSTING: find_ghosts,
        MOTION: find_motion,
        WRAP: find_wrap,
    }
    missing_signal = find_missing_signal(scan)
    # Stripes that are stronger than the anatomy hide it.
    if missing_signal and not find_spikes(scan):
        return {NO_SIGNAL: missing_signal} | dict.fromkeys(finders, NO_OBJECT)
    outcomes = {
        definition: exemptions.get(definition) or find_fault(scan)
        for definition, find_fault in finders.items()
        # The streaks of motion can look like a spike or a zipper.
        if definition.code not in completed or definition is MOTION
    }
    for definition, confounder in _CONFOUNDERS:
        own, other = outcomes.get(definition), outcomes.get(confounder)
        if isinstance(own, Fault) and isinstance(other, Fault) and _is_covered(own, other):
            outcomes[definition] = f"the artefact of {confounder.code} falsifies it"
    return {NO_SIGNAL: None} | {k: v for k, v in outcomes.items() if k.code not in completed}


def _is_covered(fault: Fault, other: Fault) -> bool:
    """Return whether `other` affects at least half of the images of `fault`."""
    return bool(np.isin(fault.indices, other.indices).mean() >= 0.5)
