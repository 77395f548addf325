"""The base class of every record, and content-derived identifiers."""

import hashlib
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """Frozen and keyword-only, with no unknown field and no NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def create_added_field(default: object = None) -> Any:
    """Return a field that is not serialized at its `default`, so old records keep their digest."""
    return Field(default=default, exclude_if=lambda value: value == default)


def compute_digest(*parts: object) -> str:
    """Return 32 hexadecimal digits that depend only on `parts`, safe in a path or a log."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
