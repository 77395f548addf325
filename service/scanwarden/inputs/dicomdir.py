"""Finds the files that a DICOMDIR refers to."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydicom.filereader import read_partial, read_sequence_item

from scanwarden.errors import InputError

_RECORD_SEQUENCE = 0x00041220
_UNDEFINED_LENGTH = 0xFFFFFFFF
# What ISO 9660 and export programs append to a file ID.
_ADDED_SUFFIX = re.compile(r"(\.dcm)?\.?(;1)?(\.gz)?$")


def find_referenced_files(dicomdir: Path) -> tuple[list[Path], int]:
    """Return the files that `dicomdir` refers to, and the count of missing ones.

    Names on disk may have any letter case. Raises `InputError` if `dicomdir` is damaged.
    """

    @cache
    def index_directory(directory: Path) -> dict[str, Path]:
        paths = []
        with suppress(OSError):
            paths = sorted(directory.iterdir())
        return {_normalize_name(p.name): p for p in paths} | {p.name: p for p in paths}

    def resolve_file_id(file_id: list[str]) -> Path | None:
        path = dicomdir.parent
        for name in file_id:
            index = index_directory(path)
            if (child := index.get(name) or index.get(_normalize_name(name))) is None:
                return None
            path = child
        return path if os.path.lexists(path) and not path.is_dir() else None

    try:
        paths = list(map(resolve_file_id, _read_file_ids(dicomdir)))
    except Exception:  # pydicom's errors for bad bytes share no base class
        raise InputError("it is a truncated or malformed DICOMDIR") from None
    return list(filter(None, paths)), paths.count(None)


def _normalize_name(name: str) -> str:
    return _ADDED_SUFFIX.sub("", name.strip().casefold())


def _read_file_ids(dicomdir: Path) -> Iterator[list[str]]:
    """Read one record at a time: `pydicom.FileSet` holds all, and requires exact file names."""
    with dicomdir.open("rb") as file:
        header = read_partial(file, stop_when=lambda tag, *_: tag == _RECORD_SEQUENCE, force=True)
        implicit, little = map(bool, header.original_encoding)
        element = file.read(8 if implicit else 12)
        length = int.from_bytes(element[-4:], "little" if little else "big")
        end = math.inf if length == _UNDEFINED_LENGTH else file.tell() + length
        if not element or math.inf > end > dicomdir.stat().st_size:
            raise EOFError
        while file.tell() < end:
            if (record := read_sequence_item(file, implicit, little, "ascii")) is None:
                return
            file_id = record.get("ReferencedFileID")
            if file_id and record.get("RecordInUseFlag") != 0:
                yield file_id.split("/") if isinstance(file_id, str) else list(file_id)
