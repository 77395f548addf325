"""Renders a small preview of a stack."""

from io import BytesIO

from PIL import Image

from scanwarden.imaging.stack import Stack
from scanwarden.outputs.slices import encode_slice

_LONG_SIDE = 160


def encode_thumbnail(stack: Stack) -> bytes:
    """Return the middle slice of `stack` as JPEG. Raises `InputError` if it cannot be decoded."""
    image = Image.open(BytesIO(encode_slice(stack, len(stack.slices) // 2, 0, None)))
    image.thumbnail((_LONG_SIDE, _LONG_SIDE))
    image.convert("L").save(encoded := BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()
