"""Parses DICOM files, and describes the damage in malformed ones."""

import math
import mmap
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedReader, BytesIO, FileIO
from itertools import count
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileDataset
from pydicom.filereader import (
    data_element_generator,
    read_dataset,
    read_file_meta_info,
    read_partial,
    read_sequence_item,
)
from pydicom.misc import is_dicom
from pydicom.uid import (
    UID,
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
)

from scanwarden.errors import InputError
from scanwarden.imaging.compression import find_lossy_evidence
from scanwarden.imaging.elements import Encoding
from scanwarden.imaging.header import Header
from scanwarden.imaging.incremental_parsing import (
    BULK_TAGS,
    MAX_HEADER_BYTES,
    PER_FRAME_GROUPS,
    PIXEL_TAGS,
    parse_prefix,
)
from scanwarden.imaging.instance import PixelData

MAX_INFLATED_BYTES = 1 << 30
# The limit for the top level with its sequences, and separately for each frame's groups.
MAX_ELEMENTS = 500_000
_MIN_ELEMENT_BYTES, _READS_PER_ELEMENT = 8, 2
# A larger attribute, such as a private block of raw data, is read only on access.
_MAX_READ_BYTES = 1 << 24
_SAMPLE_BYTES, _PREFIX_BYTES = 1 << 15, 1 << 16
_MAX_PADDING_RATIO, _MAX_PADDING_BYTES = 1.1, 1024
_SERIES_UID = 0x0020000E
_UNDEFINED_LENGTH = 0xFFFFFFFF
# For a file that was saved without a meta header.
_SYNTAXES_BY_ENCODING: dict[object, UID] = {
    (True, True): ImplicitVRLittleEndian,
    (False, True): ExplicitVRLittleEndian,
    (False, False): ExplicitVRBigEndian,
}
NATIVE_SYNTAXES = (*_SYNTAXES_BY_ENCODING.values(), DeflatedExplicitVRLittleEndian)
_DECODER_OPTIONS = {
    "rows": "Rows",
    "columns": "Columns",
    "number_of_frames": "NumberOfFrames",
    "samples_per_pixel": "SamplesPerPixel",
    "planar_configuration": "PlanarConfiguration",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
}


def _create_empty_header() -> Header:
    return Header(Dataset())


@dataclass(frozen=True)
class ParsedFile:
    """A file's header, the location of its pixel data, and a description of any damage."""

    header: Header = field(default_factory=_create_empty_header)  # as far as it can be read
    meta: Header = field(default_factory=_create_empty_header)
    pixels: PixelData | None = None
    damage: str | None = None


# Takes the top level and one frame's functional groups. Returns whether to continue reading.
type FrameVisitor = Callable[[Header, Dataset], bool]


class _ElementLimitError(Exception):
    """A header has more than `MAX_ELEMENTS` elements."""


_LIMIT_CAUSES: dict[type, str] = {
    RecursionError: "its sequences are nested too deeply",
    _ElementLimitError: f"its header has more than the limit of {MAX_ELEMENTS:,} elements",
}


class _CountingReader(BufferedReader):
    """Rejects a header whose parsed elements would not fit in memory."""

    read_count = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.read_count += 1
        if self.read_count > _READS_PER_ELEMENT * MAX_ELEMENTS:
            raise _ElementLimitError
        return super().read(size)


def read_header(path: Path, frame_index: int | None = None) -> Header:
    """Return the header of one frame, or of the top level alone without `frame_index`."""
    indices, selected = count(), None

    def select_frame(_: Header, groups: Dataset) -> bool:
        nonlocal selected
        if next(indices) == frame_index:
            selected = groups
        return frame_index is not None and selected is None

    header = inspect_file(path, select_frame).header
    return header if frame_index is None else header.get_frame_header(selected)


def inspect_file(path: Path, visit_frame: FrameVisitor) -> ParsedFile:
    """Parse the file at `path`. Per-frame groups go to `visit_frame` and are not retained."""
    try:
        if not (size := path.stat().st_size):
            return ParsedFile(damage="it is empty")
        with _open_file(path, size) as file:
            return _inspect_open_file(path, file, visit_frame)
    except InputError as error:
        return ParsedFile(damage=str(error))
    except Exception as error:  # pydicom's errors for bad bytes share no base class
        if isinstance(error, FileNotFoundError) and path.is_symlink():
            return ParsedFile(damage="it is a symbolic link whose target is missing")
        if isinstance(error, OSError) and error.strerror:
            return ParsedFile(damage=f"it cannot be opened ({error.strerror})")
        # pydicom replaces an error at the start of a sequence item with its own.
        causes = (_LIMIT_CAUSES.get(type(item)) for item in (error, error.__context__))
        damage = next(filter(None, causes), "its header is truncated or malformed")
        return ParsedFile(*_create_headers(read_identifiers(path)), damage=damage)


def parse_sop_uids(prefix: bytes) -> tuple[str | None, str | None] | None:
    """Return the SOP class and instance UIDs in a file's `prefix`, or None if it is not DICOM."""
    if prefix[128:132] != b"DICM":
        return None
    meta = Dataset()
    with suppress(Exception):  # the file is still stored, and its report names the damage
        stream = BytesIO(prefix[132:])
        meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    header = Header(meta)
    return header.get_text("MediaStorageSOPClassUID"), header.get_text("MediaStorageSOPInstanceUID")


def read_pixel_bytes(path: Path, pixels: PixelData) -> bytes | memoryview:
    """Return the encoded pixel data without parsing the header, which is slower than decoding."""
    with path.open("rb") as file:
        # One frame of a large object loads only its own memory pages.
        if pixels.length > _MAX_READ_BYTES and pixels.syntax in _SYNTAXES_BY_ENCODING.values():
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            return mapped[-pixels.bytes_from_end :][: pixels.length]
        stream: BinaryIO = file
        if pixels.syntax == DeflatedExplicitVRLittleEndian:
            stream = _get_stream(read_partial(file, stop_when=lambda *_: True), file)
        stream.seek(-pixels.bytes_from_end, os.SEEK_END)
        return stream.read(pixels.length)


def _open_file(path: Path, size: int) -> BinaryIO:
    # Counting slows the parser, and a small file cannot reach the limit.
    is_small = size < _MIN_ELEMENT_BYTES * MAX_ELEMENTS
    return path.open("rb") if is_small else _CountingReader(FileIO(path))


def _create_headers(dataset: Dataset) -> tuple[Header, Header]:
    """Return the top level of `dataset`, and its file meta information."""
    return Header(dataset), Header(getattr(dataset, "file_meta", Dataset()))


def _inspect_open_file(path: Path, file: BinaryIO, visit_frame: FrameVisitor) -> ParsedFile:
    last_tag, stream = 0, file

    def is_bulk_data(tag: int, *_: object) -> bool:
        nonlocal last_tag
        last_tag = int(tag)
        return last_tag in BULK_TAGS

    if prefix := parse_prefix(file.read(MAX_HEADER_BYTES)):
        header, meta, last_tag = prefix.top_level.header, prefix.meta.header, prefix.next_tag
        file.seek(prefix.top_level.end_offset)
    else:
        _check_inflated_size(path)
        file.seek(0)
        parsed = read_partial(file, is_bulk_data, defer_size=_MAX_READ_BYTES, force=True)
        (header, meta), stream = _create_headers(parsed), _get_stream(parsed, file)
    encoding = header.elements.encoding
    if last_tag == PER_FRAME_GROUPS:
        if not all(visit_frame(header, groups) for groups in _read_items(stream, encoding)):
            return ParsedFile(header, meta)
        with suppress(EOFError):  # skip to the pixel data
            deque(data_element_generator(stream, *encoding[:2], is_bulk_data, defer_size=0), 0)
    sop_class, syntax = meta.compute_cached(_read_class_and_syntax)
    sop_class = sop_class or header.get_text("SOPClassUID")
    if not meta.elements.by_tag and not sop_class:
        return ParsedFile(damage="it is not a DICOM file")
    if last_tag in PIXEL_TAGS:
        syntax = syntax or _SYNTAXES_BY_ENCODING[encoding[:2]]
        return ParsedFile(header, meta, *_locate_pixels(header, stream, syntax))
    if not header.elements.by_tag or "Image Storage" in UID(sop_class or "").name:
        damage = "it is truncated, or was saved without its pixel data"
        return ParsedFile(header, meta, damage=damage)
    return ParsedFile(header, meta)


def _read_class_and_syntax(meta: Header) -> tuple[str | None, str | None]:
    return meta.get_text("MediaStorageSOPClassUID"), meta.get_text("TransferSyntaxUID")


def _read_items(stream: BinaryIO, encoding: Encoding) -> Iterator[Dataset]:
    """Yield the items of the sequence at the position of `stream`, one at a time."""
    implicit, little, _ = encoding
    length = int.from_bytes(stream.read(8 if implicit else 12)[-4:], "little" if little else "big")
    end = math.inf if length == _UNDEFINED_LENGTH else stream.tell() + length
    while stream.tell() < end:
        if isinstance(stream, _CountingReader):
            stream.read_count = 0
        if (item := read_sequence_item(stream, *encoding)) is None:
            return
        yield item


def _get_stream(dataset: FileDataset, file: BinaryIO) -> BinaryIO:
    """Return the stream that pydicom read `dataset` from: `file`, or its inflated copy."""
    return dataset.buffer or file  # type: ignore[return-value]


def _read_decoder_options(header: Header) -> dict[str, int | str]:
    numbers = {name: header.get_number(keyword) for name, keyword in _DECODER_OPTIONS.items()}
    options: dict[str, int | str] = {k: int(v) for k, v in numbers.items() if v is not None}
    options["number_of_frames"] = options.get("number_of_frames") or 1
    options["photometric_interpretation"] = header.get_text("PhotometricInterpretation") or ""
    return options


def _locate_pixels(header: Header, stream: BinaryIO, syntax: str) -> tuple[PixelData, str | None]:
    """Return the pixel data at the position of `stream`, and a description of any damage."""
    options = header.compute_cached(_read_decoder_options)
    try:
        # With defer_size the value is skipped over, not read.
        element = next(data_element_generator(stream, *header.elements.encoding[:2], defer_size=0))
    except EOFError:
        element = None
    end, size = stream.tell(), stream.seek(0, os.SEEK_END)
    if not isinstance(element, RawDataElement) or end > size:
        unusable = PixelData(syntax=syntax, bytes_from_end=0, length=0, options=options)
        return unusable, "it is truncated inside its pixel data"
    keyword = keyword_for_tag(element.tag)
    start = element.value_tell
    stream.seek(start)
    prefix = stream.read(min(end - start, _PREFIX_BYTES)) if syntax not in NATIVE_SYNTAXES else b""
    pixels = PixelData(
        syntax=syntax,
        bytes_from_end=size - start,
        length=end - start,
        options=options | {"pixel_keyword": keyword, "pixel_vr": element.VR or "OW"},
        sample_checksum=_compute_sample_checksum(stream, start, end - start),
        lossy_evidence=find_lossy_evidence(header, syntax, prefix),
    )
    return pixels, _describe_excess_pixels(pixels)


def _describe_excess_pixels(pixels: PixelData) -> str | None:
    """pydicom would decode the start of the pixel data, and discard the rest as padding."""
    names = ("rows", "columns", "number_of_frames", "samples_per_pixel", "bits_allocated")
    expected = math.prod(int(pixels.options.get(name, 0)) for name in names) // 8
    max_length = max(_MAX_PADDING_RATIO * expected, expected + _MAX_PADDING_BYTES)
    if pixels.syntax not in NATIVE_SYNTAXES or expected <= 0 or pixels.length <= max_length:
        return None
    return (
        f"its pixel data has {pixels.length:,} bytes, but Rows, Columns, NumberOfFrames and "
        f"BitsAllocated describe {expected:,}"
    )


def _compute_sample_checksum(stream: BinaryIO, start: int, length: int) -> int:
    """Return the CRC-32 of the central `_SAMPLE_BYTES` of a value, or 0 if they are all zeros."""
    size = min(length, _SAMPLE_BYTES)
    stream.seek(start + (length - size) // 2)
    sample = stream.read(size)
    return 0 if sample == bytes(size) else zlib.crc32(sample)


def read_identifiers(path: Path) -> Dataset:
    """Return the header up to SeriesInstanceUID, which assigns a damaged file to its series."""
    try:
        with _open_file(path, path.stat().st_size) as file:
            return read_partial(file, stop_when=lambda tag, *_: tag > _SERIES_UID, force=True)
    except Exception:
        return Dataset()


def _check_inflated_size(path: Path) -> None:
    """Raise `InputError` above `MAX_INFLATED_BYTES`: pydicom inflates in memory without a limit."""
    with path.open("rb") as file:
        # The syntax is named in the first few hundred bytes; parsing them twice is slow.
        if DeflatedExplicitVRLittleEndian.encode() not in file.read(1024) or not is_dicom(path):
            return
        meta = read_file_meta_info(path)
        if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
            return
        preamble_and_group_length = 144
        file.seek(preamble_and_group_length + meta.FileMetaInformationGroupLength)
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := file.read(1 << 14):
            size += len(inflater.decompress(chunk))
            if size > MAX_INFLATED_BYTES:
                raise InputError(f"it inflates past the limit of {MAX_INFLATED_BYTES >> 20} MB")
