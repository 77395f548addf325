"""Converts the values of a data set's elements, on demand."""

from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from pydicom import Dataset
from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence as DicomSequence

type Element = RawDataElement | DataElement


class Encoding(NamedTuple):
    """How a data set is encoded. The order is that of pydicom's parameters."""

    is_implicit: bool
    is_little_endian: bool
    character_set: str | list[str]


class Elements:
    """The elements of one data set. Most values are read without building a pydicom `Dataset`."""

    def __init__(self, by_tag: dict[int, Element], encoding: Encoding) -> None:
        # Most look-ups miss, and plain integers compare far faster than pydicom's tags.
        self.by_tag, self.encoding = by_tag, encoding

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Index the elements of `dataset`."""
        is_implicit, is_little_endian = map(bool, dataset.original_encoding)
        encoding = Encoding(is_implicit, is_little_endian, dataset.original_character_set)  # type: ignore[arg-type]
        elements = cls(dict(zip(map(int, dataset.keys()), dataset.values(), strict=True)), encoding)
        elements.dataset = dataset
        return elements

    @cached_property
    def dataset(self) -> Dataset:
        """The elements as a `Dataset`, which converts the values that depend on others."""
        dataset = Dataset({element.tag: element for element in self.by_tag.values()})
        dataset.set_original_encoding(*self.encoding)
        return dataset

    def read_values(self, tag: int) -> list[object]:
        """Return the values of the element `tag`, or [] if it is absent or malformed."""
        if (element := self.by_tag.get(tag)) is None:
            return []
        try:
            if isinstance(element, RawDataElement) and _is_context_free(element):
                return _parse_element(element._replace(value_tell=0))
            return _list_values(self.dataset[tag].value)
        except Exception:  # pydicom parses lazily, and a malformed value can raise anything
            return []


def _is_context_free(raw: RawDataElement) -> bool:
    """Return whether the value is independent of the character set and of private blocks."""
    if (value := raw.value) is None:  # empty, or deferred
        return False
    plain = raw.VR in ("US", "FD") or (value.isascii() and b"\x1b" not in value)
    # Without its VR, a private attribute is parsed by the dictionary of its creator.
    needs_creator = raw.VR in (None, "UN") and raw.tag.is_private and not raw.tag.is_private_creator
    return plain and len(value) <= 128 and not needs_creator


@lru_cache(maxsize=1024)
def _parse_element(raw: RawDataElement) -> list[object]:
    """Cached: frames and series repeat most values."""
    return _list_values(convert_raw_data_element(raw).value)


def _list_values(value: object) -> list[object]:
    if isinstance(value, MultiValue | DicomSequence | list):
        return list(value)
    return [] if value is None or value == "" else [value]
