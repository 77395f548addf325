"""The request bodies of the protocol endpoints."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from fastapi import HTTPException
from pydantic import Field, StringConstraints, model_validator

from scanwarden.analysis.protocol.rules import Rule
from scanwarden.errors import InputError
from scanwarden.runtime.protocols.rule_text import RuleText, format_rule, parse_rule
from scanwarden.schemas.records import Record

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class ChangeRequest(Record):
    """What every change may state."""

    comment: str = Field(default="", max_length=2000, description="The reason, for the history.")


class ProtocolApproval(ChangeRequest):
    """An approval. With `revision`, it is refused if the protocol has changed since."""

    revision: str | None = None
    name: Name | None = None


class ExamApproval(ProtocolApproval):
    """An approval from a known-good exam."""

    is_separate: bool | None = Field(
        default=None,
        description="Add a protocol, rather than change the matching one. By default, only if the "
        "exam lacks one of its required series.",
    )


class ScanAcceptance(ChangeRequest):
    """Accepts the deviations of a scan."""

    revision: str | None = None
    mode: Literal["replace", "add"] = Field(default="replace", description="The old values.")
    parameters: tuple[str, ...] = Field(default=(), description="The keys to accept. Default: all.")


class ProtocolRenaming(ChangeRequest):
    """A new name."""

    name: Name


class ProtocolUndo(ChangeRequest):
    """The change to undo. Naming it makes a repeated request harmless."""

    version: int


class SeriesEdit(ChangeRequest):
    """New rules for some parameters of a series. `revision` is that of the series."""

    revision: str
    is_required: bool | None = None
    parameters: dict[str, RuleText] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _nest_form_fields(cls, fields: Any) -> Any:
        """A form sends `te_ms.allowed` for `parameters.te_ms.allowed`."""
        if not isinstance(fields, dict) or "parameters" in fields:
            return fields
        nested: dict[str, Any] = {"parameters": {}}
        for name, value in fields.items():
            key, _, field = name.partition(".")
            (nested["parameters"].setdefault(key, {}) if field else nested)[field or key] = value
        return nested

    def parse_rules(self, current: Mapping[str, Rule]) -> dict[str, Rule | None]:
        """Return the rules that differ from `current`, or raise 422 with every error."""
        edits: dict[str, Rule | None] = {}
        errors = []
        for key, text in self.parameters.items():
            if key in current and text == format_rule(key, current[key]):
                continue
            try:
                edits[key] = parse_rule(key, text) if text.allowed.strip() else None
            except InputError as error:
                errors.append(str(error))
        if errors:
            raise HTTPException(422, " ".join(errors))
        return edits
