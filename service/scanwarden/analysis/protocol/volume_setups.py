"""Reads the acquisition parameters of a volume file and its BIDS sidecar."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes

from scanwarden.analysis.protocol.parameters import (
    OptionalSettings,
    read_header_parameters,
)
from scanwarden.analysis.protocol.setups import (
    Setup,
    describe_phase,
    describe_scheme,
    name_orientation,
    omit_unknown,
)
from scanwarden.imaging.bids import read_sidecar
from scanwarden.imaging.diffusion_tables import read_diffusion_tables
from scanwarden.imaging.header import Header
from scanwarden.imaging.reading import read_equipment
from scanwarden.imaging.volume_files import open_image
from scanwarden.imaging.volume_geometry import get_shape, read_geometry
from scanwarden.utils.arrays import Floats

_RAS_TO_LPS = np.array([-1, -1, 1])


def read_volume_setup(path: Path, header: Header, *, is_cine: bool = False) -> Setup | None:
    """Return the setup of a volume file, or None without a sidecar. Raises `InputError`."""
    if not (sidecar := read_sidecar(path)):
        return None
    with open_image(path) as image:
        geometry, volume_count = read_geometry(image), math.prod(get_shape(image)[3:])
    equipment = read_equipment(header)
    parameters = read_header_parameters(header, equipment)
    sizes = voxel_sizes(geometry.affine).round(5)
    axes = geometry.affine[:3, :3].T * _RAS_TO_LPS / np.maximum(sizes, 1e-9)[:, None]
    acquired_order = _find_acquired_order(axes, sidecar.get("ImageOrientationPatientDICOM"))
    column, row, through = acquired_order or geometry.axis_order
    thickness = header.get_positive_number("SliceThickness") or float(sizes[through])
    has_volumes = volume_count > 1 or "MOSAIC" in header.get_codes("ImageType")
    parameters |= {
        "voxel_mm": (float(sizes[row]), float(sizes[column]), thickness),
        "image_size": (geometry.shape[row], geometry.shape[column]),
        "slices": geometry.shape[through],
        "cine_phases" if is_cine else "volumes": volume_count if has_volumes else None,
    }
    if acquired_order or header.get_codes("MRAcquisitionType") != ("3D",):
        parameters["orientation"] = name_orientation(axes[through])
    else:  # dcm2niix reorients a 3D acquisition, so the axes may not be the scanner's
        parameters["phase_direction"] = None
    parameters |= _read_sidecar_phase(sidecar, axes, acquired_order)
    parameters |= _read_sidecar_overrides(sidecar, header)
    scheme = read_diffusion_tables(path, volume_count).scheme
    if scheme and scheme.shells.any():
        parameters |= describe_scheme(scheme)
    return Setup(omit_unknown(parameters), header, volume_count * geometry.shape[through])


def _read_sidecar_phase(
    sidecar: Mapping[str, Any], axes: Floats, acquired_order: list[int] | None
) -> OptionalSettings:
    signed = str(sidecar.get("PhaseEncodingDirection") or "")
    axis = "ijk".find(str(signed or sidecar.get("PhaseEncodingAxis") or "?")[0])
    sign = (-1 if "-" in signed else 1) if signed else None
    directions = dict(zip(acquired_order or (), ("ROW", "COL"), strict=False))
    stated = sidecar.get("InPlanePhaseEncodingDirectionDICOM")
    stated_axis = next((index for index, name in directions.items() if name == stated), axis)
    # dcm2niix reorients a 3D acquisition, but names its phase axis as it was before.
    if stated_axis != axis and (axis < 0 or sidecar.get("MRAcquisitionType") == "3D"):
        axis, sign = stated_axis, None
    if axis < 0:
        return {}
    direction: OptionalSettings = {"phase_direction": directions.get(axis)} if directions else {}
    return describe_phase(axes[axis], sign) | direction


def _read_sidecar_overrides(sidecar: Mapping[str, Any], header: Header) -> OptionalSettings:
    """Return the values that DICOM would give, where dcm2niix keeps them under other keys."""
    overrides: OptionalSettings = {}
    # Siemens' DICOM names the coil only since XA, and its active elements before.
    elements = sidecar.get("ReceiveCoilActiveElements") or sidecar.get("CoilString")
    vendor, software = read_equipment(header).vendor, header.get_text("SoftwareVersions") or ""
    if vendor == "Siemens" and elements and "XA" not in software:
        overrides["coil"] = str(elements)
    factor = sidecar.get("CompressedSensingFactor")
    if vendor == "Philips" and isinstance(factor, int | float) and 1 < factor < math.inf:
        overrides["acceleration"] = factor
    return overrides


def _find_acquired_order(axes: Floats, cosines: object) -> list[int] | None:
    """Return which of `axes` (3, 3) were the columns, rows and slices of the DICOM images."""
    try:
        along_row, along_column = np.array(cosines, dtype=float).reshape(2, 3)
    except TypeError, ValueError, OverflowError:
        return None
    acquired = np.array([along_row, along_column, np.cross(along_row, along_column)])
    order: list[int] = np.abs(acquired @ axes.T).argmax(axis=1).tolist()
    return order if len(set(order)) == 3 else None
