"""The cardiac analyzer's route, findings and measurements."""

from scanwarden.analysis.common_definitions import LOW_CONTRAST, OUTLIER_MEASUREMENTS
from scanwarden.analysis.definitions import (
    Code,
    FindingDefinition,
    LimitDefinition,
    MeasurementDefinition,
    RouteDefinition,
    TrendDefinition,
)
from scanwarden.schemas.report import Kind, Route, Severity

SETTINGS_SECTION = "cardiac"
ROUTES = (RouteDefinition(Route.CARDIAC_SAX, "Short-axis cine"),)
OUTLIER = FindingDefinition(
    "cardiac.outlier",
    "`outlier_score` is above the limit that `analysis.outlier_p` sets",
    kind=Kind.ANATOMY,
    check_label="Heart against its reference",
)
NEEDS_REFERENCE = FindingDefinition(
    "cardiac.needs_reference",
    "The patient is under 16, and under a fifth of the reference was. There is no `outlier_p` or "
    "pattern",
    Severity.INFO,
)
STALE_REFERENCE = FindingDefinition(
    "cardiac.stale_reference",
    "The reference or baseline was measured by other networks than this heart. Fit it again",
    Severity.INFO,
    is_exported_to_pacs=False,
)
# In the patient's record, the name of a disease would read as a diagnosis.
PATTERN = FindingDefinition(
    "cardiac.pattern",
    "The ACDC group that a classifier assigns",
    Severity.INFO,
    Kind.ANATOMY,
    is_exported_to_pacs=False,
)
DEFINITION = FindingDefinition(
    "cardiac.definition",
    "The ACDC groups whose numerical definition the heart meets",
    Severity.INFO,
    Kind.ANATOMY,
    is_exported_to_pacs=False,
    # In a clinic, such hearts are too frequent to be rejected as outliers.
    baseline_exclusion_reason="It meets one of ACDC's definitions of an abnormal heart.",
)
IMPLAUSIBLE = FindingDefinition(
    "quality.segmentation",
    "A heart was found, but its segmentation is implausible or uncertain. It is not measured",
    check_label="Plausible contours",
)
COVERAGE = FindingDefinition(
    "cardiac.coverage",
    "The stack ends before the base or apex, or its spacing is wide or uneven",
    check_label="Coverage of the heart",
)
_MISALIGNMENT = FindingDefinition(
    "quality.misalignment", "A slice is shifted from its neighbours", check_label="Slice alignment"
)
_TRIGGERING = FindingDefinition(
    "quality.triggering", "The slices are not synchronized", check_label="Triggering"
)
_PHASES = FindingDefinition(
    "quality.phases",
    "The cine has too few phases for the heart rate",
    check_label="Temporal resolution",
)
_TRIGGER_ADVICE = "Check the ECG leads and the rhythm, and repeat the slices that are out of step."

MEASUREMENTS = (
    *OUTLIER_MEASUREMENTS,
    MeasurementDefinition(
        "lv_edv",
        "LV volume at ED",
        "mL",
        sr_code=Code("8821-1", "LN", "Left Ventricular ED Volume"),
    ),
    MeasurementDefinition(
        "lv_esv",
        "LV volume at ES",
        "mL",
        sr_code=Code("8823-7", "LN", "Left Ventricular ES Volume"),
    ),
    MeasurementDefinition(
        "rv_edv",
        "RV volume at ED",
        "mL",
        sr_code=Code("8822-9", "LN", "Right Ventricular ED Volume"),
    ),
    MeasurementDefinition(
        "rv_esv",
        "RV volume at ES",
        "mL",
        sr_code=Code("8824-5", "LN", "Right Ventricular ES Volume"),
    ),
    MeasurementDefinition(
        "lv_mass", "LV mass", "g", sr_code=Code("18087-7", "LN", "Left Ventricle Mass")
    ),
    MeasurementDefinition("lv_edv_index", "LV volume at ED per BSA", "mL/m2"),
    MeasurementDefinition(
        "lv_esv_index", "LV volume at ES per BSA", "mL/m2", short_label="LV volume at ES"
    ),
    MeasurementDefinition(
        "rv_edv_index", "RV volume at ED per BSA", "mL/m2", short_label="RV volume at ED"
    ),
    MeasurementDefinition("rv_esv_index", "RV volume at ES per BSA", "mL/m2"),
    MeasurementDefinition("lv_mass_index", "LV mass per BSA", "g/m2"),
    MeasurementDefinition("bsa", "Body surface area", "m2", sr_code=Code("8277-6", "LN", "BSA")),
    MeasurementDefinition(
        "lv_ef",
        "LV ejection fraction",
        "%",
        sr_code=Code("8811-2", "LN", "Left ventricular ejection fraction by MR"),
    ),
    MeasurementDefinition(
        "rv_ef",
        "RV ejection fraction",
        "%",
        sr_code=Code("8818-7", "LN", "Right ventricular ejection fraction by MR"),
    ),
    MeasurementDefinition("rv_lv_volume_ratio", "RV to LV cavity volume ratio at ED"),
    MeasurementDefinition(
        "rv_lv_ratio",
        "RV to LV ratio at ED, including the LV wall",
        short_label="RV to LV ratio (with LV wall)",
    ),
    MeasurementDefinition("myo_lv_ratio", "Myocardium to LV ratio"),
    MeasurementDefinition("max_wall_thickness", "Maximal wall thickness", "mm"),
    MeasurementDefinition("rmd", "Radius motion disparity"),
    MeasurementDefinition("tmd", "Thickness motion disparity"),
    MeasurementDefinition("rmd_es", "Radius motion disparity at ES"),
    MeasurementDefinition("tmd_es", "Thickness motion disparity at ES"),
    MeasurementDefinition("ed_frame", "Frame of end-diastole"),
    MeasurementDefinition("es_frame", "Frame of end-systole"),
    MeasurementDefinition(
        "contour_uncertainty",
        "Uncertainty of the contours",
        "%",
        limit=LimitDefinition(
            "max",
            17,
            IMPLAUSIBLE,
            "The heart's outline is uncertain ({:.0f}% of it may be wrong), so its volumes and "
            "ejection fractions are withheld. Look at the contours and the images.",
            rank=10,
        ),
    ),
    MeasurementDefinition(
        "missing_base",
        "Length of the base outside the stack",
        "mm",
        limit=LimitDefinition(
            "max",
            13,
            COVERAGE,
            "The stack seems to stop about {:.0f} mm short of the base, so volumes may be too "
            "small. Add slices up to the mitral valve at end-diastole.",
            rank=1,
        ),
    ),
    MeasurementDefinition(
        "missing_apex",
        "Length of the apex outside the stack",
        "mm",
        limit=LimitDefinition(
            "max",
            8.5,
            COVERAGE,
            "The stack seems to stop about {:.0f} mm short of the apex, so volumes may be too "
            "small. Add slices through the apex.",
            rank=2,
        ),
    ),
    MeasurementDefinition(
        "slice_shift",
        "Largest misalignment of a slice",
        "mm",
        limit=LimitDefinition(
            "max",
            10,
            _MISALIGNMENT,
            "A slice lies {:.0f} mm out of line with the others. "
            "Coach the patient to hold each breath at the same depth, and repeat that slice.",
            rank=4,
        ),
    ),
    MeasurementDefinition(
        "blood_contrast",
        "Contrast of blood to myocardium",
        limit=LimitDefinition(
            "min",
            0.12,
            LOW_CONTRAST,
            "Blood is hard to tell from myocardium: their contrast is {:.2f}. "
            "Check the sequence, the flip angle and the shim.",
            rank=5,
        ),
        trend=TrendDefinition(0.1),
    ),
    MeasurementDefinition(
        "blood_cnr",
        "Contrast-to-noise ratio of blood to myocardium",
        limit=LimitDefinition(
            "min",
            4.5,
            LOW_CONTRAST,
            "Noise makes blood hard to tell from myocardium: CNR is {:.1f}. Check that the coil "
            "lies over the heart with all elements on, or lower the acceleration.",
            rank=6,
        ),
        trend=TrendDefinition(0.1),
        needs_lossless=True,
    ),
    MeasurementDefinition(
        "phase_lag",
        "Largest lag of a slice in the cycle",
        "%",
        limit=LimitDefinition(
            "max",
            20,
            _TRIGGERING,
            "A slice beats {:.0f}% of the cycle out of step with the others. " + _TRIGGER_ADVICE,
            rank=7,
        ),
    ),
    MeasurementDefinition(
        "slice_spacing",
        "Largest distance between slices",
        "mm",
        limit=LimitDefinition(
            "max",
            13,
            COVERAGE,
            "The slices are up to {:.1f} mm apart, too far for reliable volumes. "
            "Acquire a stack with at most 10 mm between the centres of its slices.",
            rank=0,
        ),
    ),
    MeasurementDefinition(
        "spacing_spread",
        "Range of the distances between slices",
        "mm",
        limit=LimitDefinition(
            "max",
            2,
            COVERAGE,
            "The distances between slices differ by {:.1f} mm. "
            "Plan the slices as one evenly spaced stack.",
            rank=3,
        ),
    ),
    MeasurementDefinition(
        "phase_ms",
        "Time between phases",
        "ms",
        limit=LimitDefinition(
            "max",
            75,
            _PHASES,
            "The phases are {:.0f} ms apart, so end-systole may fall between two. "
            "Acquire more phases.",
            rank=9,
        ),
    ),
    MeasurementDefinition(
        "rr_spread",
        "Largest difference of a slice's heartbeat",
        "%",
        limit=LimitDefinition(
            "max",
            30,
            _TRIGGERING,
            "In one slice, the length of the heartbeat differs by {:.0f}% from the others. "
            + _TRIGGER_ADVICE,
            rank=8,
        ),
    ),
)
