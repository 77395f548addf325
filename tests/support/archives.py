"""Build archives in memory for tests."""

import tarfile
import warnings
import zipfile
from io import BytesIO

from tests.support.dicom import build_axial_series


def encode_series(slice_count=3, **attributes):
    """Return the name and the bytes of each file of a small series."""
    files = []
    for index, dataset in enumerate(build_axial_series(range(slice_count), **attributes)):
        dataset.save_as(buffer := BytesIO(), enforce_file_format=True)
        files.append((f"DICOM/IM{index}", buffer.getvalue()))
    return files


def encode_zip(files, compression=zipfile.ZIP_DEFLATED):
    """Return a zip of `files`, which are pairs of a name or `ZipInfo`, and bytes."""
    with (
        zipfile.ZipFile(buffer := BytesIO(), "w", compression) as archive,
        warnings.catch_warnings(action="ignore"),  # about duplicate names
    ):
        for name, content in files:
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_tar(files, compression=""):
    """Return a tar of `files`, which are pairs of a name or `TarInfo`, and bytes."""
    buffer = BytesIO()
    with tarfile.open(None, f"w:{compression}", buffer, format=tarfile.GNU_FORMAT) as archive:
        for name, content in files:
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, BytesIO(content))
    return buffer.getvalue()


def write_files(directory, files):
    """Write `files`, which are pairs of a relative path and bytes, and return `directory`."""
    for name, content in files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory
