"""Finds the objects and frames of a series that are copies of others.

Assembly decodes no pixels, so it compares checksums of the encoded pixels. Where those cannot
decide, a frame with another's header is presumed to be its copy, and the analysis verifies that.
"""

from collections.abc import Hashable, Mapping, Sequence

from pydicom.uid import ExplicitVRBigEndian

from scanwarden.imaging.files import NATIVE_SYNTAXES
from scanwarden.imaging.instance import Frame, Instance
from scanwarden.imaging.splitting import group_by, group_by_position, is_diffusion_weighted

type VersionKeys = frozenset[Hashable]


def compute_version_keys(instance: Instance) -> VersionKeys:
    """Return keys of which two versions of one image share at least one; none if it is unknown.

    Objects with one SOP Instance UID are different images if they differ in at least two of their
    pixels, their location and their counters.
    """
    if not (instance.pixels and instance.frames and instance.frames[0].counters):
        return frozenset()
    frame, pixels = instance.frames[0], instance.pixels.sample_checksum
    location = frame.position, frame.trigger_time, frame.layout.echo_time, frame.reconstruction
    counters = frame.counters
    return frozenset([(0, location, counters), (1, pixels, counters), (2, pixels, location)])


def is_same_image(first: VersionKeys, second: VersionKeys) -> bool:
    """Return whether two objects with one SOP Instance UID may be versions of one image."""
    return not (first and second and first.isdisjoint(second))


def group_versions(instances: Sequence[Instance]) -> list[list[Instance]]:
    """Group `instances`, given in arrival order, by image. The preferred version is last."""
    groups = []
    for same_uid in group_by(sorted(instances, key=_rank_instance), lambda item: item.uid):
        groups += _split_by_image(same_uid) if len(same_uid) > 1 else [same_uid]
    return groups


def _split_by_image(same_uid: list[Instance]) -> list[list[Instance]]:
    groups: list[list[Instance]] = []
    unidentified: list[list[Instance]] = []
    by_key: dict[Hashable, list[Instance]] = {}
    for instance in same_uid:
        keys = compute_version_keys(instance)
        group = next((by_key[key] for key in keys if key in by_key), [])
        if not group:
            (groups if keys else unidentified).append(group)
        group.append(instance)
        by_key |= dict.fromkeys(keys, group)
    return [*groups, *unidentified] if len(groups) > 1 else [same_uid]


def _rank_instance(instance: Instance) -> tuple[bool, bool]:
    return instance.damage is None, not (instance.pixels and instance.pixels.lossy_evidence)


def group_copies(frames: Sequence[Frame], instances: Mapping[str, Instance]) -> list[list[Frame]]:
    """Group the `frames` of one stack by image. The preferred copy is last in its group.

    `instances` maps each frame's path to its object.
    """
    layout = frames[0].layout
    # These frames can differ in private attributes alone, so a copy needs the same counters too.
    needs_counters = (
        layout.plane is None
        or layout.is_echo_planar
        or layout.is_derived
        or is_diffusion_weighted(frames)
    )

    def get_header_key(frame: Frame) -> Hashable:
        if not needs_counters:
            return frame.repetition, frame.layout.inversion_time
        identity = frame.counters if frame.instance_number else frame.path
        return frame.repetition, frame.position, frame.diffusion, frame.index, identity

    return [
        sorted(group, key=lambda frame: _rank_instance(instances[frame.path]))
        for at_position in group_by_position(frames)
        for same_header in group_by(at_position, get_header_key)
        for group in _group_by_pixels(same_header, instances)
    ]


def _group_by_pixels(frames: list[Frame], instances: Mapping[str, Instance]) -> list[list[Frame]]:
    if len(frames) == 1:
        return [frames]

    def get_pixel_key(frame: Frame) -> Hashable:
        pixels = instances[frame.path].pixels
        checksum = pixels and pixels.sample_checksum
        # Different images may both be blank.
        return _get_encoding_key(instances[frame.path]), frame.index, checksum or frame.counters

    groups = group_by(frames, get_pixel_key)
    encodings = {_get_encoding_key(instances[frame.path]) for frame in frames}
    return [frames] if len(encodings) == len(groups) else groups


def _get_encoding_key(instance: Instance) -> Hashable:
    """Return a key that is equal for objects whose checksums are comparable."""
    pixels = instance.pixels
    if pixels is None or pixels.sample_checksum is None:
        return instance.path
    is_little_endian = pixels.syntax in NATIVE_SYNTAXES and pixels.syntax != ExplicitVRBigEndian
    return is_little_endian or pixels.syntax, len(instance.frames), pixels.lossy_evidence
