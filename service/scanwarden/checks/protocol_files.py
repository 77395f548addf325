"""Reads and writes protocols as TOML files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import tomlkit
from pydantic import ValidationError
from tomlkit.items import Table

from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Rule, TrialProtocol
from scanwarden.checks.dicompare.conversion import import_schema
from scanwarden.checks.dicompare.schema import is_schema_file
from scanwarden.checks.exam_protocols import ExamFile, ExamTable, SeriesProtocol
from scanwarden.errors import SettingsError
from scanwarden.utils.toml_files import format_validation_error, parse_toml, read_toml_text

_LEARNED_COMMENT = "# Learned "


def load_protocols(path: Path | None) -> tuple[AcquisitionProtocol, ...]:
    """Return the protocols in `path`, which is a file or a directory tree.

    A trial or an exam protocol gives one for each of its series.
    """
    if path is None:
        return ()
    files = [path]
    if path.is_dir():
        visible = (f for f in path.rglob("*") if "/." not in f"/{f.relative_to(path)}")
        files = sorted(file for file in visible if _is_protocol_file(file))
    if not files:
        raise SettingsError(f"{path} holds no protocol. Expected files whose names end in .toml.")
    loaded = [(protocol, file) for file in files for protocol in _load_file(file)]
    files_by_name: dict[str, Path] = {}
    for protocol, file in loaded:
        is_exam = isinstance(protocol, SeriesProtocol)  # exams may share a series
        name = protocol.exam if isinstance(protocol, SeriesProtocol) else protocol.name
        if (first := files_by_name.get(name.casefold())) and not (is_exam and first == file):
            raise SettingsError(f"{file}: name: '{name}' is also the name in {first}.")
        files_by_name[name.casefold()] = file
    schedules = list({file: None for p, file in loaded if p.trial and p.trial.visits})
    if len(schedules) > 1:
        raise SettingsError(f"{schedules[1]}: visits: {schedules[0]} lists visits too.")
    return tuple(protocol for protocol, _ in loaded)


def load_protocol(path: Path) -> AcquisitionProtocol:
    """Return the first protocol in the file at `path`. Raises `SettingsError` if it is invalid."""
    return _load_file(path)[0]


def _is_protocol_file(path: Path) -> bool:
    """A dicompare schema yields to a TOML file of its name, which was imported from it."""
    is_toml = path.suffix.lower() == ".toml"
    return is_toml or (is_schema_file(path) and not path.with_suffix(".toml").exists())


def _load_file(path: Path) -> Sequence[AcquisitionProtocol]:
    if path.suffix.lower() == ".json":
        return import_schema(path).protocol.list_protocols()
    text = read_toml_text(path)
    table = {"name": path.stem} | parse_toml(text, path)
    try:
        if "exams" in table:
            return ExamFile.model_validate(table).list_protocols()
        if table.keys() & {"series", "visits"}:
            return TrialProtocol.model_validate(table).list_protocols()
        # Release 0.1.0 learned from the first image alone, so its rules may not fit the others.
        defaults = {"images": "first"} if text.startswith(_LEARNED_COMMENT) else {}
        return [AcquisitionProtocol.model_validate(defaults | table)]
    except ValidationError as error:
        raise SettingsError(f"{path}: {format_validation_error(error)}.") from None


def format_protocol_toml(protocol: AcquisitionProtocol, comment: str) -> str:
    """Return `protocol` as TOML, with `comment` at the top and one line for each rule."""
    document = tomlkit.document()
    document.add(tomlkit.comment(comment))
    document.update(_build_fields(protocol))
    return tomlkit.dumps(document)


def format_trial_toml(trial: TrialProtocol, comments: Sequence[str]) -> str:
    """Return `trial` as TOML, with each of `comments` on a line at the top."""
    document = tomlkit.document()
    for comment in comments:
        document.add(tomlkit.comment("".join(filter(str.isprintable, comment))))
    document.update(trial.model_dump(mode="json", exclude={"series"}, exclude_defaults=True))
    document["series"] = list(map(_build_fields, trial.series))
    return tomlkit.dumps(document)


def format_exam_toml(exams: Sequence[ExamTable], comment: str) -> str:
    """Return `exams` as TOML, with `comment` at the top."""
    document = tomlkit.document()
    document.add(tomlkit.comment(comment))
    document["exams"] = [
        {"name": e.name, "series": [{"required": s.required} | _build_fields(s) for s in e.series]}
        for e in exams
    ]
    return tomlkit.dumps(document)


def _build_fields(protocol: AcquisitionProtocol) -> dict[str, object]:
    fields: dict[str, object] = {"name": protocol.name, "severity": str(protocol.severity)}
    fields["images"] = protocol.images
    if protocol.required_series:
        fields["required_series"] = list(protocol.required_series)
    if protocol.unchecked:
        fields["unchecked"] = list(protocol.unchecked)
    fields["applies_to"] = _build_table(protocol.applies_to)
    fields["parameters"] = _build_table(protocol.parameters)
    if protocol.variants:
        fields["variants"] = [
            {"when": _build_table(variant.when), "parameters": _build_table(variant.parameters)}
            for variant in protocol.variants
        ]
    return fields


def _build_table(rules: Mapping[str, Rule]) -> Table:
    table = tomlkit.table()
    for key, rule in rules.items():
        line = tomlkit.inline_table()
        line.update(rule.model_dump(mode="json", exclude_defaults=True))
        table[key] = line["value"] if list(line) == ["value"] else line
    return table
