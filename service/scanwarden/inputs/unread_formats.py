"""Names the formats that may hold a scan and are not read."""

import re
from typing import NamedTuple

_REPACK = "; extract it, or pack it as zip or tar"
_CONVERT = "; convert it to DICOM or NIfTI"
_RECONSTRUCT = "; send the reconstructed images"


class UnreadFormat(NamedTuple):
    """A format, with patterns for the start of its files and for their lower-case names."""

    cause: str
    signature: bytes | None
    name: str | None
    # Programs and documents use it too, so it is housekeeping in an auxiliary directory.
    is_general_purpose: bool = False


_FORMATS = (
    UnreadFormat(f"it is a 7z archive{_REPACK}", rb"7z\xbc\xaf\x27\x1c", r".*\.7z(\.\d+)?"),
    UnreadFormat(f"it is a RAR archive{_REPACK}", rb"Rar!\x1a\x07", r".*\.rar"),
    UnreadFormat(f"it is a part of a split archive{_REPACK}", None, r".*\.(z\d\d|zip\.\d+)"),
    UnreadFormat(f"it has LZ4 or LZW compression{_REPACK}", rb"\x04\x22\x4d\x18|\x1f\x9d", None),
    UnreadFormat("it is a disk image; mount it", None, r".*\.(iso|dmg)"),
    UnreadFormat("it is encrypted; decrypt it", rb"Salted__|-----BEGIN PGP M", r".*\.(gpg|pgp)"),
    UnreadFormat(
        "it is a placeholder of Git LFS or git-annex; fetch its content",
        rb"version https://git-lfs|/annex/objects/",
        None,
    ),
    UnreadFormat(
        "it is a NIfTI volume; give it to `scanwarden screen`, named .nii or .nii.gz",
        rb".{344}n\+1\x00|.{4}n\+2\x00",
        None,
    ),
    UnreadFormat(
        f"it is raw k-space or spectroscopy data{_RECONSTRUCT}",
        rb".{3}\x00.{0,12000}<XProtocol>",
        r"meas_.*\.dat|p\d{5}\.7|scanarchive.*\.h5|fid|ser|rawdata\.job\d+"
        r"|.*\.(mrd|ismrmrd|cfl|twix|rda|sdat|cpx)",
    ),
    UnreadFormat(f"it is a Bruker or Varian image{_CONVERT}", None, r"2dseq|.*\.fdf"),
    UnreadFormat(f"it is an NRRD volume{_CONVERT}", rb"NRRD000", r".*\.(nrrd|nhdr)"),
    UnreadFormat(f"it is a MetaImage volume{_CONVERT}", rb"ObjectType *= *Image", r".*\.mh[ad]"),
    UnreadFormat(f"it is an MRtrix volume{_CONVERT}", rb"mrtrix image", r".*\.mi[fh]"),
    UnreadFormat(f"it is a GE Signa image{_CONVERT}", rb"IMGF", None),
    UnreadFormat(
        "it is the voxel file of a volume whose header file is missing", None, r".*\.(img|rec|brik)"
    ),
    UnreadFormat("it is raw data without a header", None, r".*\.z?raw"),
    UnreadFormat(f"it is a MATLAB file{_CONVERT}", rb"MATLAB \d", None, True),
    UnreadFormat(f"it is an HDF5 file, such as k-space{_CONVERT}", rb"\x89HDF", r".*\.h5", True),
    UnreadFormat(f"it is a NumPy array{_CONVERT}", rb"\x93NUMPY", r".*\.np[yz]", True),
    UnreadFormat(
        "it is a picture or video, without a scan's geometry; export the scan as DICOM",
        rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\x00|MM\x00\*",
        r".*\.(png|jpe?g|jp2|gif|bmp|tiff?|webp|avi|mp4|mov)",
        True,
    ),
)


def find_unread_format(name: str, prefix: bytes) -> UnreadFormat | None:
    """Return the format that the file's first bytes `prefix` show, or else its `name`."""
    by_content = (f for f in _FORMATS if f.signature and re.match(f.signature, prefix, re.DOTALL))
    by_name = (f for f in _FORMATS if f.name and re.fullmatch(f.name, name.lower()))
    return next(by_content, None) or next(by_name, None)
