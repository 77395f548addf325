"""The measurements and findings of a diffusion series."""

from scanwarden.analysis.common_definitions import DROPOUT, MOTION, NO_SIGNAL
from scanwarden.analysis.definitions import (
    FindingDefinition,
    LimitDefinition,
    MeasurementDefinition,
    TrendDefinition,
)
from scanwarden.analysis.rigid_motion import FD_MEAN

SETTINGS_SECTION = "diffusion"
# Eddy currents and anisotropy displace the volumes of a still head.
LIMIT_DEFAULTS = {"max_fd_mean": 3}
DECORRELATION = FindingDefinition(
    "quality.decorrelation",
    "Diffusion-weighted volumes of similar directions do not resemble each other",
    check_label="Agreement between diffusion directions",
)
FINDINGS = (DROPOUT, NO_SIGNAL)
NEIGHBOUR_CORRELATION = MeasurementDefinition(
    "dwi_neighbour_correlation",
    "Correlation between neighbouring diffusion directions",
    limit=LimitDefinition(
        "min",
        0.4,
        DECORRELATION,
        "Volumes of neighbouring diffusion directions correlate at only {:.2f}. The usual causes "
        "are motion and too little signal.",
    ),
    significant_digits=3,
)
MEASUREMENTS = (
    FD_MEAN,
    MeasurementDefinition(
        "dwi_fd_max",
        "Largest displacement between diffusion volumes",
        "mm",
        limit=LimitDefinition(
            "max", 5, MOTION, "The patient moved by {:.1f} mm from one volume to the next."
        ),
        significant_digits=3,
    ),
    MeasurementDefinition("dwi_dropout_images", "Images with dropout", is_monitored=True),
    MeasurementDefinition(
        "dwi_snr",
        "Signal-to-noise ratio at the lowest b-value",
        trend=TrendDefinition(0.15),
        significant_digits=3,
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "adc",
        "Median apparent diffusion coefficient",
        "um2/ms",
        trend=TrendDefinition(0.05),
        significant_digits=3,
    ),
    NEIGHBOUR_CORRELATION,
)
