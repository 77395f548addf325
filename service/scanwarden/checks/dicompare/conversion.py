"""Converts a dicompare schema to a trial protocol."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Rule, TrialProtocol
from scanwarden.checks.dicompare.constraints import (
    ConvertedRules,
    convert_constraints,
    merge_alternatives,
)
from scanwarden.checks.dicompare.schema import Acquisition, read_schema
from scanwarden.schemas.report import Route, Severity

_NAME_KEYS = ("SeriesDescription", "ProtocolName")
# The first match in an acquisition's name gives its route.
_ROUTE_PATTERNS = {
    Route.NONE: r"map|locali[sz]er|scout|survey|spin[ea]|orbit|optic|body|t2 ?(\*|star)|t1 ?rho",
    Route.BRAIN_FLAIR: r"(?<!t1[ _-])flair",
    Route.BRAIN_T1: r"(?<![a-z])t1|mp.?rage",
    Route.BRAIN_T2: r"(?<![a-z])t2",
}
# Parts of the names that sites give to one kind of series.
_SYNONYMS = (
    ("field map", "fieldmap", "field_map", "fmap", "distortion"),
    ("diff", "dwi", "dti", "dmri"),
    ("fmri", "bold"),
    ("asl",),
    ("swi", "qsm", "suscept", "swan"),
)
_OPTIONAL = re.compile(r"alternative|optional|derived|locali[sz]er|scout|survey", re.IGNORECASE)


class ImportedProtocol(NamedTuple):
    """A trial protocol, and a sentence for each omission or assumption in its conversion."""

    protocol: TrialProtocol
    notes: list[str]


def import_schema(path: Path) -> ImportedProtocol:
    """Convert the dicompare schema at `path`, named by its stem. Raises `SettingsError`."""
    schema = read_schema(path)
    notes = [f"Not imported: the Python rule '{rule.name}'." for rule in schema.rules]
    protocols, required = [], list[str]()
    for name, acquisition in schema.acquisitions.items():
        rules, omitted = _convert_rules(acquisition)
        stated_name = next((rules.pop(key) for key in _NAME_KEYS if key in rules), None)
        protocol = AcquisitionProtocol(
            name=f"{path.stem}/{name}",
            applies_to=_build_conditions(name, acquisition, stated_name, rules),
            parameters=rules,
            unchecked=tuple(dict.fromkeys(omitted)),
        )
        protocols.append(protocol)
        notes += _describe_conversion(name, protocol)
        if (
            _OPTIONAL.search(" ".join([name, *acquisition.tags]))
            or "ImageType" in protocol.applies_to
        ):
            continue
        # A guessed name is not required, since its absence may mean only that the guess is wrong.
        if rule := stated_name or protocol.applies_to.get("route"):
            required += map(str, rule.choices[:1])
    trial = TrialProtocol(
        name=path.stem,
        required_series=tuple(dict.fromkeys(required)),
        closest_only=True,
        series=tuple(protocols),
    )
    return ImportedProtocol(trial, notes)


def _build_conditions(
    name: str, acquisition: Acquisition, stated_name: Rule | None, rules: Mapping[str, Rule]
) -> dict[str, Rule]:
    """dicompare assigns scans by similarity alone, and a protocol needs a name or a route."""
    if stated_name:
        conditions = {"protocol_name": stated_name}
    elif (route := _infer_route(name, acquisition)) is not Route.NONE:
        conditions = {"route": Rule(value=route.value)}
    else:
        words = re.findall(r"[^\W_]+", name.removeprefix("acq-")) or [name]
        synonyms = (group for group in _SYNONYMS if any(x in name.casefold() for x in group))
        parts = next(synonyms, ["*".join(words)])
        conditions = {"protocol_name": Rule(one_of=tuple(f"*{part}*" for part in parts))}
    if "ImageType" in rules and str(rules["ImageType"].value).upper().startswith("DERIVED"):
        conditions["ImageType"] = Rule(value="DERIVED*")
    return conditions


def _infer_route(name: str, acquisition: Acquisition) -> Route:
    if acquisition.tags and "brain" not in map(str.casefold, acquisition.tags):
        return Route.NONE
    matches = (r for r, pattern in _ROUTE_PATTERNS.items() if re.search(pattern, name.casefold()))
    return next(matches, Route.NONE)


def _convert_rules(acquisition: Acquisition) -> ConvertedRules:
    """A scan passes with the values of any of the acquisition's series."""
    rules, omitted = convert_constraints(acquisition.fields)
    converted = [convert_constraints(series.fields) for series in acquisition.series]
    varying = merge_alternatives([item.rules for item in converted])
    # dicompare accepts further reconstructions beside those that the series list.
    if image_type := varying.rules.get("ImageType"):
        varying.rules["ImageType"] = image_type.model_copy(update={"severity": Severity.INFO})
    omitted += [name for item in (*converted, varying) for name in item.omitted]
    if len(converted) > 1:
        omitted.append(f"the presence of each of its {len(converted)} series")
    omitted += (f"the Python rule '{rule.name}'" for rule in acquisition.rules)
    return ConvertedRules(varying.rules | rules, omitted)


def _describe_conversion(name: str, protocol: AcquisitionProtocol) -> list[str]:
    conditions = (
        f"{key} {' or '.join(map(str, rule.choices))}" for key, rule in protocol.applies_to.items()
    )
    notes = [f"{name}: applies to {', '.join(conditions)}."]
    if protocol.unchecked:
        notes.append(f"{name}: not imported: {'; '.join(protocol.unchecked)}.")
    return notes
