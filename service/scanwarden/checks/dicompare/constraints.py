"""Converts the field constraints of a dicompare schema to protocol rules."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from scanwarden.analysis.protocol.rules import Rule, get_parameter_definition, parse_rule
from scanwarden.checks.dicompare.schema import FieldConstraint
from scanwarden.imaging.header import escape_pattern
from scanwarden.imaging.reading import normalize_vendor
from scanwarden.schemas.report import Severity

# The fields that have a parameter, which is also read from private attributes and from sidecars.
_KEYS = {
    "Manufacturer": "vendor",
    "ManufacturerModelName": "model",
    "MagneticFieldStrength": "field_t",
    "SoftwareVersions": "software",
    "RepetitionTime": "tr_ms",
    "EchoTime": "te_ms",
    "InversionTime": "ti_ms",
    "FlipAngle": "flip_deg",
    "PixelBandwidth": "bandwidth_hz",
    "SpacingBetweenSlices": "slice_spacing_mm",
    "InPlanePhaseEncodingDirection": "phase_direction",
    "AcquisitionMatrix": "matrix",
    "NumberOfSlices": "slices",
    "DiffusionBValues": "b_values",
    "NumberOfDiffusionVolumes": "volumes",
}
# dicompare looks at each image, and a DICOM keyword is read from the first alone.
_PER_IMAGE_FIELDS = ("DiffusionBValue", "DiffusionGradientOrientation", "TriggerTime")
_CODE_LIST_FIELDS = ("ImageType", "ScanningSequence", "SequenceVariant", "ScanOptions")
# A code of up to this length, such as "M", occurs inside other codes.
_MAX_SHORT_CODE_LENGTH = 2


class ConvertedRules(NamedTuple):
    """Rules by key, and the name of each requirement that has no rule."""

    rules: dict[str, Rule]
    omitted: list[str]


def convert_constraints(constraints: Iterable[FieldConstraint]) -> ConvertedRules:
    """Return the rules for `constraints`."""
    rules, omitted = {}, []
    for constraint in constraints:
        key = _KEYS.get(constraint.name, constraint.name)
        try:
            rules[key] = parse_rule(key, _build_entry(key, constraint))
        except ValueError, TypeError:
            omitted.append(constraint.name)
        else:
            if _is_graded(constraint):
                omitted.append(f"the warning range of {constraint.name}")
    # A sidecar has neither attribute.
    sizes = [rules.get(key) for key in ("Rows", "Columns")]
    if all(rule and isinstance(rule.value, int) and not rule.tolerance for rule in sizes):
        rows, columns = rules.pop("Rows"), rules.pop("Columns")
        rules["image_size"] = rows.model_copy(update={"value": (rows.value, columns.value)})
    return ConvertedRules(rules, omitted)


def merge_alternatives(alternatives: Sequence[Mapping[str, Rule]]) -> ConvertedRules:
    """Return rules that allow the values of any of `alternatives`."""
    merged, omitted = {}, []
    for key in dict.fromkeys(key for rules in alternatives for key in rules):
        distinct = list(dict.fromkeys(rules[key] for rules in alternatives if key in rules))
        is_in_all = all(key in rules for rules in alternatives)
        if is_in_all and len(distinct) == 1:
            merged[key] = distinct[0]
        elif is_in_all and all(rule.choices for rule in distinct):
            choices = tuple(dict.fromkeys(x for rule in distinct for x in rule.choices))
            tolerance = max(rule.tolerance for rule in distinct)
            merged[key] = Rule(one_of=choices, tolerance=tolerance, severity=distinct[0].severity)
        else:
            omitted.append(key)
    return ConvertedRules(merged, omitted)


def _is_graded(constraint: FieldConstraint) -> bool:
    return (constraint.error_min, constraint.error_max, constraint.error_tolerance) != (None,) * 3


def _build_entry(key: str, constraint: FieldConstraint) -> dict[str, Any]:
    if constraint.name in _PER_IMAGE_FIELDS:
        raise ValueError("it varies between images")
    is_text = get_parameter_definition(key).number_count == 0
    entry = _build_text_limits(key, constraint) if is_text else _build_limits(key, constraint)
    entry["severity"] = Severity.INFO if constraint.severity == "warning" else None
    return {name: value for name, value in entry.items() if value is not None}


def _build_text_limits(key: str, constraint: FieldConstraint) -> dict[str, Any]:
    if constraint.contains_all:
        return {"includes": [escape_pattern(str(item)) for item in constraint.contains_all]}
    if parts := constraint.contains_any or list(filter(None, [constraint.contains])):
        texts = [escape_pattern(str(part).strip()) for part in parts]
        is_short_code = len(texts) == 1 and len(texts[0]) <= _MAX_SHORT_CODE_LENGTH
        if is_short_code and key in _CODE_LIST_FIELDS:
            return {"includes": texts}
        return {"one_of": [f"*{normalize_vendor(x) if key == 'vendor' else x}*" for x in texts]}
    value = constraint.value
    if isinstance(value, list):
        return {"value": "\\".join(map(str, value)) or None}
    return {"value": (value.strip() or None) if isinstance(value, str) else None}


def _build_limits(key: str, constraint: FieldConstraint) -> dict[str, Any]:
    if constraint.error_tolerance is None and _is_graded(constraint):
        return {"min": constraint.error_min, "max": constraint.error_max}
    if (constraint.min, constraint.max) != (None, None):
        return {"min": constraint.min, "max": constraint.max}
    if constraint.contains_any:
        return {"one_of": list(map(_parse_numbers, constraint.contains_any))}
    value = _parse_numbers(constraint.value)
    if key == "matrix" and isinstance(value, list) and len(value) == 4:
        value = [max(value[:2]), max(value[2:])]
    return {"value": value, "tolerance": constraint.error_tolerance or constraint.tolerance}


def _parse_numbers(value: Any) -> Any:
    """dicompare compares a number in quotes as a number."""
    if isinstance(value, list):
        return list(map(_parse_numbers, value))
    return float(value) if isinstance(value, str) else value
