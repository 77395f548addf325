"""The generic analyzer's findings and measurements."""

from scanwarden.analysis.common_definitions import (
    GHOSTING,
    MISSING_SIGNAL_CODES,
    MOTION,
    NO_SIGNAL,
    SPIKE,
    WRAP,
)
from scanwarden.analysis.definitions import (
    FindingDefinition,
    MeasurementDefinition,
    TrendDefinition,
)

ZIPPER = FindingDefinition(
    "quality.zipper",
    "Radio-frequency interference has drawn a line across the images",
    check_label="RF interference",
    explains=(MOTION.code, GHOSTING.code, "quality.background"),
    is_exam_wide=True,
)
BLANK = FindingDefinition(
    "quality.blank",
    "Some images are empty or hold only noise, although the adjacent ones show the object",
    check_label="Blank images",
    explains=MISSING_SIGNAL_CODES,
    is_exam_wide=True,
)
SIGNAL_LOSS = FindingDefinition(
    "quality.signal_loss",
    "Some slices, or one side of the images, have lost much of their signal",
    check_label="Signal loss",
    explains=("quality.bias", "brain.outlier"),
    is_exam_wide=True,
)
# The likely cause of each finding, and what to do. Findings are listed in this order.
ADVICE = {
    NO_SIGNAL: "Check that the coil is plugged in and selected, and that the slices cover the "
    "patient, and repeat the scan.",
    BLANK: "The reconstruction or the export may have failed. Compare with the images on the "
    "scanner, then send the series again or repeat it.",
    SPIKE: "This is a spike in k-space. The likely cause is arcing at a gradient cable, loose "
    "metal in the bore, or dry air. Repeat the scan, and call service if it recurs.",
    ZIPPER: "The likely cause is an open door, a worn door seal, or a device in the room. Close "
    "the door, switch off pumps and monitors that are not needed, and repeat the scan.",
    SIGNAL_LOSS: "The likely cause is a coil element that is dead or switched off. Check the "
    "coil's plugs and selected elements, and run its quality test.",
    GHOSTING: "The likely cause is periodic motion or an unstable gradient. If the ghost stays "
    "with a still patient, have the scanner checked.",
    MOTION: "The patient probably moved. Add padding, repeat the breathing instructions, and "
    "repeat the scan.",
    WRAP: "Enlarge the field of view or add phase oversampling, if it covers the region of "
    "interest.",
}
MEASUREMENTS = (
    MeasurementDefinition(
        "image_noise",
        "Noise in air relative to the signal",
        "%",
        trend=TrendDefinition(0.15),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "image_snr",
        "Signal-to-noise ratio in the object",
        trend=TrendDefinition(0.1),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "image_sharpness",
        "Edge sharpness",
        "/mm",
        trend=TrendDefinition(0.05),
        needs_lossless=True,
    ),
)
