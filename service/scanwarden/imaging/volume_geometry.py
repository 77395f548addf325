"""Chooses the geometry of a volume file from its header's fields, which may disagree."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.imageclasses import spatial_axes_first

from scanwarden.utils.arrays import Floats

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by the spatial bits of xyzt_units: metres and microns
_SIZE_TOLERANCE = 0.01
_SCANNER_CODE = 1
# A registration may rotate one form a little, unless both claim the scanner's coordinates.
_MAX_SCANNER_DEGREES, _MAX_REGISTERED_DEGREES = 2, 45
_MIN_MATRIX = 32  # smaller images are not checked for plausibility
_FIELD_OF_VIEW_MM, _MAX_VOXEL_MM = (20, 700), 50
# An acquisition with 1 mm slices has more of them.
_MIN_ISOTROPIC_SLICES = 100
# The slice axis has this many times fewer, or larger, voxels than both others.
_SLICE_COUNT_RATIO, _SLICE_SIZE_RATIO = 3, 1.5
# Converters reorient a single 3D volume, so a smaller difference in count decides for it.
_REORIENTED_COUNT_RATIO = 1.2


@dataclass(frozen=True, kw_only=True, eq=False)
class Geometry:
    """The trusted geometry of a volume file, and a sentence for each inconsistency."""

    shape: tuple[int, int, int]
    affine: Floats  # (4, 4), from voxel indices to RAS millimetres
    inconsistencies: list[str]
    is_single_volume: bool

    @property
    def slice_axis(self) -> int:
        """The through-plane axis if one is evident, or else 2."""
        counts, sizes = np.array(self.shape), voxel_sizes(self.affine)
        shortest_axis, count_ratio = (
            2 - int(counts[::-1].argmin()),
            np.median(counts) / counts.min(),
        )
        if count_ratio >= _SLICE_COUNT_RATIO:
            return shortest_axis
        if sizes.max() >= _SLICE_SIZE_RATIO * np.median(sizes):
            return int(sizes.argmax())
        is_evident = self.is_single_volume and count_ratio >= _REORIENTED_COUNT_RATIO
        return shortest_axis if is_evident else 2

    @property
    def axis_order(self) -> list[int]:
        """The two in-plane axes, then `slice_axis`."""
        return sorted(range(3), key=self.slice_axis.__eq__)


def get_shape(image: Any) -> tuple[int, ...]:
    """Return the shape of the nibabel `image` with three spatial axes first. MINC has them last."""
    shape = tuple(map(int, image.shape))
    if image.ndim > 3 and not spatial_axes_first(image):
        return (*shape[-3:], *shape[:-3])
    return shape + (1,) * (3 - len(shape))


def get_mm_per_unit(image: Any) -> float:
    """Return the length of the spatial unit that the nibabel `image` declares."""
    is_nifti = isinstance(image, nibabel.Nifti1Pair)
    return _MM_PER_UNIT.get(int(image.header["xyzt_units"]) & 7, 1.0) if is_nifti else 1.0


def read_geometry(image: Any) -> Geometry:
    """Return the geometry of the nibabel `image`."""
    columns, rows, slices, *other_counts = get_shape(image)
    is_single_volume = math.prod(other_counts) == 1
    counts = np.array([columns, rows, slices], dtype=float)
    affine = np.array(image.affine, dtype=float)
    problems: list[str] = []
    if isinstance(image, nibabel.Nifti1Pair) and image.header["sform_code"]:
        affine, problems = _reconcile_forms(image.header, counts)
    elif _lacks_orientation(image) and is_single_volume:
        problems.append(
            "It is an Analyze file without a .mat file, and so stores no orientation: left and "
            "right may be swapped. Convert it to NIfTI from the original."
        )
    scale, sizes = get_mm_per_unit(image), voxel_sizes(affine)
    if scale != 1 and not _is_plausible(scale * sizes, counts) and _is_plausible(sizes, counts):
        problems.append(
            f"Its unit (xyzt_units) gives implausible voxels of {_format_sizes(scale * sizes)}, "
            "so the sizes were read as millimetres."
        )
        scale = 1
    affine[:3] *= scale
    problems += _check_voxel_sizes(affine, counts)
    return Geometry(
        shape=(columns, rows, slices),
        affine=affine,
        inconsistencies=problems,
        is_single_volume=is_single_volume,
    )


def _lacks_orientation(image: Any) -> bool:
    is_analyze = isinstance(image, nibabel.Spm99AnalyzeImage)
    return is_analyze and not Path(image.file_map["mat"].filename).exists()


def _reconcile_forms(header: Any, counts: Floats) -> tuple[Floats, list[str]]:
    """Choose between the sform and pixdim, which also scales the qform."""
    sform, pixdim = header.get_sform(), header["pixdim"][1:4].astype(float)
    qform, sizes = _read_qform(header), voxel_sizes(sform)
    if not _is_invertible(sform):
        fallback = np.diag([*pixdim, 1]) if qform is None else qform
        source = "pixdim" if qform is None else "qform"
        return fallback, [f"Its sform is singular or not finite, so its {source} was used."]
    if np.allclose(sizes[counts > 1], pixdim[counts > 1], rtol=_SIZE_TOLERANCE):
        return sform, [] if qform is None else _compare_orientations(header, sform, qform)
    conflict = (
        f"Its sform gives voxels of {_format_sizes(sizes)} and its pixdim "
        f"{_format_sizes(pixdim)}; the {{}} was used."
    )
    if _is_unit(pixdim) or not (pixdim > 0).all():  # a writer that sets only the sform
        return sform, [] if qform is None else [conflict.format("sform")]
    # As in ACDC's files, whose sform is a placeholder.
    if _is_unit(sizes) and (not sform[:3, 3].any() or counts.min() < _MIN_MATRIX):
        return sform @ np.diag([*pixdim / sizes, 1]) if qform is None else qform, []
    if qform is None:
        return sform, [conflict.format("sform")]
    return qform, [conflict.format("pixdim")]


def _read_qform(header: Any) -> Floats | None:
    try:
        qform: Floats | None = header.get_qform(coded=True)[0]
    except ValueError:  # its quaternion is invalid
        return None
    return qform if qform is not None and _is_invertible(qform) else None


def _compare_orientations(header: Any, sform: Floats, qform: Floats) -> list[str]:
    s_axes, q_axes = (form[:3, :3] / voxel_sizes(form) for form in (sform, qform))
    if np.linalg.det(s_axes) * np.linalg.det(q_axes) < 0:
        return ["Its sform mirrors its qform, so left and right are uncertain; the sform was used."]
    degrees = np.degrees(np.arccos(np.clip((s_axes * q_axes).sum(axis=0).min(), -1, 1)))
    is_scanner = header["sform_code"] == header["qform_code"] == _SCANNER_CODE
    if degrees <= (_MAX_SCANNER_DEGREES if is_scanner else _MAX_REGISTERED_DEGREES):
        return []
    return [f"Its sform and qform differ by {degrees:.0f} degrees; the sform was used."]


def _check_voxel_sizes(affine: Floats, counts: Floats) -> list[str]:
    sizes = voxel_sizes(affine)
    if np.median(counts) < _MIN_MATRIX:
        return []
    if not _is_plausible(sizes, counts):
        return [
            f"Its voxel size, {_format_sizes(sizes)}, gives an implausible field of view of "
            f"{_format_sizes(sizes * counts)}. Check the unit and the conversion."
        ]
    is_identity = _is_unit(sizes) and not affine[:3, 3].any()
    if is_identity and counts[counts > 1].min() < _MIN_ISOTROPIC_SLICES:
        return [
            "Its voxel size seems to be lost: the affine is the default of 1 mm without an "
            "offset. Convert it again from the original."
        ]
    return []


def _is_plausible(sizes: Floats, counts: Floats) -> bool:
    low, high = _FIELD_OF_VIEW_MM
    largest_voxel = sizes[counts > 1].max(initial=0)
    return bool(low <= np.median(sizes * counts) <= high and largest_voxel <= _MAX_VOXEL_MM)


def _is_invertible(affine: Floats) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)


def _is_unit(sizes: Floats) -> bool:
    return bool(np.allclose(sizes, 1, rtol=1e-4))


def _format_sizes(sizes: Floats) -> str:
    return " x ".join(f"{size:.4g}" for size in sizes) + " mm"
