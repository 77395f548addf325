"""Runs the ACR's tests on a recognized series or localizer."""

from collections.abc import Callable, Sequence
from functools import partial

from scanwarden.analysis.acr.localizer import Localizer
from scanwarden.analysis.acr.recognition import AcrSeries
from scanwarden.analysis.acr.view import NotMeasurableError
from scanwarden.analyzers.phantom.geometry import measure_geometry, measure_length
from scanwarden.analyzers.phantom.low_contrast import measure_low_contrast
from scanwarden.analyzers.phantom.panels import Outcome, Panel
from scanwarden.analyzers.phantom.resolution import measure_resolution
from scanwarden.analyzers.phantom.slice_profile import (
    POSITION_NAMES,
    measure_position,
    measure_thickness,
)
from scanwarden.analyzers.phantom.uniformity import (
    measure_acr_snr,
    measure_ghosting,
    measure_uniformity,
)
from scanwarden.utils.arrays import Floats


def run_series_tests(series: AcrSeries, repeat: Floats | None = None) -> Outcome:
    """Return the outcome of every axial test. `repeat` is a second image of slice 7."""
    tests: list[tuple[str, Sequence[str], Callable[[AcrSeries], Outcome]]] = [
        ("Geometry", ["acr_diameter_min", "acr_diameter_max"], measure_geometry),
        ("Resolution", ["acr_resolution"], measure_resolution),
        ("Slice thickness", ["acr_slice_thickness"], measure_thickness),
        *(
            (f"Slice position, slice {number}", [name], partial(measure_position, number=number))
            for number, name in POSITION_NAMES.items()
        ),
        ("Uniformity", ["phantom_uniformity"], measure_uniformity),
        ("Ghosting", ["phantom_ghosting"], measure_ghosting),
        ("Low contrast", ["acr_low_contrast_spokes"], measure_low_contrast),
        ("SNR", ["phantom_snr"], partial(measure_acr_snr, repeat=repeat)),
    ]
    outcomes = [_run_test(title, names, measure, series) for title, names, measure in tests]
    return Outcome(
        {name: value for outcome in outcomes for name, value in outcome.values.items()},
        [panel for outcome in outcomes for panel in outcome.panels],
    )


def run_localizer_test(localizer: Localizer) -> Outcome:
    """Return the outcome of the length test."""
    return _run_test("Geometry, localizer", ["acr_length"], measure_length, localizer)


def _run_test[T](
    title: str, names: Sequence[str], measure: Callable[[T], Outcome], phantom: T
) -> Outcome:
    try:
        return measure(phantom)
    except NotMeasurableError as error:
        panel = Panel(title=title, caption=f"Not measured: {error}")
        return Outcome(dict.fromkeys(names, str(error)), [panel])
