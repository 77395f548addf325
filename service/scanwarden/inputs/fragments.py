"""Joins single-image studies, where an anonymizer has split one series."""

from scanwarden.imaging.instance import Instance
from scanwarden.imaging.series_groups import MIN_FRAGMENT_COUNT
from scanwarden.imaging.stack import MR_IMAGE_CLASSES
from scanwarden.schemas.records import compute_digest


def compute_fragment_key(instance: Instance) -> str | None:
    """Return a key that the single-image studies of one split series share."""
    if len(instance.frames) != 1 or instance.sop_class not in MR_IMAGE_CLASSES:
        return None
    layout = instance.frames[0].layout
    series = instance.series_number, instance.description, layout.plane, layout.echo_time
    return compute_digest(instance.patient.key, instance.study_date, *series)


def join_fragments(instances: list[Instance]) -> list[list[Instance]]:
    """Return `instances` as one study, or as one study each.

    Separate single-image studies, such as those of a phantom, repeat a number or a position.
    """
    numbers = {instance.frames[0].instance_number for instance in instances}
    positions = {instance.frames[0].position for instance in instances}
    if not MIN_FRAGMENT_COUNT <= len(instances) == len(numbers) == len(positions):
        return [[instance] for instance in instances]
    study_key = min(instance.study_key for instance in instances)
    updates = ({"assigned_keys": (study_key, instance.series_key)} for instance in instances)
    return [[item.model_copy(update=keys) for item, keys in zip(instances, updates, strict=True)]]
