"""Words the findings of a diffusion series. Volumes and slices are numbered from 1."""

from collections.abc import Iterator, Mapping

import numpy as np

from scanwarden.analysis.common_definitions import DROPOUT, INCONSISTENT, MOTION, NO_SIGNAL
from scanwarden.analysis.formatting import describe_numbers
from scanwarden.analysis.measurements import check_limits
from scanwarden.analyzers.diffusion.definitions import (
    MEASUREMENTS,
    NEIGHBOUR_CORRELATION,
)
from scanwarden.analyzers.diffusion.measuring import ONLY_NOISE, MeasuredSeries, find_tensor_shell
from scanwarden.analyzers.diffusion.shells import shows_phantom
from scanwarden.schemas.report import Finding, Severity

_MAX_LISTED = 6
# The nearest of fewer directions is too far away to have a similar contrast.
_MIN_DIRECTIONS_FOR_LIMIT = 12
_MIN_ADC = 0.05  # um2/ms; no tissue but fat is below it


def select_limits(measured: MeasuredSeries, settings: Mapping[str, float]) -> dict[str, float]:
    """Return the limits in `settings` that apply to `measured`."""
    limits = dict(settings)
    direction_count = find_tensor_shell(measured.volumes, measured.shells)[1]
    if measured.noise_reason or direction_count < _MIN_DIRECTIONS_FOR_LIMIT:
        del limits[NEIGHBOUR_CORRELATION.limit_key]
    return limits


def report_faults(measured: MeasuredSeries, limits: Mapping[str, float]) -> Iterator[Finding]:
    """Yield at most one finding for each kind of fault."""
    if measured.noise_reason:
        yield _create_noise_finding(measured)
    elif not (lowest := measured.shells[0]).has_signal and lowest.b_value is not None:
        message = f"The images at b = {lowest.b_value:g} s/mm2 show no object, and the others do."
        yield NO_SIGNAL.create(message, Severity.REVIEW)
    if measured.is_dropout.any():
        yield _create_dropout_finding(measured)
    exceeded = check_limits(MEASUREMENTS, measured.values, limits)
    yield from (finding for finding in exceeded if finding.code != MOTION.code)
    if sentences := [finding.message for finding in exceeded if finding.code == MOTION.code]:
        number = measured.volumes.numbers[np.nanargmax(measured.displacement)]
        sentences.append(f"The largest step is at volume {number}.")
    if (numbers := measured.volumes.numbers[measured.is_unregistered]).size:
        names = describe_numbers("volume", numbers)
        sentences.append(f"The series could not be aligned with {names}: look for motion or noise.")
    if sentences:
        yield MOTION.create(" ".join(sentences))
    adc = measured.values["adc"]
    if not isinstance(adc, str) and adc < _MIN_ADC and not shows_phantom(measured.shells[0]):
        yield INCONSISTENT.create(
            "The signal does not fall as the b-value rises. Either the b-values do not belong to "
            "these images, or the images show no tissue."
        )


def _create_noise_finding(measured: MeasuredSeries) -> Finding:
    if measured.noise_reason == ONLY_NOISE:
        return NO_SIGNAL.create(
            "The images hold only noise. Check that the coil is connected and selected."
        )
    summary = f"The images above b = {measured.shells[0].b_value:g} s/mm2 hold only noise"
    if shows_phantom(measured.shells[0]):
        return NO_SIGNAL.create(f"{summary}, as is normal for a water phantom.", Severity.INFO)
    advice = "Check the b-values, the echo time and the gradients."
    return NO_SIGNAL.create(f"{summary}. {advice}", Severity.REVIEW)


def _create_dropout_finding(measured: MeasuredSeries) -> Finding:
    is_dropout, parts = measured.is_dropout, []
    indices = np.flatnonzero(is_dropout.any(axis=1))
    for index in indices[:_MAX_LISTED]:
        listed = describe_numbers("slice", np.flatnonzero(is_dropout[index]) + 1)
        parts.append(f"volume {measured.volumes.numbers[index]} ({listed})")
    if len(indices) > _MAX_LISTED:
        parts.append(f"and {len(indices) - _MAX_LISTED} more volumes")
    return DROPOUT.create(
        f"Up to {measured.losses[is_dropout].max():.0%} of the signal is lost in "
        f"{is_dropout.sum()} of {is_dropout.size} images: {', '.join(parts)}. The usual cause is "
        "motion during the diffusion gradients, or table vibration."
    )
