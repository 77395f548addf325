"""A stack: the frames that are analyzed together and get one report."""

from pathlib import Path

import numpy as np
from pydicom import uid

from scanwarden.imaging.instance import (
    DiffusionEncoding,
    Equipment,
    Layout,
    PixelData,
    Plane,
    Vector,
)
from scanwarden.schemas.records import Record, compute_digest, create_added_field
from scanwarden.schemas.trial_labels import NO_LABELS, TrialLabels
from scanwarden.utils.arrays import Floats

MR_IMAGE_CLASSES = (
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
)


class Member(Record):
    """A DICOM object that contributes frames to a stack."""

    path: str
    uid: str
    sop_class: str | None
    series_uid: str | None
    pixels: PixelData | None


class Image(Record):
    """The file, frame index, rescaling and trigger time of one frame."""

    path: str
    index: int
    slope: float
    intercept: float
    trigger_time: float | None = None
    diffusion: DiffusionEncoding | None = create_added_field()
    setup_key: str | None = create_added_field()
    has_rescale: bool = create_added_field(False)


class PresumedCopy(Record):
    """An excluded image. Only decoding can confirm that it equals `original`."""

    image: Image
    pixels: PixelData | None
    original: Image


class Slice(Record):
    """The images at one position, in time order."""

    position: Vector | None
    images: tuple[Image, ...]
    stated_phases: float | None = None


class UnreadableFile(Record):
    """A file that cannot be parsed or decoded, with the reason."""

    path: str
    cause: str


class Stack(Record):
    """The images of one plane and contrast, and the files that were excluded from them."""

    # Unique among the stacks of a series, and rarely changes as more images arrive.
    key: str
    root: Path = Path()  # the base directory of all paths
    study_uid: str | None
    study_key: str
    series_keys: tuple[str, ...]
    series_number: int | None
    description: str | None
    equipment: Equipment
    members: tuple[Member, ...]
    layout: Layout | None  # None for objects without pixels
    slices: tuple[Slice, ...]  # ordered along the normal
    is_cine: bool
    awaits_study: bool  # more slices may arrive as separate series
    planes_in_series: int
    damaged: tuple[UnreadableFile, ...]
    duplicates: tuple[str, ...]
    non_images: tuple[str, ...]
    presumed_copies: tuple[PresumedCopy, ...] = create_added_field(())
    labels: TrialLabels = create_added_field(NO_LABELS)

    @property
    def images(self) -> list[Image]:
        """The images of all slices."""
        return [image for item in self.slices for image in item.images]

    @property
    def fingerprint(self) -> str:
        """A digest of the fields that identify the report. `labels` are not among them."""
        return compute_digest(self.model_dump_json(exclude={"root", "labels"}))

    @property
    def plane(self) -> Plane | None:
        """The plane of `layout`, if there is one."""
        return self.layout.plane if self.layout else None

    @property
    def paths(self) -> tuple[str, ...]:
        """The distinct paths of all files, including damaged, duplicate and non-image ones."""
        used = (item.path for items in (self.members, self.damaged) for item in items)
        return tuple(dict.fromkeys([*used, *self.duplicates, *self.non_images]))

    @property
    def series_uids(self) -> tuple[str, ...]:
        """The distinct Series Instance UIDs of `members`."""
        return tuple(dict.fromkeys(m.series_uid for m in self.members if m.series_uid))


def compute_normal(plane: Plane) -> Floats:
    """Return the unit normal (3,) of `plane`, in DICOM patient coordinates."""
    return np.cross(plane.along_row, plane.along_column)


def is_mr_image(stack: Stack) -> bool:
    """Return whether `stack` has one of the MR image SOP classes."""
    return stack.members[0].sop_class in MR_IMAGE_CLASSES
