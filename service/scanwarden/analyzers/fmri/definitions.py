"""The measurements of a BOLD run."""

from scanwarden.analysis.common_definitions import DROPOUT, MOTION, NO_SIGNAL, SPIKE
from scanwarden.analysis.definitions import LimitDefinition, MeasurementDefinition, TrendDefinition
from scanwarden.analysis.rigid_motion import FD_MEAN

SETTINGS_SECTION = "fmri"
FD_OUTLIER_MM = 0.5
FINDINGS = (SPIKE, DROPOUT, NO_SIGNAL)


def _define_stability(
    name: str, label: str, unit: str, trend: TrendDefinition
) -> MeasurementDefinition:
    return MeasurementDefinition(
        f"fbirn_{name}", f"fBIRN {label}", unit, trend=trend, is_optional=True, needs_lossless=True
    )


STABILITY_MEASUREMENTS = (
    _define_stability("snr", "signal-to-noise ratio", "1", TrendDefinition(0.1)),
    _define_stability("sfnr", "signal-to-fluctuation-noise ratio", "1", TrendDefinition(0.05)),
    _define_stability("fluctuation", "fluctuation", "%", TrendDefinition(0.25)),
    _define_stability("drift", "drift", "%", TrendDefinition(0.3, offset=0.5)),
    _define_stability("rdc", "radius of decorrelation, in pixels", "1", TrendDefinition(0.25)),
)
MEASUREMENTS = (
    FD_MEAN,
    MeasurementDefinition(
        "fd_max",
        "Largest framewise displacement",
        "mm",
        limit=LimitDefinition(
            "max", 3, MOTION, "The patient moved by {:.1f} mm between two volumes.", rank=1
        ),
        significant_digits=3,
    ),
    MeasurementDefinition(
        "fd_outliers", f"Volumes displaced by over {FD_OUTLIER_MM} mm", "%", significant_digits=3
    ),
    MeasurementDefinition(
        "tsnr", "Temporal signal-to-noise ratio", trend=TrendDefinition(0.15), needs_lossless=True
    ),
    MeasurementDefinition("dvars", "Standardized DVARS", needs_lossless=True),
    MeasurementDefinition("dvars_percent", "DVARS over the mean signal", "%", needs_lossless=True),
    MeasurementDefinition("measured_volumes", "Volumes measured", significant_digits=6),
    MeasurementDefinition("dummy_volumes", "Leading volumes before the steady state"),
    *STABILITY_MEASUREMENTS,
)
