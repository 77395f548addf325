"""The model file format: a directory with JSON, arrays and a model card, but never a pickle."""

import hashlib
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanwarden.errors import ModelError
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.utils.filesystem import write_file

FORMAT_VERSION = 1
MANIFEST_FILENAME = "model.json"
_ARRAYS_FILENAME = "arrays.npz"
_CARD_FILENAME = "README.md"


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredModel:
    """The content of a model directory."""

    version: str  # changes whenever the content does
    parameters: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


@dataclass(frozen=True)
class StoredRecord[R: Record]:
    """A model that is small enough to need no arrays."""

    version: str
    content: R


def save_model(
    directory: Path, parameters: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write `parameters` and `arrays` to `directory`, with a checksum of the arrays."""
    packed = BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    manifest = {
        "format_version": FORMAT_VERSION,
        "arrays_sha256": hashlib.sha256(packed.getvalue()).hexdigest(),
        "parameters": parameters,
    }
    write_file(directory / _ARRAYS_FILENAME, packed.getvalue(), ModelError)
    text = f"{json.dumps(manifest, indent=1)}\n"
    write_file(directory / MANIFEST_FILENAME, text.encode(), ModelError)


def save_record(directory: Path, record: Record) -> None:
    """Write `record` to `directory` as a model without arrays."""
    save_model(directory, record.model_dump(mode="json"), {})


def load_record[R: Record](directory: Path, kind: type[R]) -> StoredRecord[R]:
    """Load the model in `directory`, and validate its parameters as `kind`."""
    stored = load_model(directory)
    try:
        return StoredRecord(stored.version, kind.model_validate(stored.parameters))
    except ValueError as error:
        raise create_model_error(directory, error) from error


def write_card(directory: Path, title: str, summary: str, scan_sites: Iterable[str | None]) -> None:
    """Write the model card to `directory`. `scan_sites` has the site of each training scan."""
    scans_per_site = Counter(site or "not given" for site in scan_sites)
    sites = ", ".join(f"{site} ({count})" for site, count in sorted(scans_per_site.items()))
    text = f"# {title}\n\n{summary}\n\nScans per site: {sites}.\n"
    write_file(directory / _CARD_FILENAME, text.encode(), ModelError)


def load_model(directory: Path) -> StoredModel:
    """Load the model in `directory`. Raise `ModelError` if it is corrupt or too new."""
    try:
        manifest = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"The model in {directory} has format {manifest['format_version']}, and this "
                f"scanwarden reads up to {FORMAT_VERSION}. Upgrade scanwarden."
            )
        packed = (directory / _ARRAYS_FILENAME).read_bytes()
        if hashlib.sha256(packed).hexdigest() != manifest["arrays_sha256"]:
            raise ValueError(f"{_ARRAYS_FILENAME} does not match its checksum")
        return StoredModel(
            version=compute_digest(manifest)[:12],
            parameters=manifest["parameters"],
            arrays=dict(np.load(BytesIO(packed), allow_pickle=False)),
        )
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise create_model_error(directory, error) from error


def create_model_error(directory: Path, error: Exception) -> ModelError:
    """Return the error for a corrupt model in `directory`."""
    return ModelError(f"The model in {directory} is damaged: {error}. Copy or fit it again.")
