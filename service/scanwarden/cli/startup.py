"""Prepares the process of a command that reads files."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

# What each library imports if it is installed, for features that are not used: pydicom's
# download of test data, and structlog's console renderer.
_UNUSED_EXTRAS = {"pydicom": ("requests", "tqdm"), "structlog": ("rich",)}


@contextmanager
def accelerate_imports() -> Iterator[None]:
    """Import libraries without their unused extras, and suspend garbage collection."""
    gc.disable()
    try:
        for library, extras in _UNUSED_EXTRAS.items():
            _import_without(library, [name for name in extras if name not in sys.modules])
        yield
    finally:
        gc.freeze()
        gc.enable()


def exit_on_sigterm() -> None:
    """Raise `SystemExit` on SIGTERM, whose default action would leave extracted files on disk."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _import_without(library: str, hidden_names: list[str]) -> None:
    # Importing a name that `sys.modules` maps to None raises `ModuleNotFoundError`.
    sys.modules.update(dict.fromkeys(hidden_names))  # type: ignore[arg-type]
    try:
        import_module(library)
    finally:
        for name in hidden_names:
            del sys.modules[name]
