"""The measurements and findings that belong to no single analyzer."""

from scanwarden.analysis.definitions import FindingDefinition, MeasurementDefinition
from scanwarden.schemas.report import Finding, Severity

OUTLIER_MEASUREMENTS = (
    MeasurementDefinition("outlier_score", "Outlier score"),
    MeasurementDefinition("outlier_p", "Outlier p-value"),
)
INCOMPLETE = FindingDefinition(
    "series.incomplete",
    "Slices, phases or volumes are missing, or a head's slices are uneven or cover too little of "
    "the brain. Such a head or heart is not measured. It is `info` for an excerpt of inner slices",
    Severity.FAIL,
    check_label="Completeness",
)
UNREADABLE = FindingDefinition(
    "input.unreadable",
    "A file is truncated, malformed, over an input limit, or cannot be decoded. The verdict is "
    "`error`",
    Severity.FAIL,
    check_label="Readable images",
    quotes_input=True,
)
FAILED = FindingDefinition(
    "analysis.failed",
    "An analyzer raised an exception, or the worker crashed or hung twice. The verdict is `error`",
    Severity.FAIL,
    quotes_input=True,
)
OUTPUT_UNAVAILABLE = FindingDefinition(
    "output.unavailable",
    "A file of the report could not be written",
    Severity.INFO,
    quotes_input=True,
)
ANATOMY_MISMATCH = FindingDefinition(
    "anatomy.mismatch",
    "A brain or heart was expected, and none was found. It is `info` if the pixels show a phantom",
)
LOW_CONTRAST = FindingDefinition(
    "quality.contrast", "Tissues are hard to distinguish", check_label="Tissue contrast"
)
UNRECOGNIZED = FindingDefinition(
    "input.unrecognized",
    "A file that may hold a scan is in no format that scanwarden reads, so it was not checked",
    quotes_input=True,
)
INCONSISTENT = FindingDefinition(
    "input.inconsistent",
    "The geometry, scaling, UIDs or tables of the input contradict each other, or are implausible",
    check_label="Consistent headers",
    is_exam_wide=True,
    baseline_exclusion_reason="its headers are inconsistent",
)
LOSSY = FindingDefinition(
    "input.lossy",
    "The images have been through lossy compression. The measurements that it falsifies are null",
    check_label="Lossless pixels",
    is_exam_wide=True,
    baseline_exclusion_reason="it has been through lossy compression",
)
MOTION = FindingDefinition("quality.motion", "The patient moved", check_label="Motion")
GHOSTING = FindingDefinition(
    "quality.ghosting", "The images hold a shifted copy of the anatomy", check_label="Ghosting"
)
WRAP = FindingDefinition(
    "quality.wrap", "Anatomy outside the field of view wraps into it", check_label="Wrap-around"
)
_NOISE_CODES = ("quality.noise", "quality.background")
# The findings that images without their signal cause.
MISSING_SIGNAL_CODES = (
    *(ANATOMY_MISMATCH.code, MOTION.code, "quality.alignment", "quality.bias", "quality.tissues"),
    *("quality.segmentation", "brain.outlier", "cardiac.outlier"),
)
SPIKE = FindingDefinition(
    "quality.spike",
    "A spike in k-space has striped some images",
    check_label="Spikes",
    explains=(MOTION.code, GHOSTING.code, WRAP.code, *_NOISE_CODES),
    is_exam_wide=True,
)
DROPOUT = FindingDefinition(
    "quality.dropout",
    "Slices of some volumes of a diffusion or BOLD series have lost signal",
    check_label="Slice dropout",
)
NO_SIGNAL = FindingDefinition(
    "quality.no_signal",
    "The images hold only noise",
    Severity.FAIL,
    check_label="Signal",
    explains=(*MISSING_SIGNAL_CODES, *_NOISE_CODES),
    is_exam_wide=True,
)
COMMON_FINDINGS = (
    *(INCOMPLETE, UNREADABLE, UNRECOGNIZED, INCONSISTENT, LOSSY),
    *(FAILED, OUTPUT_UNAVAILABLE, ANATOMY_MISMATCH),
)
# Why a measurement has no value.
NOT_INTACT = "the scan is incomplete or unreadable"


def create_incomplete_finding(problem: str) -> Finding:
    """Return `series.incomplete`, with `problem` as its first sentence."""
    advice = "Send the series again, or repeat it if the scanner has no more."
    return INCOMPLETE.create(f"{problem} {advice}")


def describe_missing_reference(reason: str) -> str:
    """Return the message of a `*.needs_reference` finding."""
    return (
        f"This scan was not judged against a population: {reason}. "
        "It needs a site baseline, which the service proposes or `scanwarden fit` makes."
    )
