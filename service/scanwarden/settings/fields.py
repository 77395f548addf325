"""Validated field types for the settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints
from pydicom.datadict import tag_for_keyword


def _check_keyword(keyword: str) -> str:
    if tag_for_keyword(keyword) is None:
        raise ValueError("expected a DICOM keyword, such as SeriesDescription")
    return keyword


def _check_ae_title(title: str) -> str:
    if not (title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title holds only printable ASCII, without a backslash")
    return title


Port = Annotated[int, Field(ge=0, le=65535)]
Seconds = Annotated[float, Field(ge=0, le=7 * 24 * 3600)]
Timeout = Annotated[Seconds, Field(gt=0)]
Name = Annotated[str, Field(pattern=r"^[\w.@-]{1,64}$")]
ExpandedPath = Annotated[Path, AfterValidator(Path.expanduser)]
Keyword = Annotated[str, AfterValidator(_check_keyword)]
AETitle = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=16),
    AfterValidator(_check_ae_title),
]
EquipmentField = Literal["vendor", "model", "serial", "station", "sender"]
