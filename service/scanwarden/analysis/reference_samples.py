"""What a population reference needs of one scan. It is stored separately from the images."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from scanwarden.ml.store import create_model_error, load_model, save_model


@dataclass(frozen=True, kw_only=True, eq=False)
class ReferenceSample:
    """JSON `fields` and `arrays`, which only the analyzer that created them interprets."""

    # Samples from different networks are on different scales.
    network_digest: str
    fields: dict[str, Any]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


def save_sample(directory: Path, sample: ReferenceSample) -> None:
    """Write `sample` to `directory`, in the model file format."""
    parameters = {"measured_with": sample.network_digest, "fields": sample.fields}
    save_model(directory, parameters, sample.arrays)


def load_sample(directory: Path) -> ReferenceSample:
    """Read the sample in `directory`. Raises `ModelError` if it is missing or damaged."""
    stored = load_model(directory)
    try:
        digest, fields = stored.parameters["measured_with"], stored.parameters["fields"]
    except (KeyError, TypeError) as error:
        raise create_model_error(directory, error) from error
    return ReferenceSample(network_digest=digest, fields=fields, arrays=stored.arrays)
