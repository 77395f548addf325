"""Reads NIfTI and the other volume formats that nibabel supports, and writes NIfTI."""

import gzip
import math
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.imageclasses import spatial_axes_first

from scanwarden.errors import InputError
from scanwarden.imaging.bids import list_sidecar_problems
from scanwarden.imaging.body import UNKNOWN_BODY, Body
from scanwarden.imaging.cine_grid import Cine, check_cine_size
from scanwarden.imaging.volume import MAX_CINE_PIXELS, MAX_VOXELS, Volume, check_voxel_count
from scanwarden.imaging.volume_files import (
    DATA_EXTENSIONS,
    VOLUME_EXTENSIONS,
    find_sibling,
    open_image,
    split_name,
)
from scanwarden.imaging.volume_geometry import get_mm_per_unit, get_shape, read_geometry
from scanwarden.schemas.records import Record, compute_digest, create_added_field
from scanwarden.schemas.report import Route
from scanwarden.schemas.trial_labels import NO_LABELS, TrialLabels
from scanwarden.utils.arrays import Floats

# SPM keeps the affine of an Analyze file in a .mat file.
_HEADER_EXTENSIONS = {data: header for header, data in DATA_EXTENSIONS.items()} | {".mat": ".hdr"}


class NiftiScan(Record):
    """A volume file to analyze."""

    path: str
    # For a file whose name does not identify its route.
    assumed_route: Route | None = None
    labels: TrialLabels = create_added_field(NO_LABELS)
    # In ACDC's layout: the ES frame, if `path` is the ED frame, and the content of Info.cfg.
    es_path: str | None = create_added_field()
    body: Body = create_added_field(UNKNOWN_BODY)

    @property
    def paths(self) -> tuple[str, ...]:
        """`path`, and `es_path` if there is one."""
        return (self.path, self.es_path) if self.es_path else (self.path,)

    @property
    def fingerprint(self) -> str:
        """A digest of `path`."""
        return compute_digest(self.path)


def get_bids_suffix(path: Path) -> str:
    """Return the text after the last underscore of the stem of `path`, in lower case."""
    stem, extension = split_name(path)
    if extension == ".head":  # AFNI appends the view, such as +orig
        stem = stem.rsplit("+", 1)[0]
    return stem.lower().rpartition("_")[2]


def is_nifti(path: Path) -> bool:
    """Return whether `path` is named as a volume file, or as the header of a pair of files."""
    return split_name(path)[1] in VOLUME_EXTENSIONS


def find_header_file(path: Path) -> Path | None:
    """Return the header with which `path` is read, if it is a .img, .mat, .REC or .BRIK file."""
    extension = _HEADER_EXTENSIONS.get(split_name(path)[1])
    return find_sibling(path, extension) if extension else None


def is_companion_file(path: Path) -> bool:
    """Return whether `path` is read with a header that exists beside it."""
    return find_header_file(path) is not None


def open_voxel_proxy(path: Path) -> Any:
    """Return a lazy array proxy, without validation, for a file that scanwarden wrote."""
    image: Any = nibabel.load(path)
    return image.dataobj


def encode_nifti(image: nibabel.Nifti1Image) -> bytes:
    """Return `image` as a .nii.gz, without an uncompressed copy in memory."""
    with gzip.GzipFile(fileobj=(encoded := BytesIO()), mode="wb", compresslevel=1, mtime=0) as file:
        image.to_stream(file)
    return encoded.getvalue()


def load_nifti(path: Path) -> Volume:
    """Load the 3D volume at `path`. Raises `InputError`."""
    with open_image(path) as image:
        if image.ndim < 3 or math.prod(get_shape(image)[3:]) != 1:
            raise InputError(f"it has the shape {get_shape(image)}, and one 3D volume was expected")
        if isinstance(image, nibabel.Nifti1Pair) and not (
            image.header["sform_code"] or image.header["qform_code"]
        ):
            raise InputError("it has neither a qform nor an sform, so its orientation is unknown")
        voxels = _read_voxels(image, MAX_VOXELS)[..., 0]
        return Volume(voxels=voxels, affine=read_geometry(image).affine)


def load_volumes(path: Path, volume_count: int | None = None) -> tuple[Floats, Floats]:
    """Return the voxels (volume, slice, row, column) at `path`. Raises `InputError`.

    Also return their affine, from (column, row, slice) to RAS millimetres. `volume_count` reads
    only the first volumes of a 4D NIfTI file.
    """
    with open_image(path) as image:
        geometry = read_geometry(image)
        order = [*geometry.axis_order, 3]
        if volume_count:
            voxels = _read_first_volumes(path, volume_count)
        else:
            voxels = _read_voxels(image, MAX_CINE_PIXELS)
        return voxels.transpose(order).T, geometry.affine[:, order]


def list_inconsistencies(path: Path) -> list[str]:
    """Return a sentence for each contradiction in the header or sidecar of the volume at `path`."""
    try:
        with open_image(path) as image:
            problems = read_geometry(image).inconsistencies
    except InputError:  # the loaders report it
        problems = []
    return problems + list_sidecar_problems(path)


def load_cine(path: Path, min_frames: int = 2) -> Cine:
    """Load the cine at `path`: three spatial axes, then frames. Raises `InputError`."""
    with open_image(path) as image:
        shape, geometry = get_shape(image), read_geometry(image)
        if image.ndim < 3 or sum(size > 1 for size in shape[3:]) > 1:
            raise InputError(f"it has the shape {shape}, not (x, y, slice, frame)")
        x_axis, y_axis, slice_axis = geometry.axis_order
        check_cine_size(shape[slice_axis], math.prod(shape[3:]), min_frames)
        sizes = voxel_sizes(geometry.affine)
        return Cine(
            pixels=_read_voxels(image, MAX_CINE_PIXELS).transpose(3, slice_axis, x_axis, y_axis),
            spacing=sizes[[x_axis, y_axis]],
            depths=np.arange(shape[slice_axis]) * sizes[slice_axis],
            # A viewer overlays the segmentation by the stored affine, even if it is a placeholder.
            affine=np.diag([*[get_mm_per_unit(image)] * 3, 1.0]) @ image.affine,
            stored_slice_axis=slice_axis,
        )


def load_frame_pair(ed_path: Path, es_path: Path) -> Cine:
    """Load the 3D volumes of ED and ES as a two-frame cine. Raises `InputError`."""
    ed, es = (load_cine(path, min_frames=1) for path in (ed_path, es_path))
    if ed.pixels.shape != es.pixels.shape or len(ed.pixels) != 1:
        raise InputError("its ED and ES files are not two 3D volumes of one shape")
    return replace(ed, pixels=np.concatenate([ed.pixels, es.pixels]))


def _read_voxels(image: Any, limit: int) -> Floats:
    """Return the finite voxels (i, j, k, volume) of `image`; of complex data, the magnitude."""
    dtype = image.get_data_dtype()
    if dtype.names:
        raise InputError(f"its voxels are colours ({''.join(dtype.names)}), not MR intensities")
    # The complex array and its scaled copy are in memory together with the magnitude.
    check_voxel_count(image.shape, limit // 4 if dtype.kind == "c" else limit)
    filename: str = image.get_filename()
    if isinstance(image, nibabel.Nifti1Image) and filename.lower().endswith(".gz"):
        with gzip.open(filename) as file:
            voxels = _read_magnitude(type(image).from_stream(file))
            file.read(1)  # nibabel stops before the checksum, which gzip verifies at the end
    else:
        voxels = _read_magnitude(image)
    voxels[~np.isfinite(voxels)] = 0
    if image.ndim > 3 and not spatial_axes_first(image):
        voxels = np.moveaxis(voxels, (-3, -2, -1), (0, 1, 2))
    return voxels.reshape((*get_shape(image)[:3], -1), order="F")


def _read_first_volumes(path: Path, volume_count: int) -> Floats:
    # With the file open, each volume of a compressed one is inflated once.
    image: Any = nibabel.load(path, keep_file_open=True)
    voxels = np.empty((*image.shape[:3], volume_count), dtype=np.float32, order="F")
    for index in range(volume_count):
        voxels[..., index] = np.nan_to_num(np.abs(image.dataobj[..., index]), posinf=0)
    return voxels


def _read_magnitude(image: Any) -> Floats:
    if image.get_data_dtype().kind == "c":
        return np.asarray(np.abs(np.asarray(image.dataobj)), dtype=np.float32)
    return np.require(
        image.get_fdata(dtype=np.float32, caching="unchanged"), requirements=["W", "E"]
    )
