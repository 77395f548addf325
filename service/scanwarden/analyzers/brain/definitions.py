"""The brain analyzer's routes, findings and measurements."""

from scanwarden.analysis.common_definitions import (
    GHOSTING,
    LOW_CONTRAST,
    MOTION,
    OUTLIER_MEASUREMENTS,
    WRAP,
)
from scanwarden.analysis.definitions import (
    FindingDefinition,
    LimitDefinition,
    MeasurementDefinition,
    RouteDefinition,
    TrendDefinition,
)
from scanwarden.schemas.report import Kind, Route, Severity

SETTINGS_SECTION = "quality"
ROUTES = (
    RouteDefinition(Route.BRAIN_T1, "Brain T1", "T1w"),
    RouteDefinition(Route.BRAIN_T2, "Brain T2", "T2w"),
    RouteDefinition(Route.BRAIN_FLAIR, "Brain FLAIR", "FLAIR"),
)
OUTLIER = FindingDefinition(
    "brain.outlier",
    "`outlier_score` is above the limit that `analysis.outlier_p` sets",
    kind=Kind.ANATOMY,
    check_label="Brain against its population",
)
NEEDS_REFERENCE = FindingDefinition(
    "brain.needs_reference",
    "No reference applies to the scan, so it has no `outlier_p`",
    Severity.INFO,
)
QUALITY_OUTLIER = FindingDefinition(
    "quality.outlier",
    "With a reference from `cohort`: the quality measurements are rarer than `analysis.outlier_p`",
    check_label="Quality against the cohort",
)
UNALIGNED = FindingDefinition(
    "quality.alignment",
    "A brain was found, but could not be masked and aligned. It is not measured",
    check_label="Brain alignment",
)
COVERAGE = FindingDefinition(
    "quality.coverage", "Part of the brain is outside the images", check_label="Brain coverage"
)
TISSUES = FindingDefinition(
    "quality.tissues",
    "Too little of a T1 looks like grey or white matter",
    check_label="Tissue fractions",
)
_NOISE = FindingDefinition("quality.noise", "The images are noisy", check_label="Noise")
_BIAS = FindingDefinition(
    "quality.bias", "The signal is uneven across the brain", check_label="Signal uniformity"
)
_BLUR = FindingDefinition("quality.blur", "The images are blurred", check_label="Sharpness")
_BACKGROUND = FindingDefinition(
    "quality.background", "The air around the head has signal", check_label="Background signal"
)
_ORIENTATION = FindingDefinition(
    "quality.orientation", "The head's pose contradicts the header", check_label="Head orientation"
)

COVERAGE_ADVICE = "Move or extend the slices to cover the whole brain, and repeat the scan."
_MOTION_ADVICE = "Pad the head, remind the patient to lie still, and repeat the scan."
_NOISE_ADVICE = "Check that the head coil is plugged in with all elements on, and repeat the scan."
_CONTRAST_ADVICE = "Check TI, TR and flip angle against the protocol, and look for motion."
_BACKGROUND_ADVICE = "Look at the air around the head for ghosts, zippers or spikes."

# Format strings, filled with the measured value.
_MOTION_MESSAGE = (
    "The images show the ripples of head motion: the motion score is {:.2f}. " + _MOTION_ADVICE
)
_CNR_MESSAGE = "CNR is {:.2f}. " + _CONTRAST_ADVICE
_CJV_MESSAGE = "Tissues overlap: CJV is {:.2f}. " + _CONTRAST_ADVICE
_EFC_MESSAGE = "The signal is spread out: EFC is {:.2f}. " + _BACKGROUND_ADVICE
_FBER_MESSAGE = "The background is bright: FBER is {:.0f}. " + _BACKGROUND_ADVICE
_INU_RANGE_MESSAGE = (
    "The signal varies by {:.0%} across the brain. Check the coil's elements and the "
    "head's place in it, and turn on intensity correction."
)
_NOISE_MESSAGE = "Noise is {:.0f}% of the brain's signal. " + _NOISE_ADVICE
_GHOSTING_MESSAGE = (
    "A shifted copy of the head has {:.0f}% of its signal. Repeat the scan. "
    "If the ghost stays with a still patient, have the scanner checked."
)
_SMEAR_MESSAGE = "Motion has smeared the head: the smear is {:.1f}%. " + _MOTION_ADVICE
_GM_FRACTION_MESSAGE = "Only {:.0f}% of the brain looks like grey matter. " + _CONTRAST_ADVICE
_WM_FRACTION_MESSAGE = "Only {:.0f}% of the brain looks like white matter. " + _CONTRAST_ADVICE
_FWHM_MESSAGE = (
    "The images are blurred: their smoothness is {:.1f} mm. "
    "Check the matrix and any image filter, and look for motion."
)
_WRAP_AREA_MESSAGE = (
    "The head folds from the opposite edge into the brain, over {:.0f} cm2. "
    "Enlarge the field of view or add phase oversampling, and repeat the scan."
)
_CUT_AREA_MESSAGE = "The {side} of the brain is cut off, over {:.0f} cm2. " + COVERAGE_ADVICE
_HEAD_ROTATION_MESSAGE = (
    "The head is turned by {:.0f} degrees from what its header says. Check the "
    "patient position that was entered: left and right may be mislabelled."
)

QUALITY_MEASUREMENTS = (
    MeasurementDefinition(
        "motion",
        "Motion score",
        limit=LimitDefinition("max", 0.75, MOTION, _MOTION_MESSAGE, rank=1),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "snr",
        "Signal-to-noise ratio against air",
        limit=LimitDefinition("min", 8, _NOISE, "SNR is {:.1f}. " + _NOISE_ADVICE, rank=6),
        trend=TrendDefinition(0.08),
        needs_lossless=True,
    ),
    MeasurementDefinition("snr_wm", "Signal-to-noise ratio in white matter", needs_lossless=True),
    MeasurementDefinition(
        "cnr",
        "Contrast-to-noise ratio",
        limit=LimitDefinition("min", 1.2, LOW_CONTRAST, _CNR_MESSAGE, rank=10),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "cjv",
        "Coefficient of joint variation",
        limit=LimitDefinition("max", 1.1, LOW_CONTRAST, _CJV_MESSAGE, rank=9),
        trend=TrendDefinition(0.1),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "efc",
        "Entropy focus criterion",
        limit=LimitDefinition("max", 0.9, _BACKGROUND, _EFC_MESSAGE, rank=14),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "fber",
        "Foreground-to-background energy ratio",
        limit=LimitDefinition("min", 20, _BACKGROUND, _FBER_MESSAGE, rank=13),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "inu_range",
        "Range of the bias field",
        limit=LimitDefinition("max", 1.4, _BIAS, _INU_RANGE_MESSAGE, rank=7),
        trend=TrendDefinition(0.15),
    ),
    MeasurementDefinition(
        "noise",
        "Noise relative to the brain's signal",
        "%",
        limit=LimitDefinition("max", 9, _NOISE, _NOISE_MESSAGE, rank=5),
        trend=TrendDefinition(0.08, divisor="cjv"),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "ghosting",
        "Ghost-to-signal ratio",
        "%",
        limit=LimitDefinition("max", 5, GHOSTING, _GHOSTING_MESSAGE, rank=3),
        trend=TrendDefinition(0.3, offset=1),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "smear",
        "Smear of irregular ghosts",
        "%",
        limit=LimitDefinition("max", 1.5, MOTION, _SMEAR_MESSAGE, rank=2),
        needs_lossless=True,
    ),
    MeasurementDefinition("csf_fraction", "Cerebrospinal fluid fraction", "%"),
    MeasurementDefinition(
        "gm_fraction",
        "Grey matter fraction",
        "%",
        limit=LimitDefinition("min", 25, TISSUES, _GM_FRACTION_MESSAGE, rank=11),
    ),
    MeasurementDefinition(
        "wm_fraction",
        "White matter fraction",
        "%",
        limit=LimitDefinition("min", 25, TISSUES, _WM_FRACTION_MESSAGE, rank=12),
    ),
    MeasurementDefinition(
        "fwhm",
        "Smoothness (FWHM)",
        "mm",
        limit=LimitDefinition("max", 7.5, _BLUR, _FWHM_MESSAGE, rank=8),
        trend=TrendDefinition(0.05),
        needs_lossless=True,
    ),
    MeasurementDefinition("brain_volume", "Volume of the brain mask", "mL"),
    MeasurementDefinition(
        "wrap_area",
        "Area of wrap-around into the brain",
        "cm2",
        limit=LimitDefinition("max", 15, WRAP, _WRAP_AREA_MESSAGE, rank=4),
    ),
    MeasurementDefinition(
        "cut_area",
        "Area over which the brain is cut off",
        "cm2",
        limit=LimitDefinition("max", 25, COVERAGE, _CUT_AREA_MESSAGE, rank=0),
    ),
    MeasurementDefinition(
        "head_rotation",
        "Rotation of the head",
        "deg",
        limit=LimitDefinition("max", 70, _ORIENTATION, _HEAD_ROTATION_MESSAGE, rank=15),
    ),
)
RENA_MSE = MeasurementDefinition(
    "rena_mse", "ReNA reconstruction error", is_monitored=True, needs_lossless=True
)
MEASUREMENTS = (
    RENA_MSE,
    *OUTLIER_MEASUREMENTS,
    *QUALITY_MEASUREMENTS,
    MeasurementDefinition("quality_p", "Quality p-value", is_optional=True),
)
# The checks of every head that are not the limit of a quality measurement.
CHECKS = (UNALIGNED, OUTLIER)
