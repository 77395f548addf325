"""Collects the quality measurements of a head scan."""

from functools import partial

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.brain.head import StrippedBrain
from scanwarden.analyzers.brain.quality.field_of_view import measure_wrap_area
from scanwarden.analyzers.brain.quality.ghosting import measure_ghosts
from scanwarden.analyzers.brain.quality.intensities import measure_intensities
from scanwarden.analyzers.brain.quality.motion import extract_views, score_motion
from scanwarden.imaging.mp2rage import UNI_REASON, has_uni_background
from scanwarden.imaging.resampling import downsample_volume
from scanwarden.ml.store import StoredModel
from scanwarden.ml.threads import start_in_thread

_FINEST_MM = 0.8
_BACKGROUND_MEASUREMENTS = ("snr", "fber", "efc", "motion", "ghosting", "smear", "wrap_area")


def measure_quality(brain: StrippedBrain, weights: StoredModel, *, is_t1: bool) -> Values:
    """Return the quality measurements of `brain`. `weights` are those of the motion network."""
    volume, alignment = brain.found.volume, brain.found.alignment
    # Finer voxels are noisier by design, so they are measured at 1 mm, as a viewer perceives them.
    if volume.spacing.min() < _FINEST_MM:
        volume = downsample_volume(volume, 1)
    is_uni = is_t1 and has_uni_background(brain.found.volume.voxels)
    views = (
        []
        if is_uni
        else list(extract_views(alignment.coarse, volume if is_t1 else None, alignment.pose))
    )
    motion = start_in_thread(partial(score_motion, views, weights)) if views else None
    values = measure_intensities(brain, volume, has_air=not is_uni)
    values |= {"brain_volume": brain.head.brain_ml, "head_rotation": alignment.rotation_degrees}
    if is_uni:
        return values | dict.fromkeys(_BACKGROUND_MEASUREMENTS, UNI_REASON)
    ghost, smear = measure_ghosts(alignment.coarse)
    return values | {
        "motion": motion.result() if motion else "its pixels are too coarse",
        "ghosting": 100 * ghost,
        "smear": 100 * smear,
        "wrap_area": measure_wrap_area(alignment.flat, alignment.pose),
    }
