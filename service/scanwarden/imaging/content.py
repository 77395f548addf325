"""Detects whether two files are copies of one image, regardless of encoding and patient."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from pydicom.datadict import dictionary_VR, keyword_dict

from scanwarden.imaging.conversion import decode_frames
from scanwarden.imaging.files import read_header
from scanwarden.imaging.reading import read_instance
from scanwarden.imaging.stack import Image
from scanwarden.imaging.volume import check_voxel_count

# The attributes that an analysis may read. Archives and transcoders may rewrite the others.
_COMPARED_KEYWORDS = (
    *("SOPClassUID", "ImageType", "SeriesDescription", "SeriesNumber", "FrameOfReferenceUID"),
    *("Manufacturer", "ManufacturerModelName", "PhotometricInterpretation"),
    *("PatientAge", "PatientSize", "PatientWeight"),
    *(
        keyword
        for keyword, tag in keyword_dict.items()
        if tag >> 16 == 0x0018 and dictionary_VR(tag) != "SQ" and keyword
    ),
)


class ImageContent(NamedTuple):
    """A digest of an object's decoded pixels and geometry, and its acquisition attributes."""

    pixel_digest: str
    attributes: dict[str, str]

    def matches(self, other: ImageContent) -> bool:
        """Return whether the pixels and the attributes present in both objects are equal."""
        shared = self.attributes.keys() & other.attributes.keys()
        return self.pixel_digest == other.pixel_digest and all(
            self.attributes[keyword] == other.attributes[keyword] for keyword in shared
        )


def read_content(path: Path) -> ImageContent | None:
    """Return the content of the file at `path`, or None if it is damaged or undecodable."""
    instance, pixel_hash = read_instance(str(path)), hashlib.sha256()
    if instance.damage:
        return None
    images = []
    try:
        for frame in instance.frames:
            check_voxel_count((frame.layout.rows, frame.layout.columns))
            pixel_hash.update(repr((frame.position, frame.layout.plane)).encode())
            images.append(Image(**frame.model_dump(include=set(Image.model_fields))))
        for pixels in decode_frames(path, instance.pixels, images) if images else ():
            pixel_hash.update(pixels.astype("<f4").tobytes())
    except Exception:  # each decoder raises its own exception types
        return None
    header = read_header(path, 0)
    texts = {keyword: header.get_text(keyword) for keyword in _COMPARED_KEYWORDS}
    return ImageContent(pixel_hash.hexdigest(), {key: text for key, text in texts.items() if text})
