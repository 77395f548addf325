"""Reads a dicompare schema, in any of its versions."""

import json
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from scanwarden.errors import SettingsError
from scanwarden.utils.text_files import open_text
from scanwarden.utils.toml_files import format_validation_error

MAX_SCHEMA_BYTES = 16 << 20


class FieldConstraint(BaseModel):
    """What a schema requires of one DICOM keyword or derived field."""

    name: str = Field(validation_alias=AliasChoices("field", "keyword", "name"))
    value: Any = None
    tolerance: float | None = None
    min: float | None = None
    max: float | None = None
    contains: str | None = None
    contains_any: list[Any] | None = None
    contains_all: list[Any] | None = None
    severity: str | None = None
    # If given, a value between the limits above and these is only a warning.
    error_min: float | None = Field(default=None, alias="errorMin")
    error_max: float | None = Field(default=None, alias="errorMax")
    error_tolerance: float | None = Field(default=None, alias="errorTolerance")

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, content: Any) -> Any:
        """The web editor may nest the constraint in `value` and in `validationRule`."""
        for key in ("value", "validationRule"):
            if isinstance(content, dict) and isinstance(content.get(key), dict):
                content = content | content[key]
        return content


class SchemaSeries(BaseModel):
    """The constraints that some images of an acquisition must meet."""

    fields: list[FieldConstraint] = []


class PythonRule(BaseModel):
    """A rule that dicompare runs as Python. Its source is not read."""

    name: str = Field(default="unnamed", validation_alias=AliasChoices("name", "id"))


class Acquisition(BaseModel):
    """One sequence of a schema."""

    fields: list[FieldConstraint] = []
    series: list[SchemaSeries] = Field([], validation_alias=AliasChoices("series", "groups"))
    rules: list[PythonRule] = []
    tags: list[str] = []


class Schema(BaseModel):
    """The acquisitions of a schema by name, and its rules about a whole session."""

    acquisitions: dict[str, Acquisition] = Field(min_length=1)
    rules: list[PythonRule] = []


def is_schema_file(path: Path) -> bool:
    """Return whether `path` is a JSON file with the key "acquisitions", even if it is invalid."""
    try:
        return path.suffix.lower() == ".json" and '"acquisitions"' in _read_text(path)
    except OSError, UnicodeError:
        return False


def read_schema(path: Path) -> Schema:
    """Return the schema in the file at `path`. Raises `SettingsError`."""
    try:
        if path.stat().st_size > MAX_SCHEMA_BYTES:
            raise SettingsError(f"{path} is past the limit of {MAX_SCHEMA_BYTES >> 20} MB.")
        return Schema.model_validate(json.loads(_read_text(path)))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        cause = format_validation_error(error)
        raise SettingsError(f"{path} is not a dicompare schema: {cause}.") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not JSON: {error}.") from None


def _read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read(MAX_SCHEMA_BYTES)
