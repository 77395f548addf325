"""The record of what one input file turned out to be."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple


class FileKind(Enum):
    """How a file is handled."""

    DICOM = auto()
    VOLUME = auto()
    ARCHIVE = auto()  # or a compressed file
    DICOMDIR = auto()
    HOUSEKEEPING = auto()  # it holds no scan, and is only counted
    UNRECOGNIZED = auto()  # it may hold a scan, in a format that is not read
    UNREADABLE = auto()  # its format is read, but it is damaged, missing or past a limit


class FileEntry(NamedTuple):
    """A file with its kind. `cause` is a lower-case clause that says why it is not read."""

    path: Path
    kind: FileKind
    cause: str = ""
