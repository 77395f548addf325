"""MRI quality control: DICOM in, a verdict with reasons out."""

from importlib import import_module
from typing import TYPE_CHECKING

from scanwarden.errors import ScanwardenError
from scanwarden.version import __version__

if TYPE_CHECKING:
    from scanwarden.batch.screening import screen
    from scanwarden.schemas.report import Report, Route, Verdict

__all__ = ["Report", "Route", "ScanwardenError", "Verdict", "__version__", "screen"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that `scanwarden --help` does not wait for numpy and pydicom.
    if name not in __all__:
        raise AttributeError(f"module 'scanwarden' has no attribute {name!r}")
    module = "batch.screening" if name == "screen" else "schemas.report"
    return getattr(import_module(f"scanwarden.{module}"), name)
