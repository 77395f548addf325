"""Synthetic inputs at the stated limits."""

import struct

import numpy as np
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset

from tests.support.dicom import (
    build_axial_series,
    build_enhanced_object,
    insert_private_bytes,
    save_datasets,
)

_UNDEFINED_LENGTH = 2**32 - 1


def save_enhanced_object(directory, frame_count, private_count=0, **attributes):
    """Save frames of one pixel at 40 positions, each with functional groups of its own."""
    dataset = build_enhanced_object(
        build_axial_series(range(40), SliceThickness=1, ScanningSequence="EP", **attributes)
    )
    items = []
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        encoded = DicomBytesIO()
        encoded.is_little_endian, encoded.is_implicit_VR = True, False
        write_dataset(encoded, groups)
        items.append(struct.pack("<HHI", 0xFFFE, 0xE000, encoded.tell()) + encoded.getvalue())
    del dataset.PerFrameFunctionalGroupsSequence
    dataset.set_pixel_data(np.ones((frame_count, 1, 1), np.uint16), "MONOCHROME2", 16)
    (path,) = save_datasets([dataset], directory)
    sequence = struct.pack("<HH2sHI", 0x5200, 0x9230, b"SQ", 0, _UNDEFINED_LENGTH)
    sequence += b"".join(items[index % len(items)] for index in range(frame_count))
    insert_private_bytes(path, sequence + struct.pack("<HHI", 0xFFFE, 0xE0DD, 0))
    prefix, tag, suffix = path.read_bytes().partition(struct.pack("<HH", 0x5200, 0x9229))
    path.write_bytes(prefix + encode_private_elements(private_count) + tag + suffix)
    return path


def encode_private_elements(count):
    """Return `count` elements of two bytes, in the private groups from 0041."""
    tags = ((0x41 + 2 * (index // 0xE000), 0x1000 + index % 0xE000) for index in range(count))
    return b"".join(struct.pack("<HH2sH2s", *tag, b"SH", 2, b"ab") for tag in tags)
