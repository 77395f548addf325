"""Finds and reads the BIDS sidecars of a volume file."""

import json
import os
import re
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import Any

from scanwarden.errors import InputError
from scanwarden.imaging.header import Header, matches_pattern
from scanwarden.imaging.sidecar_attributes import convert_sidecar, list_invalid_values
from scanwarden.imaging.volume_files import DATA_EXTENSIONS, find_sibling, open_image, split_name
from scanwarden.imaging.volume_geometry import read_geometry
from scanwarden.utils.text_files import open_text

MAX_SIDECAR_BYTES = 16 << 20
_DESCRIPTION = "dataset_description.json"
_MAX_DEPTH = 4  # the root, subject, session and data type directories
_MAX_ENTITIES = 8
_ENTITY = re.compile(r"([a-z]+)-([^_]+)")
_REPLACED_CHARACTERS = re.compile(r"[ ,/\\%]")
_DERIVATIVE_ENTITIES = ("space", "desc")


def parse_entities(path: Path) -> dict[str, str]:
    """Return the key-value pairs in the name of `path`, such as {"sub": "01"}."""
    matches = map(_ENTITY.fullmatch, split_name(path)[0].split("_")[:-1])
    return {match[1]: match[2] for match in matches if match}


def list_sidecar_paths(path: Path) -> list[Path]:
    """Return the other files that the analysis of the volume at `path` reads.

    Of the .json, .bval and .bvec files, a later one overrides an earlier one.
    """
    extension = DATA_EXTENSIONS.get(split_name(path)[1])
    companions = [find_sibling(path, extension), find_sibling(path, ".mat")] if extension else []
    sidecars = _find_inherited_files(path, (".json", ".bval", ".bvec"))
    return [*filter(None, [_find_description(path), *companions]), *sidecars]


def read_sidecar(path: Path) -> dict[str, Any]:
    """Return the merged JSON sidecars of the volume at `path`, without any unreadable one."""
    return _merge_sidecars(path)[0]


def read_sidecar_header(path: Path) -> Header:
    """Return the sidecar of the volume at `path` as DICOM attributes, in DICOM's units.

    InPlanePhaseEncodingDirection refers to the rows and columns that `load_volumes` returns.
    """
    sidecar, axis_order = read_sidecar(path), [0, 1, 2]
    if sidecar:
        with suppress(InputError), open_image(path) as image:
            axis_order = read_geometry(image).axis_order
    return Header(convert_sidecar(sidecar, axis_order))


def list_sidecar_problems(path: Path) -> list[str]:
    """Return a sentence for each unreadable sidecar of `path`, and for each invalid value."""
    sidecar, problems = _merge_sidecars(path)
    return problems + list_invalid_values(sidecar)


def matches_converted_text(pattern: str, text: str) -> bool:
    """Return whether a sidecar's `text` matches `pattern`. dcm2niix writes "_" for separators."""
    return matches_pattern(*(_REPLACED_CHARACTERS.sub("_", item) for item in (pattern, text)))


def explain_derivative(path: Path) -> str | None:
    """Return the clause that says why the volume at `path` is a BIDS derivative, or None."""
    if entity := next((key for key in _DERIVATIVE_ENTITIES if key in parse_entities(path)), None):
        return f"its name has the entity {entity}-"
    dataset_type, directories = None, _list_parents(path)
    if description := _find_description(path):
        with suppress(InputError):
            dataset_type = _read_json(description).get("DatasetType")
        if dataset_type == "raw":  # a pipeline's directory may contain its raw input
            directories = directories[: directories.index(description.parent)]
    if dataset_type == "derivative":
        return "its DatasetType is derivative"
    # A more distant directory of that name counts only at the root of a dataset.
    is_derivative = any(
        depth <= _MAX_DEPTH or os.path.lexists(directory.parent / _DESCRIPTION)
        for depth, directory in enumerate(directories)
        if directory.name == "derivatives"
    )
    return "it is in a derivatives directory" if is_derivative else None


def _list_parents(path: Path) -> list[Path]:
    """Do not resolve symbolic links: git-annex keeps their targets outside the BIDS tree."""
    return list(Path(os.path.abspath(path)).parents)  # noqa: PTH100


def _find_description(path: Path) -> Path | None:
    candidates = (directory / _DESCRIPTION for directory in _list_parents(path)[:_MAX_DEPTH])
    return next(filter(os.path.lexists, candidates), None)


def _find_inherited_files(path: Path, extensions: tuple[str, ...]) -> list[Path]:
    """Apply BIDS's inheritance principle. The least specific file comes first."""
    stem, entities = split_name(path)[0], parse_entities(path)
    *parts, suffix = stem.split("_")
    directories, stems = _list_parents(path)[:_MAX_DEPTH], [stem]
    depth = 0
    if "sub" in entities and len(entities) == len(parts) <= _MAX_ENTITIES:
        # Listing the directories instead would be quadratic in the number of their files.
        subsets = (part for size in range(len(parts) + 1) for part in combinations(parts, size))
        stems = ["_".join((*subset, suffix)) for subset in subsets]
        names = [directory.name for directory in directories]
        if description := _find_description(path):
            depth = directories.index(description.parent)
        elif (subject := f"sub-{entities['sub']}") in names:
            depth = names.index(subject) + 1
    candidates = (
        (directory / (name + extension), directory / (name + extension.upper()))
        for directory in reversed([path.parent, *directories[1 : depth + 1]])
        for name in stems
        for extension in extensions
    )
    found = (next(filter(os.path.lexists, spellings), None) for spellings in candidates)
    return list(filter(None, found))


def _merge_sidecars(path: Path) -> tuple[dict[str, Any], list[str]]:
    merged: dict[str, Any] = {}
    problems = []
    for sidecar_path in _find_inherited_files(path, (".json",)):
        try:
            merged |= _read_json(sidecar_path)
        except InputError as error:
            problems.append(f"The parameters in a JSON sidecar were ignored: {error}.")
    return merged, problems


def _read_json(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file():
            raise InputError("it is not a regular file, or is a link whose target is missing")
        if path.stat().st_size > MAX_SIDECAR_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_SIDECAR_BYTES >> 20} MB")
        with open_text(path) as file:
            content = json.load(file, strict=False)
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror})") from None
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON at line {error.lineno} ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({type(error).__name__})") from None
    if not isinstance(content, dict):
        raise InputError("it is not a JSON object")
    return content
