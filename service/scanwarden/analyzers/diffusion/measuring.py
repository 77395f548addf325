"""Applies each measure to the shells that support it, and says why another does not apply."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scanwarden.analysis.measurements import Values
from scanwarden.analyzers.diffusion import measures
from scanwarden.analyzers.diffusion.dropout import MIN_PEERS, find_dropouts
from scanwarden.analyzers.diffusion.shells import Shell, build_shells
from scanwarden.analyzers.diffusion.volumes import Volumes
from scanwarden.utils.arrays import Bools, Floats

ONLY_NOISE = "the images hold only noise"
WEIGHTED_NOISE = "the diffusion-weighted images hold only noise"


@dataclass(frozen=True, kw_only=True)
class MeasuredSeries:
    """The measures of a series. An array is NaN where it could not be measured."""

    volumes: Volumes
    shells: Sequence[Shell]
    losses: Floats  # the fraction of the signal that is lost, (volume, slice)
    is_dropout: Bools  # (volume, slice)
    displacement: Floats  # from the previous volume of the same shell, mm, (volume,)
    is_unregistered: Bools  # (volume,)
    values: Values
    noise_reason: str | None  # ONLY_NOISE, WEIGHTED_NOISE or None


def measure_series(volumes: Volumes) -> MeasuredSeries:
    """Measure the shells of `volumes` that show an object."""
    all_shells = build_shells(volumes)
    shells = [shell for shell in all_shells if shell.has_signal]
    noise_reason = None if shells else ONLY_NOISE
    if volumes.scheme and len(all_shells) > 1 and [s is all_shells[0] for s in shells] == [True]:
        noise_reason = WEIGHTED_NOISE
    losses, is_dropout = find_dropouts(shells, volumes.sources.shape)
    displacement, is_unregistered = np.full(len(losses), np.nan), np.zeros(len(losses), dtype=bool)
    for shell in shells:  # so that dropouts bias neither the motion nor the diffusivity
        volume_indices, slice_indices = np.nonzero(is_dropout[shell.indices])
        shell.images[volume_indices, slice_indices] = shell.median[slice_indices]
    # Unweighted volumes may be minutes apart, which would exaggerate the motion between them.
    for shell in shells[1:] or shells:
        if len(shell.indices) >= MIN_PEERS:
            result = measures.measure_displacement(shell)
            displacement[shell.indices], is_unregistered[shell.indices] = result
    steps = displacement[np.isfinite(displacement)]
    no_motion = noise_reason or "it has too few volumes of one b-value that can be aligned"
    no_dropout = noise_reason or "it has too few images with tissue to compare"
    is_compared = np.isfinite(losses).any() and not (noise_reason and not is_dropout.any())
    values: Values = {
        "fd_mean": float(steps.mean()) if steps.size else no_motion,
        "dwi_fd_max": float(steps.max()) if steps.size else no_motion,
        "dwi_dropout_images": int(is_dropout.sum()) if is_compared else no_dropout,
        "dwi_snr": measures.measure_snr(volumes, [shells[0], all_shells[-1]])
        if shells
        else ONLY_NOISE,
        "adc": noise_reason or measures.measure_adc(shells),
        "dwi_neighbour_correlation": _measure_correlation(volumes, all_shells),
    }
    return MeasuredSeries(
        volumes=volumes,
        shells=all_shells,
        losses=losses,
        is_dropout=is_dropout,
        displacement=displacement,
        is_unregistered=is_unregistered,
        values=values,
        noise_reason=noise_reason,
    )


def find_tensor_shell(volumes: Volumes, shells: Sequence[Shell]) -> tuple[Shell | None, int]:
    """Return the least weighted shell with enough directions for a tensor, and their number."""
    for shell in shells:
        count = volumes.scheme.select(shell.indices).direction_count if volumes.scheme else 0
        if count >= measures.MIN_DIRECTIONS:
            return shell, count
    return None, 0


def _measure_correlation(volumes: Volumes, shells: Sequence[Shell]) -> float | str:
    if shell := find_tensor_shell(volumes, shells)[0]:
        return measures.measure_neighbour_correlation(volumes, shell)
    return f"it has fewer than {measures.MIN_DIRECTIONS} known directions at one b-value"
