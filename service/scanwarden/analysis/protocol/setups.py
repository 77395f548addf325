"""Reads the acquisition parameters of every image of a stack."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from scanwarden.analysis.protocol.parameters import (
    AXES,
    ORIENTATIONS,
    PARAMETERS,
    OptionalSettings,
    read_header_parameters,
)
from scanwarden.imaging.acquisition_setup import UIH_PHASE_LABEL, read_phase_sign
from scanwarden.imaging.diffusion_scheme import Scheme, build_scheme, is_weighted
from scanwarden.imaging.files import inspect_file
from scanwarden.imaging.header import Header
from scanwarden.imaging.instance import Layout
from scanwarden.imaging.mosaic import find_stack_tiling
from scanwarden.imaging.stack import Image, Stack
from scanwarden.schemas.report import Setting
from scanwarden.utils.arrays import Floats

MAX_SETUPS = 100
_MAX_TILT_DEGREES = 35


class Setup(NamedTuple):
    """The parameters that some images of a series share, and the header of the first."""

    parameters: Mapping[str, Setting]
    header: Header
    image_count: int


def read_stack_setups(stack: Stack, layout: Layout, first_header: Header) -> list[Setup]:
    """Return the setups of `stack`. The first is that of its first image, with `first_header`."""
    images = [image for item in stack.slices for image in item.images]
    counts = Counter(image.setup_key for image in images)
    first_images = {image.setup_key: image for image in reversed(images)}
    others = [first_images[key] for key in list(counts)[1:MAX_SETUPS]]
    headers = {images[0].setup_key: first_header} | dict(_read_headers(stack.root, others))
    tiling = None if layout.plane else find_stack_tiling(stack, first_header)
    shared: OptionalSettings = {"image_size": (layout.rows, layout.columns)}
    if layout.inversion_time:
        shared["ti_ms"] = layout.inversion_time
    if tiling:
        shared |= {"image_size": (tiling.rows, tiling.columns), "slices": tiling.slice_count}
    if layout.plane:
        shared["slices"] = len(stack.slices)
    frame_count = max(len(item.images) for item in stack.slices)
    if tiling or (layout.plane and frame_count > 1):
        shared["cine_phases" if stack.is_cine else "volumes"] = frame_count
    if is_weighted(encodings := [image.diffusion for image in images]):
        shared |= describe_scheme(build_scheme(encodings))
    setups = []
    for key, header in headers.items():
        parameters = read_header_parameters(header, stack.equipment) | shared
        if layout.plane or tiling:
            parameters |= _read_image_geometry(header, layout, parameters["phase_direction"])
        setups.append(Setup(omit_unknown(parameters), header, counts[key]))
    return setups


def _read_headers(root: Path, images: Sequence[Image]) -> Iterator[tuple[str | None, Header]]:
    """Yield the setup key and the header of each of `images`, and parse each file once."""
    by_path: defaultdict[str, dict[int, Image]] = defaultdict(dict)
    for image in images:
        by_path[image.path][image.index] = image
    for path, by_index in by_path.items():
        top_level, groups = _read_frame_groups(root / path, by_index)
        for index, image in by_index.items():
            yield image.setup_key, top_level.get_frame_header(groups.get(index))


def _read_frame_groups(
    path: Path, frames: Mapping[int, Image]
) -> tuple[Header, dict[int, Dataset]]:
    indices, selected = count(), {}

    def select_frame(_: Header, groups: Dataset) -> bool:
        if (index := next(indices)) in frames:
            selected[index] = groups
        return len(selected) < len(frames)

    return inspect_file(path, select_frame).header, selected


def _read_image_geometry(
    header: Header, layout: Layout, phase_direction: Setting | None
) -> OptionalSettings:
    cosines, spacing = map(header.get_numbers, ("ImageOrientationPatient", "PixelSpacing"))
    if len(cosines) != 6 or len(spacing) != 2:
        return {}
    along_row, along_column = np.reshape(cosines, (2, 3))
    thickness = header.get_positive_number("SliceThickness")
    parameters: OptionalSettings = {
        "voxel_mm": (*spacing, thickness) if thickness else None,
        "orientation": name_orientation(np.cross(along_row, along_column)),
    }
    if phase_direction:
        # The polarity matters where it distorts the image, and is arbitrary elsewhere.
        sign = read_phase_sign(header) if layout.is_echo_planar else None
        parameters |= describe_phase(along_row if phase_direction == "ROW" else along_column, sign)
    label = (header.get_private_text(*UIH_PHASE_LABEL) or "").replace("->", "")
    if layout.is_echo_planar and label in PARAMETERS["phase_polarity"].choices:
        parameters["phase_polarity"] = label
    return parameters


def name_orientation(normal: Floats) -> str:
    """Return the name of the plane with `normal` (3,), in DICOM patient coordinates."""
    is_oblique = np.abs(normal).max() < math.cos(math.radians(_MAX_TILT_DEGREES))
    return "oblique" if is_oblique else ORIENTATIONS[np.abs(normal).argmax()]


def describe_phase(vector: Floats, sign: int | None) -> OptionalSettings:
    """Return the phase axis along `vector` (3,), and its polarity if `sign` is known."""
    axis = int(np.abs(vector).argmax())
    polarity = AXES[axis][:: 1 if sign * vector[axis] > 0 else -1] if sign else None
    return {"phase_axis": PARAMETERS["phase_axis"].choices[axis], "phase_polarity": polarity}


def describe_scheme(scheme: Scheme) -> OptionalSettings:
    """Return the b-values and the number of directions of `scheme`."""
    b_values = tuple(map(int, np.unique(scheme.shells)))
    return {"b_values": b_values, "directions": scheme.direction_count}


def omit_unknown(parameters: OptionalSettings) -> dict[str, Setting]:
    """Return the `parameters` that have a value, in the order of `PARAMETERS`."""
    return {key: value for key in PARAMETERS if (value := parameters.get(key))}
