"""Decides what a file is from its first bytes and its name."""

import re
import stat
from pathlib import Path

from pydicom.uid import MediaStorageDirectoryStorage

from scanwarden.imaging.nifti import is_companion_file, is_nifti
from scanwarden.inputs.archives import has_archive_signature
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.housekeeping import OUTPUT_NAME, is_housekeeping_name, is_packed_document
from scanwarden.inputs.unread_formats import find_unread_format

PREFIX_BYTES = 1 << 14
_DICOM_SUFFIXES = (".dcm", ".ima", ".dicom")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".gz", ".bz2", ".xz", ".zst")
# Groups 0000, 0002 and 0008 in little endian, and 0008 in big endian.
_FIRST_GROUPS = (b"\x00\x00", b"\x02\x00", b"\x08\x00", b"\x00\x08")
_DICOM_UID_ROOT = b"1.2.840.10008."
_BINARY_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_PROGRAM_OR_DOCUMENT = re.compile(
    rb"\x7fELF|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ[\x90P]\x00|%PDF|\x00\x05\x16\x07|\xff\xfe.\x00"
    rb"|SQLite format 3"
)
# Such as IM0001 or MR.1.2.840: exports name images in this way.
_IMAGE_NAME = re.compile(r"[A-Za-z_.-]*\d[\d._-]*")
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")


def classify_file(path: Path, *, is_auxiliary: bool) -> FileEntry:
    """Return the kind of the file at `path`.

    With `is_auxiliary`, as in a viewer's directory, a file of unknown format is housekeeping.
    """
    if OUTPUT_NAME.fullmatch(path.name) or path.name.startswith("._"):
        return FileEntry(path, FileKind.HOUSEKEEPING)
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would block
            cause = "it is a device, pipe or socket"
            return classify_unopened(path, FileKind.UNRECOGNIZED, cause, is_auxiliary=is_auxiliary)
        with path.open("rb", buffering=0) as file:
            prefix = file.read(PREFIX_BYTES)
    except OSError as error:
        cause = _describe_open_error(path, error)
        return classify_unopened(path, FileKind.UNREADABLE, cause, is_auxiliary=is_auxiliary)
    if not prefix:
        kind = FileKind.UNREADABLE if _has_scan_name(path) else FileKind.UNRECOGNIZED
        return classify_unopened(path, kind, "it is empty", is_auxiliary=is_auxiliary)
    entry = _classify_content(path, prefix, is_auxiliary=is_auxiliary or path.name[0] == ".")
    if entry.kind is not FileKind.HOUSEKEEPING and _NOT_UTF8.search(str(path)):
        cause = "its name is not UTF-8, so no report can hold it"
        return FileEntry(path, FileKind.UNREADABLE, cause)
    return entry


def classify_unopened(path: Path, kind: FileKind, cause: str, *, is_auxiliary: bool) -> FileEntry:
    """Return the entry of a file without readable content: housekeeping by name, or else `kind`."""
    is_incidental = (is_auxiliary or path.name[0] == ".") and not _has_scan_name(path)
    if is_incidental or is_housekeeping_name(path.name):
        return FileEntry(path, FileKind.HOUSEKEEPING)
    return FileEntry(path, kind, cause)


def is_dicom_content(prefix: bytes) -> bool:
    """Return whether a file that starts with `prefix` is DICOM, with or without a preamble."""
    return prefix[128:132] == b"DICM" or (
        prefix.startswith(_FIRST_GROUPS) and _DICOM_UID_ROOT in prefix[:1024]
    )


def _classify_content(path: Path, prefix: bytes, *, is_auxiliary: bool) -> FileEntry:
    if is_dicom_content(prefix):
        return FileEntry(path, FileKind.DICOMDIR if is_dicomdir(prefix) else FileKind.DICOM)
    is_text, is_named = not _BINARY_BYTE.search(prefix), is_housekeeping_name(path.name)
    if is_companion_file(path) or is_packed_document(path.name) or (is_named and is_text):
        return FileEntry(path, FileKind.HOUSEKEEPING)
    if is_nifti(path):
        return FileEntry(path, FileKind.VOLUME)
    if has_archive_signature(prefix) and path.suffix != ".npz":
        return FileEntry(path, FileKind.ARCHIVE)
    if unread := find_unread_format(path.name, prefix):
        if unread.is_general_purpose and (is_auxiliary or is_named):
            return FileEntry(path, FileKind.HOUSEKEEPING)
        return FileEntry(path, FileKind.UNRECOGNIZED, unread.cause)
    if path.suffix.lower() in _DICOM_SUFFIXES:
        return FileEntry(path, FileKind.DICOM)  # the DICOM reader names the damage
    if _has_scan_name(path):
        return FileEntry(path, FileKind.UNREADABLE, "its content does not match its name")
    is_note = is_text and not _IMAGE_NAME.fullmatch(path.name)
    if is_auxiliary or is_named or is_note or _PROGRAM_OR_DOCUMENT.match(prefix):
        return FileEntry(path, FileKind.HOUSEKEEPING)
    cause = "it is not DICOM, and neither a volume nor an archive in a known format"
    return FileEntry(path, FileKind.UNRECOGNIZED, cause)


def is_dicomdir(prefix: bytes) -> bool:
    """Return whether `prefix` starts a DICOMDIR, which indexes images and holds none."""
    return MediaStorageDirectoryStorage.encode() in prefix[:256]


def _has_scan_name(path: Path) -> bool:
    name = path.name.lower()
    return is_nifti(path) or name.endswith((*_DICOM_SUFFIXES, *_ARCHIVE_SUFFIXES, "dicomdir"))


def _describe_open_error(path: Path, error: OSError) -> str:
    if not isinstance(error, FileNotFoundError):
        return f"it cannot be opened ({error.strerror})"
    if not path.is_symlink():
        return "there is no such file"
    is_annexed = "annex/objects" in str(path.readlink())
    advice = "; run `git annex get`" if is_annexed else ""
    return f"it is a symbolic link whose target is missing{advice}"
