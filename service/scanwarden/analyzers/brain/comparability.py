"""Decides whether a brain may be compared with another scan to confirm the person."""

from scanwarden.analyzers.brain.head import StrippedBrain
from scanwarden.schemas.report import Route
from scanwarden.utils.arrays import Floats

_MAX_VOXEL_MM = 3


def select_comparable_voxels(brain: StrippedBrain, route: Route) -> Floats | str:
    """Return the aligned voxels of `brain`, or the reason why a comparison would be unreliable."""
    if route is not Route.BRAIN_T1:
        return "only T1 scans are compared"
    if round(brain.head.coarsest_voxel_mm, 1) > _MAX_VOXEL_MM:
        return f"the voxels are larger than {_MAX_VOXEL_MM} mm"
    if brain.head.traits.child:
        return "a child's brain changes between visits"
    if not brain.found.alignment.is_certain:
        return "the brain could not be aligned precisely"
    return brain.head.voxels
