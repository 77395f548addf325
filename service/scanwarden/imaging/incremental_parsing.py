"""Parses only the elements of a header that differ from the previous image of its series.

The images of a series repeat all but a dozen of their hundreds of elements, byte for byte.
"""

import re
import threading
from io import BytesIO
from typing import NamedTuple

from pydicom import uid
from pydicom.charset import convert_encodings, default_encoding
from pydicom.filereader import data_element_generator

from scanwarden.imaging.elements import Element, Elements, Encoding
from scanwarden.imaging.header import Header

PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
PER_FRAME_GROUPS = 0x52009230
BULK_TAGS = (*PIXEL_TAGS, PER_FRAME_GROUPS)
MAX_HEADER_BYTES = 1 << 18
_MAX_CACHED_SERIES, _MAX_ELEMENT_HEADER_BYTES = 16, 12
_EXPLICIT_VR = re.compile(rb"[A-Z]{2}")
_PREAMBLE_BYTES, _META_OFFSET, _META_GROUP = 128, 132, b"\x02\0"
_ENCODED_BULK_TAGS = {
    (tag >> 16).to_bytes(2, "little") + (tag & 0xFFFF).to_bytes(2, "little"): tag
    for tag in BULK_TAGS
}
# Only a cache key: a false match makes parsing slower, and does not change its result.
_SERIES_UID = re.compile(rb"\x20\0\x0e\0....([\d.]*)", re.DOTALL)
# SpecificCharacterSet and PixelRepresentation, on which the values of other elements depend.
_CONTEXT_TAGS = frozenset((0x00080005, 0x00280103))
_SUPPORTED_SYNTAXES = frozenset(uid.AllTransferSyntaxes) - {
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
}


class _Span(NamedTuple):
    """The bytes of consecutive elements, and their tags."""

    encoded: bytes
    tags: list[int]


class _Section(NamedTuple):
    """The file meta information, or the top level of the data set."""

    header: Header
    end_offset: int
    tags: list[int]
    # By their first four bytes: each element, and each run that equaled the previous image's.
    singles: dict[bytes, _Span]
    runs: dict[bytes, _Span]


class ParsedPrefix(NamedTuple):
    """The part of a file before its pixel data or per-frame functional groups."""

    meta: _Section
    top_level: _Section
    next_tag: int


class _Cache(threading.local):
    def __init__(self) -> None:
        self.by_series: dict[bytes, ParsedPrefix] = {}  # the most recently used is last


_cache = _Cache()


def clear_header_cache() -> None:
    """Discard the headers that this thread has parsed."""
    _cache.by_series.clear()


def parse_prefix(data: bytes) -> ParsedPrefix | None:
    """Parse `data`, the start of a file. Return None unless it is a regular little-endian image."""
    key = match[1] if (match := _SERIES_UID.search(data)) else b""
    cached = _cache.by_series
    previous = cached.pop(key, None) or next(reversed(cached.values()), None)
    try:
        prefix = cached[key] = _parse_sections(data, previous)
    except Exception:  # pydicom's reader has workarounds for the irregular files
        return None
    if len(cached) > _MAX_CACHED_SERIES:
        del cached[next(iter(cached))]
    return prefix


def _parse_sections(data: bytes, previous: ParsedPrefix | None) -> ParsedPrefix:
    if not data.startswith(b"DICM" + _META_GROUP, _PREAMBLE_BYTES):
        raise ValueError("data has no file meta information")
    known = previous.meta if previous else _create_empty_section(is_implicit=False)
    meta = _parse_section(data, _META_OFFSET, known)
    syntax = meta.header.compute_cached(_read_syntax)
    if syntax not in _SUPPORTED_SYNTAXES or data.startswith(b"\0\0", meta.end_offset):
        raise ValueError("data has an unsupported transfer syntax, or a command set")
    is_implicit = syntax == uid.ImplicitVRLittleEndian
    if previous and previous.top_level.header.elements.encoding.is_implicit == is_implicit:
        known = previous.top_level
    else:
        known = _create_empty_section(is_implicit)
    top_level = _parse_section(data, meta.end_offset, known)
    next_tag = _ENCODED_BULK_TAGS[data[top_level.end_offset : top_level.end_offset + 4]]
    return ParsedPrefix(meta, top_level, next_tag)


def _read_syntax(meta: Header) -> object:
    (syntax,) = meta.get_values("TransferSyntaxUID")
    return syntax


def _parse_section(data: bytes, start: int, previous: _Section) -> _Section:
    """Parse from `start` to the end of the meta information, or else to the first bulk tag."""
    encoding = previous.header.elements.encoding
    if encoding.is_implicit == bool(_EXPLICIT_VR.match(data, start + 4)):
        raise ValueError("the encoding of data contradicts its transfer syntax")
    stream, offset, is_meta = BytesIO(data), start, start == _META_OFFSET
    parser = data_element_generator(stream, *encoding[:2], encoding=encoding.character_set)
    singles, runs = previous.singles.copy(), {}
    tags: list[int] = []
    changed: dict[int, Element] = {}
    run_offset, run_index = start, 0
    while True:
        key = data[offset : offset + 4]
        span = previous.runs.get(key)
        if not (span and data.startswith(span.encoded, offset)):
            span = previous.singles.get(key)
        if span and data.startswith(span.encoded, offset):
            offset += len(span.encoded)
            tags += span.tags
            continue
        if len(tags) > run_index + 1:
            runs[data[run_offset : run_offset + 4]] = _Span(
                data[run_offset:offset], tags[run_index:]
            )
        if key[:2] != _META_GROUP if is_meta else key in _ENCODED_BULK_TAGS:
            break
        stream.seek(offset)
        element = next(parser)
        changed[tag := int(element.tag)] = element
        tags.append(tag)
        run_offset, run_index = stream.tell(), len(tags)
        singles[key], offset = _Span(data[offset:run_offset], [tag]), run_offset
    if offset + _MAX_ELEMENT_HEADER_BYTES > len(data):
        raise ValueError("data ends before the value that follows the section")
    by_tag, changed_tags = previous.header.elements.by_tag | changed, set(changed)
    if tags != previous.tags:
        removed = by_tag.keys() - tags
        changed_tags |= removed
        by_tag = {tag: by_tag[tag] for tag in tags}
        singles = {key: span for key, span in singles.items() if span.tags[0] not in removed}
        if len(by_tag) < len(tags):
            raise ValueError("data repeats a tag")
    if not changed_tags.isdisjoint(_CONTEXT_TAGS):
        if previous.tags:
            return _parse_section(data, start, _create_empty_section(encoding.is_implicit))
        names = Elements(by_tag, encoding).dataset.get("SpecificCharacterSet")
        encoding = encoding._replace(character_set=convert_encodings(names))
    header = Header(Elements(by_tag, encoding))
    header.inherit_results(previous.header, changed_tags)
    return _Section(header, offset, tags, singles, runs)


def _create_empty_section(is_implicit: bool) -> _Section:
    header = Header(Elements({}, Encoding(is_implicit, True, default_encoding)))
    return _Section(header, 0, [], {}, {})
