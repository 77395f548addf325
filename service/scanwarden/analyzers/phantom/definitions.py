"""The measurements and findings of the phantom analyzer."""

from dataclasses import replace

from scanwarden.analysis.definitions import (
    FindingDefinition,
    LimitDefinition,
    MeasurementDefinition,
    TrendDefinition,
)

GEOMETRY = FindingDefinition(
    "phantom.geometry",
    "A diameter or the length of the ACR phantom is outside its tolerance",
    check_label="Geometric accuracy",
)
RESOLUTION = FindingDefinition(
    "phantom.resolution",
    "The required holes of the ACR phantom are not resolved in both directions",
    check_label="High-contrast resolution",
)
SLICE_THICKNESS = FindingDefinition(
    "phantom.slice_thickness",
    "The slice thickness on the ACR phantom's ramps is outside its tolerance",
    check_label="Slice thickness",
)
SLICE_POSITION = FindingDefinition(
    "phantom.slice_position",
    "The wedge bars of the ACR phantom's first or last slice differ too much in length",
    check_label="Slice position",
)
UNIFORMITY = FindingDefinition(
    "phantom.uniformity", "A phantom's signal is too uneven", check_label="Phantom uniformity"
)
GHOSTING = FindingDefinition(
    "phantom.ghosting", "The ghosts of a phantom are too bright", check_label="Phantom ghosting"
)
LOW_CONTRAST = FindingDefinition(
    "phantom.low_contrast",
    "Too few of the ACR phantom's low-contrast spokes are visible",
    check_label="Low-contrast detectability",
)
SNR = FindingDefinition(
    "phantom.snr", "A phantom's SNR is below the site's limit", check_label="Phantom SNR"
)
NOT_MEASURED = FindingDefinition(
    "phantom.not_measured",
    "A phantom test that has a limit could not be measured, so it has not passed",
    check_label="All phantom tests measured",
)

_GRADIENT_ADVICE = "Have the gradient calibration and the shim checked."
_DIAMETER_LIMIT = LimitDefinition(
    "tolerance", None, GEOMETRY, _GRADIENT_ADVICE, key_suffix="acr_diameter"
)
_POSITION_LIMIT = LimitDefinition(
    "tolerance",
    None,
    SLICE_POSITION,
    "Check the prescription on the localizer, then the table and the slice gradient.",
    key_suffix="acr_slice_position",
)
# Release 0.1.0 measured an ACR phantom like any other, in regions that differ from the ACR's.
_ACR_MARKER = "acr_diameter_max"
_LENGTH_TREND = TrendDefinition(0.005)
_POSITION_TREND = TrendDefinition(0.04, offset=50)

SNR_MEASUREMENT = MeasurementDefinition(
    "phantom_snr",
    "Signal-to-noise ratio of the phantom",
    limit=LimitDefinition("min", None, SNR, "Check the coil and its connectors."),
    trend=TrendDefinition(0.05, method_marker=_ACR_MARKER),
    needs_lossless=True,
)
# The message of each limit is its advice. `limits.py` puts the value and the limit before it.
_MEASUREMENTS = (
    SNR_MEASUREMENT,
    MeasurementDefinition(
        "phantom_uniformity",
        "Uniformity of the phantom",
        "%",
        LimitDefinition(
            "min", None, UNIFORMITY, "Check the coil's elements and its intensity correction."
        ),
        TrendDefinition(0.02, method_marker=_ACR_MARKER),
    ),
    MeasurementDefinition(
        "phantom_ghosting",
        "Ghosting of the phantom",
        "%",
        LimitDefinition(
            "max", None, GHOSTING, "Secure the phantom and repeat; if it persists, call service."
        ),
        TrendDefinition(0.3, offset=0.5, method_marker=_ACR_MARKER),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "centre_frequency",
        "Centre frequency",
        "Hz",
        trend=TrendDefinition(2.5e-6, is_shown_as_difference=True),
        significant_digits=12,
    ),
    MeasurementDefinition(
        "transmit_gain", "Transmit gain", "dB", trend=TrendDefinition(0.01, offset=100)
    ),
    MeasurementDefinition(
        "transmit_voltage", "Transmitter reference voltage", "V", trend=TrendDefinition(0.1)
    ),
    MeasurementDefinition(
        "acr_diameter_min", "Smallest diameter", "mm", _DIAMETER_LIMIT, _LENGTH_TREND
    ),
    MeasurementDefinition(
        "acr_diameter_max", "Largest diameter", "mm", _DIAMETER_LIMIT, _LENGTH_TREND
    ),
    MeasurementDefinition(
        "acr_length",
        "Length of the phantom",
        "mm",
        LimitDefinition("tolerance", None, GEOMETRY, _GRADIENT_ADVICE),
        _LENGTH_TREND,
    ),
    MeasurementDefinition(
        "acr_resolution",
        "Smallest resolved hole",
        "mm",
        LimitDefinition("max", None, RESOLUTION, "Check the matrix and the image filters."),
        TrendDefinition(0.15),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "acr_slice_thickness",
        "Measured slice thickness",
        "mm",
        LimitDefinition(
            "tolerance", None, SLICE_THICKNESS, "Have the RF and gradient calibration checked."
        ),
        TrendDefinition(0.06),
        significant_digits=3,
    ),
    MeasurementDefinition(
        "acr_slice_position_first",
        "Bar length difference on slice 1",
        "mm",
        _POSITION_LIMIT,
        _POSITION_TREND,
    ),
    MeasurementDefinition(
        "acr_slice_position_last",
        "Bar length difference on slice 11",
        "mm",
        _POSITION_LIMIT,
        _POSITION_TREND,
    ),
    MeasurementDefinition(
        "acr_low_contrast_spokes",
        "Low-contrast spoke count",
        "1",
        LimitDefinition(
            "min", None, LOW_CONTRAST, "Check the phantom's tilt, the coil and the ghosting."
        ),
        TrendDefinition(0.1, offset=10),
        needs_lossless=True,
    ),
)
# A report has those of its kind of scan: ACR series, ACR localizer or other phantom.
MEASUREMENTS = tuple(replace(definition, is_optional=True) for definition in _MEASUREMENTS)
