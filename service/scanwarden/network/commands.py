"""Encodes and decodes C-STORE and C-ECHO commands and the file meta header.

They accompany every image, and pydicom takes longer to handle them than storing the image takes.
"""

import struct
from typing import NamedTuple, Self

from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID

C_STORE, C_ECHO = 0x0001, 0x0030
_RESPONSE, _NO_DATA_SET = 0x8000, 0x0101
_CLASS, _FIELD, _ID, _RESPONSE_ID, _DATA_SET = 0x0002, 0x0100, 0x0110, 0x0120, 0x0800
_STATUS, _COMMENT, _INSTANCE, _MOVE_ORIGINATOR = 0x0900, 0x0902, 0x1000, 0x1030
_ELEMENT, _SHORT = struct.Struct("<HHI"), struct.Struct("<H")
_MAX_UID_BYTES = 256


class Command(NamedTuple):
    """The command set of a C-STORE or C-ECHO request."""

    kind: int
    message_id: bytes
    sop_class: bytes
    sop_instance: bytes
    has_data_set: bool
    is_moved: bool  # a sub-operation of a C-MOVE

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        """Decode a command set. Raises `ValueError` if it is malformed or of another kind."""
        values, offset = {}, 0
        try:
            while offset < len(encoded):
                _, element, length = _ELEMENT.unpack_from(encoded, offset)
                offset += _ELEMENT.size + length
                values[element] = encoded[offset - length : offset]
            (kind,), (data_set,) = (_SHORT.unpack(values[key]) for key in (_FIELD, _DATA_SET))
            uids = [values.get(key, b"") for key in (_CLASS, _INSTANCE)]
            has_data_set, is_moved = data_set != _NO_DATA_SET, _MOVE_ORIGINATOR in values
            command = cls(kind, values[_ID], uids[0], uids[1], has_data_set, is_moved)
        except KeyError, struct.error:
            raise ValueError("a command is malformed") from None
        is_complete = offset == len(encoded) and max(map(len, uids)) <= _MAX_UID_BYTES
        if not is_complete or kind not in (C_STORE, C_ECHO):
            raise ValueError("a command is malformed, or not served")
        return command

    def encode_response(self, status: int, comment: str) -> bytes:
        """Return the command set of the response, with `status` and an error `comment`."""
        values = {
            _CLASS: _pad_to_even(self.sop_class, b"\0"),
            _FIELD: _SHORT.pack(self.kind | _RESPONSE),
            _RESPONSE_ID: self.message_id,
            _DATA_SET: _SHORT.pack(_NO_DATA_SET),
            _STATUS: _SHORT.pack(status),
            _COMMENT: _pad_to_even(comment.encode(), b" "),
            _INSTANCE: _pad_to_even(self.sop_instance, b"\0"),
        }
        body = b"".join(_ELEMENT.pack(0, key, len(x)) + x for key, x in values.items() if x)
        return _ELEMENT.pack(0, 0, 4) + struct.pack("<I", len(body)) + body

    def encode_file_header(self, syntax: str, sender: str) -> bytes:
        """Return the preamble and file meta header that precede the data set in a file."""
        elements = (
            (0x02, b"UI", _pad_to_even(self.sop_class, b"\0")),
            (0x03, b"UI", _pad_to_even(self.sop_instance, b"\0")),
            (0x10, b"UI", _pad_to_even(syntax.encode(), b"\0")),
            (0x12, b"UI", _pad_to_even(PYNETDICOM_IMPLEMENTATION_UID.encode(), b"\0")),
            (0x17, b"AE", _pad_to_even(sender.encode(), b" ")),
        )
        version = struct.pack("<HH2sHI2s", 2, 1, b"OB", 0, 2, b"\0\1")
        meta = version + b"".join(
            struct.pack("<HH2sH", 2, e, vr, len(x)) + x for e, vr, x in elements
        )
        return bytes(128) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(meta)) + meta


def _pad_to_even(value: bytes, padding: bytes) -> bytes:
    return value + padding * (len(value) % 2)
