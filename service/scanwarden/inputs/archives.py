"""Streams the members of zip and tar archives and of compressed files, in bounded memory."""

import bz2
import gzip
import lzma
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from scanwarden.errors import InputError

MAX_ENTRIES = 200_000
ENTRY_LIMIT_CAUSE = f"it has more than the limit of {MAX_ENTRIES:,} entries"
# What the decompressors and the archive readers raise for bad bytes.
FORMAT_ERRORS = (
    *(OSError, EOFError, ValueError, OverflowError, RuntimeError, struct.error),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError),
)
CHUNK_BYTES = 1 << 20
_MAX_ZIP_INDEX_BYTES, _MAX_TAR_PADDING_BYTES = 1 << 26, 1 << 24
_MAX_TAR_HEADER_BYTES = 1 << 20
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ\x00|\x5d\x00\x00[\x01-\x80]\x00\xff{8}": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}
_ZIP_END, _MAX_ZIP_END_BYTES, _ZIP64_COUNT = b"PK\x05\x06", 1 << 17, 0xFFFF
_ZIP_SIGNATURES = (b"PK\x03\x04", _ZIP_END, b"PK\x07\x08")
_ZIP_INDEX_ENTRY = b"PK\x01\x02"
_ZIP_ENCRYPTED_FLAG = 0x1
_ZIP_METHODS = {
    *(zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED),
    *(zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD),
}
_LINK_CAUSE = "it is a link or device in an archive, and only regular files are extracted"


class ArchiveLimitError(InputError):
    """An archive is past a limit. The message is a lower-case clause."""


class Member(NamedTuple):
    """An entry of an archive. A directory has neither `open_stream` nor `cause`."""

    name: str | None  # None for the content of a compressed file
    size: int  # as declared, or else 0
    open_stream: Callable[[], Any] | None = None  # valid until the next member is read
    cause: str = ""  # why it cannot be extracted


class _MeteredReader:
    """Limits the reads of zipfile and tarfile, which hold an index or a header in memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._bytes_left: int | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def limit_reads(self, byte_count: int) -> Iterator[None]:
        self._bytes_left = byte_count
        try:
            yield
        finally:
            self._bytes_left = None

    def read(self, size: int = -1) -> bytes:
        if self._bytes_left is None:
            return self._stream.read(size)
        data = self._stream.read(min(size, self._bytes_left + 1))
        self._bytes_left -= len(data)
        if data.count(_ZIP_INDEX_ENTRY) > MAX_ENTRIES:
            raise ArchiveLimitError(ENTRY_LIMIT_CAUSE)
        if self._bytes_left < 0:
            raise ArchiveLimitError("the list of its entries is past the size limit")
        return data


class _StrictTarInfo(tarfile.TarInfo):
    """tarfile takes a truncated or invalid header for the end of the archive, without an error."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError from error


def has_archive_signature(prefix: bytes) -> bool:
    """Return whether a file that starts with `prefix` is a zip, a tar or a compressed file."""
    return prefix.startswith(_ZIP_SIGNATURES) or bool(_find_decompressor(prefix)) or _is_tar(prefix)


def read_members(path: Path) -> Iterator[list[Member]]:
    """Yield the members at `path` in batches: all of a zip at once, and a tar's one by one.

    Raises `ArchiveLimitError`, or one of `FORMAT_ERRORS` if the archive is damaged.
    """
    with path.open("rb") as file:
        prefix = file.peek(tarfile.BLOCKSIZE)
        if prefix.startswith(_ZIP_SIGNATURES):
            yield from _read_zip_members(file)
            return
        decompress = None if _is_tar(prefix) else _find_decompressor(prefix)
        with decompress(file) if decompress else file as stream:
            is_tar = _is_tar(stream.read(tarfile.BLOCKSIZE))
            stream.seek(0)
            yield from _read_tar_members(stream) if is_tar else [[Member(None, 0, lambda: stream)]]


def _find_decompressor(prefix: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((f for pattern, f in _DECOMPRESSORS.items() if re.match(pattern, prefix)), None)


def _is_tar(prefix: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(prefix[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def _read_zip_members(file: IO[bytes]) -> Iterator[list[Member]]:
    reader: Any = _MeteredReader(file)
    with reader.limit_reads(_MAX_ZIP_INDEX_BYTES):
        archive = zipfile.ZipFile(reader)
    with archive:
        yield [_build_zip_member(archive, info) for info in archive.infolist()]
    # zipfile drops the entries after a damaged length field, without an error.
    file.seek(max(file.seek(0, os.SEEK_END) - _MAX_ZIP_END_BYTES, 0))
    stated_count = int.from_bytes(file.read().rpartition(_ZIP_END)[2][6:8], "little")
    if stated_count not in (len(archive.infolist()) & _ZIP64_COUNT, _ZIP64_COUNT):
        raise zipfile.BadZipFile(f"the end record states {stated_count} entries")


def _build_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Member:
    if info.filename.endswith(("/", "\\")):
        return Member(info.filename, 0)
    if info.flag_bits & _ZIP_ENCRYPTED_FLAG:
        cause = "it is in an encrypted zip; extract it with its password"
    elif info.compress_type not in _ZIP_METHODS:
        method = zipfile.compressor_names.get(info.compress_type, "an unknown")  # type: ignore[attr-defined]
        cause = f"it is in a zip with {method} compression; extract it with another program"
    elif stat.S_ISLNK(info.external_attr >> 16):
        cause = _LINK_CAUSE
    else:
        return Member(info.filename, info.file_size, partial(archive.open, info))
    return Member(info.filename, 0, cause=cause)


def _read_tar_members(stream: IO[bytes]) -> Iterator[list[Member]]:
    reader: Any = _MeteredReader(stream)
    with reader.limit_reads(_MAX_TAR_HEADER_BYTES):
        archive = tarfile.TarFile(
            fileobj=reader, tarinfo=_StrictTarInfo, encoding="utf-8", errors="replace", stream=True
        )
    while True:
        with reader.limit_reads(_MAX_TAR_HEADER_BYTES):
            if (info := archive.next()) is None:
                break
        if info.isreg():
            yield [Member(info.name, info.size, partial(archive.extractfile, info))]
        else:
            yield [Member(info.name, info.size, cause="" if info.isdir() else _LINK_CAUSE)]
    # Reading to the end verifies the checksum of a compressed stream.
    if stream.read(_MAX_TAR_PADDING_BYTES).strip(b"\x00") or stream.read(1):
        raise tarfile.ReadError("data follows the end-of-archive marker")
