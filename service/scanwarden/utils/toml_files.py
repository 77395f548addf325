"""Reads user-written TOML files, and formats their validation errors."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from scanwarden.errors import SettingsError

_MAX_BYTES = 1 << 20


class _ValidationError(Protocol):
    def errors(self) -> Sequence[Any]: ...


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`. Raises `SettingsError`."""
    return parse_toml(read_toml_text(path), path)


def read_toml_text(path: Path) -> str:
    """Return the text of the TOML file at `path`. Raises `SettingsError`."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise SettingsError(f"{path} is past the limit of {_MAX_BYTES >> 20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Parse `text`, the content of the file at `path`. Raises `SettingsError`."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}") from None


def format_validation_error(error: _ValidationError) -> str:
    """Return each invalid key with its reason. Values are omitted because they may be passwords."""
    messages = []
    for detail in error.errors():
        key = ".".join(str(part) for part in detail["loc"] if part != "[key]")
        unknown = detail["type"] == "extra_forbidden"
        reason = "unknown key" if unknown else detail["msg"].removeprefix("Value error, ")
        messages.append(f"{key}: {reason}" if key else reason)
    return "; ".join(messages)
