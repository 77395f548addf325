"""Finds headers that contradict themselves, the pixels, or the scanner's settings."""

from collections.abc import Iterator, Sequence

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import StageResult
from scanwarden.analysis.scanner import (
    find_alias,
    find_class_index,
    is_same_field_strength,
    read_scan_equipment,
)
from scanwarden.checks.compliance import format_parameter_value
from scanwarden.checks.definitions import MISMATCH, PREDICTED
from scanwarden.checks.series import Series
from scanwarden.imaging.header import Header, matches_pattern
from scanwarden.imaging.instance import Equipment
from scanwarden.imaging.reading import PROTON_MHZ_PER_TESLA, normalize_vendor, read_frequency_mhz
from scanwarden.schemas.report import Finding, Prediction, Severity
from scanwarden.settings.analysis import ScannerAlias

# The prefix of `parameter` in a finding about a scanner's `expect` settings.
EXPECTATION_PREFIX = "expect."
# Private creators that only MR scanners write. Vendors' archives add others to any image.
_CREATORS = {
    "GE": ("GEMS_ACQU_01", "GEMS_PARM_01"),
    "Philips": ("PHILIPS MR IMAGING DD",),
    "Siemens": ("SIEMENS MR HEADER", "SIEMENS MR SD"),
    "Canon": ("TOSHIBA_MEC_MR",),
}


def check_header(
    context: ScanContext, series: Series | None, predicted: Prediction | None
) -> StageResult:
    """Compare the header's equipment with `predicted`, with itself, and with the settings."""
    equipment = read_scan_equipment(context.scan)
    findings = list(_compare_prediction(predicted, equipment)) if predicted else []
    # A workstation names itself in what it derives, and keeps the scanner's private attributes.
    if series and not series.is_derived:
        findings += find_header_contradictions(equipment, series.header)
        findings += find_unexpected_equipment(equipment, context.settings.scanners)
        return StageResult(findings=findings, checks={MISMATCH: None})
    return StageResult(findings=findings)


def _compare_prediction(predicted: Prediction, equipment: Equipment) -> Iterator[Finding]:
    observed = f"Its pixels look like those of a {predicted.vendor} at {predicted.field_t:g} T"
    stated = find_class_index(
        equipment.vendor or predicted.vendor, equipment.field_t or predicted.field_t
    )
    if stated not in (None, find_class_index(predicted.vendor, predicted.field_t)):
        yield MISMATCH.create(f"{observed}, and its header says otherwise.", Severity.INFO, "class")
    elif not (equipment.vendor and equipment.field_t):
        yield PREDICTED.create(f"{observed}. Its header lacks the vendor or the field strength.")


def find_header_contradictions(equipment: Equipment, header: Header) -> Iterator[Finding]:
    """Yield a finding if private creators contradict the vendor, or the frequency the field."""
    creators = [creator.upper() for creator in header.get_private_creators()]
    vendors = [v for v, names in _CREATORS.items() if any(c.startswith(names) for c in creators)]
    if vendors and equipment.vendor in {*_CREATORS, "Hitachi"} and equipment.vendor not in vendors:
        yield MISMATCH.create(
            f"The header names {equipment.vendor} as the manufacturer, but its private attributes "
            f"were written by {vendors[0]}.",
            parameter="vendor",
        )
    frequency, nucleus = read_frequency_mhz(header), header.get_text("ImagedNucleus") or "1H"
    if frequency and equipment.field_t and nucleus.upper() in ("1H", "H1", "H"):
        implied_field_t = frequency / PROTON_MHZ_PER_TESLA
        if not is_same_field_strength(equipment.field_t, implied_field_t):
            yield MISMATCH.create(
                f"The header gives {equipment.field_t:g} T, but its imaging frequency of "
                f"{frequency:.4g} MHz means {implied_field_t:.2g} T.",
                parameter="field_t",
            )


def find_unexpected_equipment(
    equipment: Equipment, aliases: Sequence[ScannerAlias]
) -> Iterator[Finding]:
    """Yield a finding for each attribute of `equipment` that differs from its alias's `expect`."""
    if (alias := find_alias(equipment, aliases)) is None:
        return
    for attribute, expected in alias.expect.model_dump(exclude_none=True).items():
        if (actual := getattr(equipment, attribute)) is None:
            continue
        if attribute == "field_t":
            is_match = is_same_field_strength(expected, actual)
        else:
            is_match = matches_pattern(
                normalize_vendor(expected) if attribute == "vendor" else expected, actual
            )
        if not is_match:
            yield MISMATCH.create(
                f"The header's {attribute} is {format_parameter_value(actual)}, but the settings "
                f"say that scanner {alias.id} has {format_parameter_value(expected)}.",
                parameter=EXPECTATION_PREFIX + attribute,
            )
