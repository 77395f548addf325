"""The input of every analyzer and check."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from scanwarden.analysis.integrity import report_gaps, report_missing_ends, report_unreadable_files
from scanwarden.analysis.results import AnalyzerResult
from scanwarden.analysis.site import NO_SITE, Site
from scanwarden.errors import InputError, SizeLimitError
from scanwarden.imaging.bids import read_sidecar_header
from scanwarden.imaging.body import UNKNOWN_BODY, Body
from scanwarden.imaging.cine_grid import Cine
from scanwarden.imaging.completeness import Grid, find_grid
from scanwarden.imaging.conversion import convert_cine, convert_volume, verify_pixels
from scanwarden.imaging.files import read_header
from scanwarden.imaging.header import Header
from scanwarden.imaging.nifti import NiftiScan, load_cine, load_frame_pair, load_nifti
from scanwarden.imaging.series import ImageSeries, convert_series, load_series
from scanwarden.imaging.stack import Stack, UnreadableFile, is_mr_image
from scanwarden.imaging.stated_counts import SliceCounts, count_slices
from scanwarden.imaging.volume import Volume
from scanwarden.imaging.volume_files import open_image
from scanwarden.imaging.volume_geometry import read_geometry
from scanwarden.inputs.discovery import Scan, get_scan_paths
from scanwarden.schemas.report import Finding
from scanwarden.settings import Settings
from scanwarden.utils.arrays import Floats

type _Decoded[T] = tuple[T | None, list[UnreadableFile]]


@dataclass
class ScanContext:
    """A scan with its settings and site. Its header and pixels are read once, on first use.

    `body` overrides the height and weight in the header.
    """

    scan: Scan
    settings: Settings
    site: Site = NO_SITE
    body: Body = UNKNOWN_BODY
    _errors: dict[str, UnreadableFile] = field(default_factory=dict, init=False)  # by path
    _is_stack_decoded: bool = field(default=False, init=False)
    _loaded_volume: Volume | None = field(default=None, init=False)
    _loaded_cine: Cine | None = field(default=None, init=False)
    is_file_loaded: bool = field(default=False, init=False)  # the voxels of a volume file
    # Why `require_series` gave None for a scan that is not faulty, as a lower-case clause.
    size_limit_reason: str | None = field(default=None, init=False)
    is_volume_required: bool = field(default=False, init=False)
    # The results of the analyzers that have taken the scan so far.
    earlier_results: list[AnalyzerResult] = field(default_factory=list, init=False)
    _computed: dict[object, Any] = field(default_factory=dict, init=False)

    def compute_once[T](self, compute: Callable[[ScanContext], T]) -> T:
        """Return `compute(self)`, cached for the other analyzers that need it."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        result: T = self._computed[compute]
        return result

    @property
    def stack(self) -> Stack | None:
        """The scan, unless it is a NIfTI file."""
        return self.scan if isinstance(self.scan, Stack) else None

    @cached_property
    def header(self) -> Header:
        """The header of the first image, or the sidecar of a volume file."""
        if isinstance(stack := self.scan, NiftiScan):
            return read_sidecar_header(Path(stack.path))
        if not stack.slices:
            return read_header(stack.root / stack.members[0].path)
        image = stack.slices[0].images[0]
        return read_header(stack.root / image.path, image.index)

    @cached_property
    def grid(self) -> Grid:
        """The slice and frame grid. Only a stack has one."""
        assert self.stack
        return find_grid(self.stack)

    @cached_property
    def slice_counts(self) -> SliceCounts | None:
        """The slice count that the header of an MR stack states, with the actual count."""
        stack = self.stack
        return count_slices(stack, self.grid, self.header) if stack and is_mr_image(stack) else None

    def require_volume(self) -> Volume | None:
        """Return the scan as a volume. A failure to decode it becomes an integrity finding."""
        self.is_volume_required = True
        return self._record_errors(self._decoded_volume)

    def find_intact_volume(self) -> Volume | None:
        """Return the scan as a volume if it is intact. A stack that forms none is not faulty."""
        if self._has_missing_images:
            return None
        volume, errors = self._decoded_volume
        return None if errors or self.list_integrity_findings() else volume

    def require_cine(self) -> Cine | None:
        """Return the scan as a cine. A failure to decode it becomes an integrity finding."""
        if self._has_missing_images:
            return None
        convert = partial(convert_cine, get_decoded=self._get_shared_pixels)
        cine = self._record_errors(self._decode_pixels(self._load_cine, convert))
        return None if self.list_integrity_findings() else cine

    def require_series(self) -> ImageSeries | None:
        """Return every image of the scan. A failure to decode one becomes an integrity finding.

        A scan with too many voxels gives None and `size_limit_reason` instead. The pixels are
        shared with the volume or the cine, so they must not be modified.
        """
        return self._record_errors(self._decoded_series)

    def list_integrity_findings(self) -> list[Finding]:
        """Return the findings about unreadable files and missing images, which forbid measuring.

        Call it after `require_*`. Before, it decodes the images without keeping them.
        """
        if isinstance(stack := self.scan, NiftiScan):
            errors = list(self._errors.values()) or self._list_header_errors(stack.path)
            return list(report_unreadable_files(errors))
        if is_mr_image(stack) and not self._is_stack_decoded:
            self._record_errors((None, self._verification_errors))
        findings = report_unreadable_files([*stack.damaged, *self._errors.values()])
        gaps = [*report_gaps(stack, self.grid), *report_missing_ends(self.slice_counts)]
        return [*findings, *gaps]

    def _list_header_errors(self, path: str) -> list[UnreadableFile]:
        """No analyzer may have opened the volume file at `path`."""
        try:
            with nullcontext() if self.is_file_loaded else open_image(Path(path)):
                return []
        except InputError as error:
            return [UnreadableFile(path=path, cause=str(error))]

    @property
    def _has_missing_images(self) -> bool:
        if not (stack := self.stack):
            return False
        is_short = any(report_missing_ends(self.slice_counts))
        return bool(stack.damaged) or self.grid.has_gaps or is_short

    def _record_errors[T](self, decoded: _Decoded[T]) -> T | None:
        result, errors = decoded
        self._errors = {file.path: file for file in errors} | self._errors
        return result

    @cached_property
    def _decoded_volume(self) -> _Decoded[Volume]:
        convert = partial(convert_volume, get_decoded=self._get_shared_pixels)
        self._loaded_volume, errors = self._decode_pixels(load_nifti, convert)
        return self._loaded_volume, errors

    @cached_property
    def _decoded_series(self) -> _Decoded[ImageSeries]:
        def convert_stack(stack: Stack, grid: Grid) -> _Decoded[ImageSeries]:
            decoded = convert_series(stack, grid)
            self._is_stack_decoded = True
            self._record_errors(decoded)
            return decoded

        try:
            return self._decode_pixels(self._load_series, convert_stack, SizeLimitError)
        except SizeLimitError as error:
            self.size_limit_reason = f"the scan is too large: {error}"
            return None, []

    def _load_cine(self, path: Path) -> Cine:
        if isinstance(self.scan, NiftiScan) and self.scan.es_path:
            return load_frame_pair(path, Path(self.scan.es_path))
        self._loaded_cine = load_cine(path)
        return self._loaded_cine

    def _load_series(self, path: Path) -> ImageSeries:
        """Share the pixels of a volume or a cine that is already in memory."""
        volume, cine = self._loaded_volume, self._loaded_cine
        if volume is None and cine is None:
            return load_series(path)
        with open_image(path) as image:
            geometry = read_geometry(image)
        order = geometry.axis_order
        if volume:
            pixels, affine = volume.voxels.transpose(order).T[np.newaxis], volume.affine
        else:
            assert cine
            pixels, affine = cine.pixels.swapaxes(2, 3), geometry.affine
        is_present, affine = np.ones(pixels.shape[:2], dtype=bool), affine[:, [*order, 3]]
        return ImageSeries(pixels=pixels, is_present=is_present, affine=affine, images={})

    def _get_shared_pixels(self) -> Floats | None:
        series = None if self._has_missing_images else self._decoded_series[0]
        return series.pixels if series and series.is_present.all() else None

    @cached_property
    def _verification_errors(self) -> list[UnreadableFile]:
        assert self.stack
        return verify_pixels(self.stack)

    def _decode_pixels[T](
        self,
        load_file: Callable[[Path], T],
        convert_stack: Callable[[Stack, Grid], _Decoded[T]],
        *propagated: type[InputError],
    ) -> _Decoded[T]:
        """An `InputError` makes every file of the scan unreadable, unless it is `propagated`."""
        try:
            if isinstance(self.scan, Stack):
                return convert_stack(self.scan, self.grid)
            loaded = load_file(Path(self.scan.path))
        except propagated:
            raise
        except InputError as error:
            paths = (
                [m.path for m in self.stack.members] if self.stack else get_scan_paths(self.scan)
            )
            return None, [UnreadableFile(path=path, cause=str(error)) for path in paths]
        self.is_file_loaded = True
        return loaded, []
