"""Uniform access to the attributes of classic and enhanced DICOM objects."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any, NamedTuple

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.sequence import Sequence as DicomSequence

from scanwarden.imaging.elements import Elements

# The keyword in enhanced objects for each classic keyword that differs.
ENHANCED_NAMES = {
    "AcquisitionDateTime": "FrameAcquisitionDateTime",
    "EchoTime": "EffectiveEchoTime",
    "ImageType": "FrameType",
    "ImagedNucleus": "ResonantNucleus",
    "ImagingFrequency": "TransmitterFrequency",
    "InversionTime": "InversionTimes",
    "SequenceName": "PulseSequenceName",
    "TemporalPositionIdentifier": "TemporalPositionIndex",
    "TriggerTime": "NominalCardiacTriggerDelayTime",
}
# Four times what DICOM allows a UID or an ID. PostgreSQL cannot index much more.
_MAX_TEXT_LENGTH = 256
_SHARED_GROUPS, _PRIVATE_BIT = 0x52009229, 0x10000
# pydicom decodes ISO 2022 IR 58 but leaves its escape sequence in the text.
CHINESE_ESCAPE = "\x1b$)A"


class _Result(NamedTuple):
    """What a function of a header returned, and the normalized tags that it looked up."""

    value: Any
    tags: set[int]


class Header:
    """The attributes of one frame, under their classic keywords.

    Looks in the frame's functional groups, then the shared ones, then at the top level.
    An attribute that is absent, empty or malformed is None or empty.
    """

    def __init__(self, dataset: Dataset | Elements) -> None:
        """Read the top level of `dataset` only. `get_frame_header` adds the functional groups."""
        self.elements = Elements.from_dataset(dataset) if isinstance(dataset, Dataset) else dataset
        self._items = [self.elements]
        self._parent: Header | None = None
        self._groups: Dataset | None = None
        self._private_items: list[Elements] | None = self._items
        self._cache: dict[str, Sequence[object]] = {}
        self._private_cache: dict[tuple[int, str, int], list[object]] = {}
        self._results: dict[object, _Result] = {}
        self._accessed_tags: set[int] = set()
        self._group_tags: set[int] | None = None

    def compute_cached[T](self, function: Callable[[Header], T]) -> T:
        """Return `function(self)`, which must depend on the header alone. Not thread-safe.

        Another frame or file shares the result if it has the same values for what was looked up.
        """
        value: T = self._get_result(function).value
        return value

    def inherit_results(self, previous: Header, changed_tags: Collection[int]) -> None:
        """Reuse the results of `previous`, whose top level differs only in `changed_tags`."""
        if not any(map(_is_private_creator, changed_tags)):
            tags, results = set(map(_normalize_tag, changed_tags)), previous._results
            self._results = {key: x for key, x in results.items() if tags.isdisjoint(x.tags)}

    def _get_result(self, function: Callable[[Header], object]) -> _Result:
        result = self._results.get(function)
        if result is None:
            result = self._parent._get_result(function) if self._parent else None
            if result is None or not result.tags.isdisjoint(self._get_group_tags()):
                outer_tags, self._accessed_tags = self._accessed_tags, set()
                result = _Result(function(self), self._accessed_tags)
                self._accessed_tags = outer_tags
            self._results[function] = result
        self._accessed_tags |= result.tags
        return result

    def _get_group_tags(self) -> set[int]:
        if self._group_tags is None:
            items = (*self._items, *self._get_private_items())
            self._group_tags = {_normalize_tag(tag) for item in items for tag in item.by_tag}
        return self._group_tags

    def get_frame_header(self, groups: Dataset | None) -> Header:
        """Return the header of the frame whose per-frame functional groups are `groups`.

        All frames share the look-ups outside their own groups, so the cost of a frame does not
        depend on the size of the rest of the header.
        """
        return self._shared_header._overlay_groups(groups)

    @cached_property
    def _shared_header(self) -> Header:
        shared = self.elements.read_values(_SHARED_GROUPS)
        return self._overlay_groups(next((x for x in shared if isinstance(x, Dataset)), None))

    def _overlay_groups(self, groups: Dataset | None) -> Header:
        if not groups:
            return self
        header = copy(self)
        header._items, header._parent, header._cache = _list_macros(groups), self, {}
        header._groups, header._private_items, header._private_cache = groups, None, {}
        header._results, header._accessed_tags, header._group_tags = {}, set(), None
        return header

    def get_values(self, keyword: str) -> Sequence[object]:
        """Return the values of the attribute `keyword`."""
        self._accessed_tags.update(_get_tags(keyword))
        if (cached := self._cache.get(keyword)) is None:
            cached = self._cache[keyword] = self._find_values(keyword)
        return cached

    def _find_values(self, keyword: str) -> Sequence[object]:
        for item in self._items:
            for tag in _get_tags(keyword):
                if tag in item.by_tag and (found := item.read_values(tag)):
                    return found
        return self._parent.get_values(keyword) if self._parent else []

    def get_text(self, keyword: str) -> str | None:
        """Return the printable text of `keyword`, with backslashes between its values."""
        text = _join_text(self.get_values(keyword))
        return text and text[:_MAX_TEXT_LENGTH]

    def get_codes(self, keyword: str) -> tuple[str, ...]:
        """Return the values of the code string `keyword`, in upper case."""
        return tuple(str(value).strip().upper() for value in self.get_values(keyword))

    def get_numbers(self, keyword: str) -> tuple[float, ...]:
        """Return the values of `keyword`, or () unless all are finite numbers."""
        return _parse_finite_numbers(self.get_values(keyword))

    def get_number(self, keyword: str) -> float | None:
        """Return the first number in `keyword`."""
        return next(iter(self.get_numbers(keyword)), None)

    def get_positive_number(self, keyword: str) -> float | None:
        """Return the first number in `keyword` if positive. Scanners write 0 for not applicable."""
        number = self.get_number(keyword)
        return number if number is not None and number > 0 else None

    def get_private_number(self, group: int, creator: str, offset: int) -> float | None:
        """Return the first number in a private attribute."""
        return next(iter(self.get_private_numbers(group, creator, offset)), None)

    def get_private_numbers(self, group: int, creator: str, offset: int) -> tuple[float, ...]:
        """Return the values of a private attribute, or () unless all are finite numbers."""
        return _parse_finite_numbers(self.get_private_values(group, creator, offset))

    def get_private_text(self, group: int, creator: str, offset: int) -> str | None:
        """Return the printable text of a private attribute."""
        # A private attribute that has passed through implicit VR may have lost its type.
        values = self.get_private_values(group, creator, offset)
        return _join_text(x.decode("latin-1") if isinstance(x, bytes) else x for x in values)

    def get_private_item(self, group: int, creator: str, offset: int) -> Header:
        """Return the first item of a private sequence, or an empty header."""
        values = self.get_private_values(group, creator, offset)
        return Header(next((x for x in values if isinstance(x, Dataset)), Dataset()))

    def get_bytes(self, tag: int) -> bytes:
        """Return the value of the top-level element `tag`, if it has not been parsed."""
        self._accessed_tags.add(_normalize_tag(tag))
        element = self.elements.dataset.get_item(tag)
        return element.value if element and isinstance(element.value, bytes) else b""

    def get_private_creators(self) -> set[str]:
        """Return the private creator names at the top level."""
        tags = filter(_is_private_creator, self.elements.by_tag)
        return {str(value).strip() for tag in tags for value in self.elements.read_values(tag)}

    def get_private_values(self, group: int, creator: str, offset: int) -> list[object]:
        """Return the values of a private attribute, such as the bytes of a CSA header."""
        self._accessed_tags.add(group << 16 | offset)
        if (key := (group, creator, offset)) not in self._private_cache:
            self._private_cache[key] = self._find_private_values(*key)
        return self._private_cache[key]

    def _get_private_items(self) -> list[Elements]:
        if self._private_items is None:
            self._private_items = _list_private_macros(self._groups or Dataset())
        return self._private_items

    def _find_private_values(self, group: int, creator: str, offset: int) -> list[object]:
        """Look the block up by `creator`, since a PACS may relocate it."""
        for item in self._get_private_items():
            for creator_tag in sorted(_get_creator_tags(group).intersection(item.by_tag)):
                tag = group << 16 | (creator_tag & 0xFF) << 8 | offset
                if tag in item.by_tag and _join_text(item.read_values(creator_tag)) == creator:
                    return item.read_values(tag)
        return self._parent.get_private_values(group, creator, offset) if self._parent else []


def matches_pattern(pattern: str, text: str | None) -> bool:
    """Return whether `text` matches, ignoring case. * and ? are wildcards, [*] and [?] literals."""
    escaped = re.sub(r"\[(?![*?]\])", "[[]", pattern.casefold())
    return fnmatchcase((text or "").casefold(), escaped)


def escape_pattern(text: str) -> str:
    """Return the pattern that matches only `text`. T2* series names often contain a wildcard."""
    return re.sub(r"[*?]", r"[\g<0>]", text)


def matches_all(patterns: Iterable[tuple[str, str]], texts: Mapping[str, str | None]) -> bool:
    """Return whether each (key, pattern) in `patterns` matches `texts[key]`."""
    return all(matches_pattern(pattern, texts[key]) for key, pattern in patterns)


def _normalize_tag(tag: int) -> int:
    """Remove the block number from a private `tag`, leaving its group and offset."""
    return tag & 0xFFFF00FF if tag & _PRIVATE_BIT else tag


def _is_private_creator(tag: int) -> bool:
    return bool(tag & _PRIVATE_BIT) and 0x10 <= tag & 0xFFFF <= 0xFF


def _join_text(values: Iterable[object]) -> str | None:
    text = "\\".join(map(str, values)).replace(CHINESE_ESCAPE, "")
    return (text if text.isprintable() else "".join(filter(str.isprintable, text))).strip() or None


@cache
def _get_tags(keyword: str) -> tuple[int, ...]:
    names = (keyword, ENHANCED_NAMES[keyword]) if keyword in ENHANCED_NAMES else (keyword,)
    tags = tuple(tag for name in names if (tag := tag_for_keyword(name)) is not None)
    if not tags:
        raise ValueError(f"keyword must be a DICOM keyword, got {keyword!r}")
    return tags


@cache
def _get_creator_tags(group: int) -> frozenset[int]:
    return frozenset(range(group << 16 | 0x10, group << 16 | 0x100))


def _parse_finite_numbers(values: Iterable[object]) -> tuple[float, ...]:
    try:
        numbers = tuple(float(value) for value in values)  # type: ignore[arg-type]
    except TypeError, ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def _list_private_macros(groups: Dataset) -> list[Elements]:
    """Return `groups` itself, and the first item of each private sequence in it."""
    own = Elements.from_dataset(groups)
    tags = [tag for tag in own.by_tag if tag & _PRIVATE_BIT and not _is_private_creator(tag)]
    macros = (macro for tag in tags for macro in own.read_values(tag)[:1])
    return [own, *(Elements.from_dataset(item) for item in macros if isinstance(item, Dataset))]


def _list_macros(groups: Dataset) -> list[Elements]:
    # Philips repeats classic attributes in a private macro, where they can be stale.
    macros = (groups[tag].value for tag in groups.keys() if not tag.is_private)  # noqa: SIM118
    return [Elements.from_dataset(x[0]) for x in macros if isinstance(x, DicomSequence) and x]
