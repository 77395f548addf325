"""Names and opens the volume files that nibabel reads, and explains why one cannot be read."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
from nibabel.parrec import PARRECError
from nibabel.spatialimages import SpatialImage
from nibabel.tripwire import TripWireError

from scanwarden.errors import InputError

# By the extension of a header: the extension of the file with its voxels.
DATA_EXTENSIONS = {".hdr": ".img", ".par": ".rec", ".head": ".brik"}
VOLUME_EXTENSIONS = (".nii", ".mgh", ".mgz", ".mnc", *DATA_EXTENSIONS)
_COMPRESSIONS = ("", ".gz", ".bz2", ".zst")
_NAME = re.compile(r"(.*?)(\.[a-z]+)?(?:\.(?:gz|bz2|zst))?", re.IGNORECASE | re.DOTALL)
_GZIP_MAGIC = b"\x1f\x8b"
_CAUSES_BY_PREFIX = {
    b"version https://git-lfs": "it is a Git LFS pointer without its content; run `git lfs pull`",
    b"/annex/objects/": "it is a git-annex pointer without its content; run `git annex get`",
}
_TRUNCATED = "it is truncated: its data end before the size that its header states"


def split_name(path: Path) -> tuple[str, str]:
    """Return the stem of `path` and its lower-case extension, without any compression suffix."""
    match = _NAME.fullmatch(path.name)
    assert match
    return match[1], (match[2] or "").lower()


def find_sibling(path: Path, extension: str) -> Path | None:
    """Return the file with the stem of `path` and `extension`, which may be compressed."""
    stem = split_name(path)[0]
    siblings = (
        path.with_name(stem + spelling + compression)
        for compression in _COMPRESSIONS
        for spelling in (extension, extension.upper())
    )
    return next(filter(os.path.lexists, siblings), None)


@contextmanager
def open_image(path: Path) -> Iterator[Any]:
    """Yield the nibabel image at `path`. Any failure, also in the block, raises `InputError`."""
    try:
        _check_file(path)
        extension = split_name(path)[1]
        if data_extension := DATA_EXTENSIONS.get(extension):
            _check_data_file(path, data_extension)
        options = {"strict_sort": True} if extension == ".par" else {}
        if not isinstance(image := nibabel.load(path, **options), SpatialImage):
            raise InputError("it holds surface data (CIFTI), not a volume")
        yield image
    except InputError:
        raise
    except Exception as error:  # gzip, zlib and nibabel each raise their own types
        raise InputError(_describe_error(error)) from error


def _check_data_file(header_path: Path, extension: str) -> None:
    if (path := find_sibling(header_path, extension)) is None:
        raise InputError(f"the {extension} file with its voxels is missing")
    try:
        _check_file(path)
    except InputError as error:
        raise InputError(f"the {extension} file with its voxels is unusable: {error}") from None


def _check_file(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        advice = "; run `git annex get`" if "annex" in path.readlink().parts else ""
        raise InputError(f"it is a symbolic link whose target is missing{advice}")
    if path.exists() and not path.is_file():
        raise InputError("it is not a regular file")
    with path.open("rb") as file:
        prefix = file.read(32)
    if not prefix:
        raise InputError("it is empty (0 bytes)")
    for pointer_prefix, cause in _CAUSES_BY_PREFIX.items():
        if prefix.startswith(pointer_prefix):
            raise InputError(cause)
    suffix, is_gzip = path.suffix.lower(), prefix.startswith(_GZIP_MAGIC)
    if suffix in (".gz", ".mgz") and not is_gzip:
        raise InputError(f"its name ends in {suffix}, but it is not gzip-compressed")
    if suffix == ".nii" and is_gzip:
        raise InputError("it is gzip-compressed, but its name does not end in .gz")


def _describe_error(error: Exception) -> str:
    """Omit nibabel's own messages, which contain the path."""
    match error:
        case ImportError() | TripWireError():
            package = getattr(error, "name", None) or str(error)
            return f"its format needs a Python package that is not installed ({package})"
        case EOFError():
            return _TRUNCATED
        case zlib.error() | gzip.BadGzipFile():
            return "its compressed data are corrupt"
        case OSError(strerror=str(cause)):
            return f"it cannot be opened ({cause})"
        case OSError() if str(error).startswith("Expected"):
            return _TRUNCATED
        case PARRECError():
            return "its .PAR header is truncated or inconsistent"
    return f"its header is truncated, or not of the format in its name ({type(error).__name__})"
