"""Groups the instances of one patient's study into series, without their duplicates."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from scanwarden.imaging.duplicates import group_copies, group_versions
from scanwarden.imaging.instance import Frame, Instance
from scanwarden.imaging.splitting import group_by, split_series, split_unlabeled_reconstructions
from scanwarden.imaging.stack import MR_IMAGE_CLASSES

# So many single-image series with one number and description had one Series Instance UID.
MIN_FRAGMENT_COUNT = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class SeriesGroup:
    """The objects of one series, and its frames by plane and contrast."""

    instances: dict[str, Instance]  # the preferred version of each object, by path
    versions: dict[str, list[Instance]]  # the other versions, by the path of the preferred one
    parts: list[list[Frame]]  # without copies
    frame_copies: dict[tuple[str, int], list[Frame]]  # by the original's path and index

    @cached_property
    def order(self) -> tuple[int, str]:
        """The key that sorts the series of a study."""
        first = next(iter(self.instances.values()))
        return first.series_number or 0, first.series_key

    def get_copies(self, frame: Frame) -> list[Frame]:
        """Return the copies of `frame` that have other SOP Instance UIDs."""
        return self.frame_copies.get((frame.path, frame.index), [])

    def list_intact_copies(self, frame: Frame) -> list[tuple[Frame, Instance]]:
        """Return each undamaged copy or version of `frame`, with its object."""
        copies = [(copy, self.instances[copy.path]) for copy in self.get_copies(frame)]
        for version in self.versions[frame.path]:
            copies += [(copy, version) for copy in version.frames[frame.index : frame.index + 1]]
        return [(copy, instance) for copy, instance in copies if not instance.damage]


def group_series(instances: Sequence[Instance]) -> list[SeriesGroup]:
    """Return the series of `instances`, given in arrival order, sorted by series number."""
    return sorted(map(_build_series, _join_fragments(instances)), key=lambda series: series.order)


def find_joined_series(instances: Sequence[Instance]) -> dict[str, set[str]]:
    """Map each series key in `instances` to the keys that form one series with it."""
    joined = ({item[-1].series_key for item in series} for series in _join_fragments(instances))
    return {key: keys for keys in joined for key in keys}


def _join_fragments(instances: Sequence[Instance]) -> Iterator[list[list[Instance]]]:
    """Yield each series as the versions of each of its objects."""
    by_series = group_by(instances, lambda instance: instance.series_key)
    for candidates in group_by(map(group_versions, by_series), _get_fragment_key):
        if _are_fragments([series[0][-1] for series in candidates]):
            yield [series[0] for series in candidates]
        else:
            yield from candidates


def _get_fragment_key(series: list[list[Instance]]) -> Hashable:
    """Return a key that single-image series share if an anonymizer may have split them."""
    instance = series[0][-1]
    if len(series) > 1 or len(instance.frames) != 1 or instance.sop_class not in MR_IMAGE_CLASSES:
        return instance.series_key
    return instance.series_number, instance.description


def _are_fragments(instances: Sequence[Instance]) -> bool:
    if len(instances) < MIN_FRAGMENT_COUNT:
        return False
    frames = [instance.frames[0] for instance in instances]
    # Separate single-image series all have the first instance number.
    numbers = {frame.instance_number for frame in frames}
    positions = {frame.position for frame in frames}
    is_numbered = instances[0].series_number is not None
    return max(len(numbers) * is_numbered, len(positions)) >= MIN_FRAGMENT_COUNT


def _build_series(groups: list[list[Instance]]) -> SeriesGroup:
    versions = {group[-1].path: group[:-1] for group in groups}
    preferred = sorted((group[-1] for group in groups), key=_get_instance_order)
    instances = {instance.path: instance for instance in preferred}
    parts, frame_copies = [], {}
    for part in split_series(frame for instance in preferred for frame in instance.frames):
        originals = set()
        for *copies, original in group_copies(part, instances):
            originals.add(id(original))
            if copies:
                frame_copies[original.path, original.index] = copies
        parts += split_unlabeled_reconstructions([f for f in part if id(f) in originals])
    return SeriesGroup(
        instances=instances, versions=versions, parts=parts, frame_copies=frame_copies
    )


def _get_instance_order(instance: Instance) -> tuple[bool, str, str]:
    return bool(instance.damage), instance.uid, instance.path
