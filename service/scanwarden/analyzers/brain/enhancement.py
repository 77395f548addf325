"""Detects contrast agent in a T1 from its pixels, since many headers omit it.

Gadolinium makes venous blood and the choroid plexus brighter than white matter. A lesion affects
one site, and the agent all of them.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy

from scanwarden.analysis.mni_template import CENTER_MM, load_mni_template
from scanwarden.analyzers.brain.head import StrippedBrain
from scanwarden.analyzers.brain.tissues import WHITE
from scanwarden.imaging.interpolation import interpolate_volume
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats, Ints

# Relative to white matter.
MIN_ENHANCEMENT = 1.2
_MIN_SITE_COUNT = 2
# A site's signal is that of its brightest 0.3 mL.
_BRIGHT_VOXEL_COUNT = 40
_MAX_OUTSIDE_MM = 8


def mark_enhancement(brain: StrippedBrain, route: Route) -> StrippedBrain:
    """Return `brain`, with the trait `post_contrast` set if it is a T1 with enhancing vessels."""
    if route is not Route.BRAIN_T1 or measure_enhancement(brain) < MIN_ENHANCEMENT:
        return brain
    traits = brain.head.traits.model_copy(update={"post_contrast": True})
    return replace(brain, head=replace(brain.head, traits=traits))


def measure_enhancement(brain: StrippedBrain) -> float:
    """Return the signal, relative to white matter, that `_MIN_SITE_COUNT` sites reach."""
    return float(np.sort(_measure_site_signals(brain))[-_MIN_SITE_COUNT])


def _measure_site_signals(brain: StrippedBrain) -> Floats:
    alignment, tissues = brain.found.alignment, brain.tissues
    voxels = np.nan_to_num(brain.head.voxels).astype(np.float32)
    white = np.average(voxels, weights=tissues.probabilities[WHITE] + 1e-9)
    # The dural sinuses touch the brain mask, and the skull's bright marrow does not.
    is_near_brain = scipy.ndimage.binary_dilation(brain.mask.voxels > 0.5).ravel()
    signals = []
    for grid_indices, points in _get_sites():
        values = interpolate_volume(alignment.coarse, alignment.pose, points)
        values = np.nan_to_num(values / tissues.extrapolate_shading(points))
        signals.append(np.sort(values * is_near_brain[grid_indices])[-_BRIGHT_VOXEL_COUNT])
    relative: Floats = np.array(signals) / white
    return relative


@cache
def _get_sites() -> list[tuple[Ints, Floats]]:
    """Return each site's flat indices into the template's grid, and its points (n, 3)."""
    template = load_mni_template()
    region = (template.depth > -_MAX_OUTSIDE_MM) & (template.white < 0.5)
    grid_indices, points = np.flatnonzero(region), template.compute_points(region)
    x, y, z = (points + CENTER_MM).T
    is_midline, is_surface = np.abs(x) < 8, template.depth[region] < 8
    is_transverse = is_surface & (y < -65) & (np.abs(z + 22) < 14)
    is_atrium = (np.abs(y + 36) < 10) & (np.abs(z - 8) < 12)
    sites = (
        is_midline & ~is_surface & (y < -42) & (np.abs(z) < 20),  # the straight sinus
        is_midline & is_surface & (y < -65) & (z > 0),  # the superior sagittal sinus, posterior
        is_midline & is_surface & (np.abs(y + 15) < 35) & (z > 45),  # and at the vertex
        *(is_transverse & (side * x > 15) for side in (-1, 1)),
        *(is_atrium & (np.abs(side * x - 26) < 10) for side in (-1, 1)),  # the choroid plexus
    )
    return [(grid_indices[site], points[site]) for site in sites]
