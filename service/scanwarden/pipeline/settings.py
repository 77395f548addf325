"""Loads the settings, with a section for each analyzer's limits."""

import os
from collections.abc import Mapping

from scanwarden.pipeline.registry import CATALOG
from scanwarden.settings import Settings, read_settings


def load_settings(
    path: str | os.PathLike[str] | None = None,
    flags: Mapping[str, Mapping[str, object]] | None = None,
    *,
    use_environment: bool = True,
) -> Settings:
    """Layer the file at `path`, the environment and `flags` on the defaults."""
    return read_settings(path, flags or {}, CATALOG.default_limits, use_environment=use_environment)
