"""Assembles instances into stacks. Input order affects only the choice between duplicates."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain

from scanwarden.imaging.cines import is_cine, join_cines
from scanwarden.imaging.instance import Frame, Instance, Layout
from scanwarden.imaging.series_groups import SeriesGroup, group_series
from scanwarden.imaging.splitting import (
    get_layout_key,
    group_by,
    group_by_position,
    is_diffusion_weighted,
    is_same_plane,
)
from scanwarden.imaging.stack import Image, Member, PresumedCopy, Slice, Stack, UnreadableFile
from scanwarden.schemas.records import Record, compute_digest
from scanwarden.schemas.trial_labels import TrialLabels

# A cine series with fewer slices is probably one breath-hold of several.
_MIN_SLICES_OF_WHOLE_CINE = 4


def assemble_stacks(instances: Iterable[Instance]) -> list[Stack]:
    """Return the stacks of `instances`, in arrival order: the last intact duplicate is used."""
    inputs = (instance for instance in instances if not instance.is_our_output)
    return [
        stack
        for study in group_by(inputs, lambda instance: instance.study_key)
        for patient_instances in _split_by_patient(study)
        for stack in _assemble_study(patient_instances)
    ]


def _split_by_patient(study: list[Instance]) -> Iterator[list[Instance]]:
    """Group by patient. Every patient after the first gets separate study and series keys."""
    first, *others = group_by(study, lambda instance: instance.patient.key)
    yield first
    for instances in others:
        study_key = compute_digest(instances[0].study_key, instances[0].patient.key)
        keys = {item.series_key: compute_digest(item.series_key, study_key) for item in instances}
        yield [
            item.model_copy(update={"assigned_keys": (study_key, keys[item.series_key])})
            for item in instances
        ]


def _assemble_study(instances: Sequence[Instance]) -> list[Stack]:
    all_series = group_series(instances)
    stacks, cines = [], []
    for series in all_series:
        for part in series.parts or [[]]:
            if part and is_cine(part):
                cines.append(part)
            else:
                slices = group_by_position(part) if part else []
                stacks.append(_build_stack(part, slices, [series], cine=False))
    ranks = {path: rank for rank, series in enumerate(all_series) for path in series.instances}
    order = {id(frame): index for index, frame in enumerate(chain.from_iterable(cines))}
    for cine in join_cines(cines, ranks):
        frames = sorted(chain(*cine.slices, cine.replaced), key=lambda frame: order[id(frame)])
        sources = [all_series[rank] for rank in sorted({ranks[frame.path] for frame in frames})]
        stacks.append(_build_stack(frames, cine.slices, sources, cine=True))
    return list(_make_keys_unique(stacks))


def _make_keys_unique(stacks: Iterable[Stack]) -> Iterator[Stack]:
    """Reconstructions, and repeated cines, of one series have the same layout."""
    counts: Counter[str] = Counter()
    for stack in stacks:
        count = counts[stack.key]
        counts[stack.key] += 1
        yield stack.model_copy(update={"key": compute_digest(stack.key, count)}) if count else stack


def _build_stack(
    frames: Sequence[Frame],
    slices: Sequence[Sequence[Frame]],
    sources: Sequence[SeriesGroup],
    *,
    cine: bool,
) -> Stack:
    """`frames` are those of `slices`, and those that a repeated acquisition replaced."""
    instances = {path: item for series in sources for path, item in series.instances.items()}
    series_by_path = {path: series for series in sources for path in series.instances}
    used = dict.fromkeys(frame.path for at_position in slices for frame in at_position)
    members = [instances[path] for path in used or instances]
    copies = (copy for frame in frames for copy in series_by_path[frame.path].get_copies(frame))
    paths = {frame.path for frame in chain(frames, copies)} or instances.keys()
    versions = {item.path for path in paths for item in series_by_path[path].versions[path]}
    frameless = [instance for instance in instances.values() if not instance.frames]
    first = min(members, key=lambda instance: series_by_path[instance.path].order)
    return Stack(
        key=_compute_stack_key(first, frames),
        study_uid=first.study_uid,
        study_key=first.study_key,
        series_keys=tuple(dict.fromkeys(item.series_key for item in instances.values())),
        series_number=first.series_number,
        description=first.description,
        equipment=first.equipment,
        labels=reduce(TrialLabels.fill_missing, dict.fromkeys(item.labels for item in members)),
        members=tuple(_copy_fields(Member, member) for member in members),
        layout=_get_layout(frames) if frames else None,
        slices=tuple(map(_build_slice, slices)),
        is_cine=cine,
        awaits_study=cine and any(_is_one_breath_hold(series) for series in sources),
        planes_in_series=_count_planes(sources[0].parts),
        # An object with a truncated header could belong to any stack of its series.
        damaged=tuple(
            UnreadableFile(path=item.path, cause=item.damage)
            for item in (*(member for member in members if member.frames), *frameless)
            if item.damage
        ),
        duplicates=tuple(sorted((paths - {member.path for member in members}) | versions)),
        non_images=tuple(item.path for item in frameless if frames and not item.damage),
        presumed_copies=tuple(
            PresumedCopy(
                image=_copy_fields(Image, copy),
                pixels=source.pixels,
                original=_copy_fields(Image, frame),
            )
            for frame in chain.from_iterable(slices)
            for copy, source in series_by_path[frame.path].list_intact_copies(frame)
        ),
    )


def _get_layout(frames: Sequence[Frame]) -> Layout:
    # Without private attributes, only the b-values identify a Philips diffusion series.
    if is_diffusion_weighted(frames):
        return frames[0].layout.model_copy(update={"is_echo_planar": True})
    return frames[0].layout


def _compute_stack_key(first: Instance, frames: Sequence[Frame]) -> str:
    if not frames:
        return compute_digest(first.series_key)
    layout = frames[0].layout
    return compute_digest(first.series_key, get_layout_key(layout), layout.echo_time, layout.plane)


def _copy_fields[T: Record](record_type: type[T], source: Record) -> T:
    return record_type(**{name: getattr(source, name) for name in record_type.model_fields})


def _build_slice(frames: Sequence[Frame]) -> Slice:
    images = tuple(_copy_fields(Image, frame) for frame in frames)
    return Slice(position=frames[0].position, images=images, stated_phases=frames[0].stated_phases)


def _is_one_breath_hold(series: SeriesGroup) -> bool:
    return max(len(group_by_position(part)) for part in series.parts) < _MIN_SLICES_OF_WHOLE_CINE


def _count_planes(parts: Sequence[Sequence[Frame]]) -> int:
    """Count distinct planes up to three, which is enough to identify a localizer."""
    planes = [part[0].layout.plane for part in parts if part[0].layout.plane]
    count = 0
    while planes and count < 3:
        planes = [plane for plane in planes if not is_same_plane(plane, planes[0])]
        count += 1
    return count
