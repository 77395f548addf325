"""Opens text files as Windows programs and spreadsheets save them."""

import codecs
import json
from pathlib import Path
from typing import TextIO

_WINDOWS_1252_HANDLER = "scanwarden.windows-1252"


def open_text(path: Path) -> TextIO:
    """Open UTF-8 or UTF-16, with or without a BOM. Bytes that are invalid in UTF-8 are cp1252."""
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.open(encoding=encoding, errors=_WINDOWS_1252_HANDLER)


def _decode_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not (isinstance(error, UnicodeDecodeError) and error.encoding == "utf-8"):
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error(_WINDOWS_1252_HANDLER, _decode_windows_1252)
