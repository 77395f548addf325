"""The stages of a brain before measurement: aligned, then masked and bias-corrected."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analysis.reference_samples import ReferenceSample
from scanwarden.analyzers.brain.alignment import Alignment
from scanwarden.analyzers.brain.stripping import predict_brain_mask
from scanwarden.analyzers.brain.tissues import Tissues, segment_tissues
from scanwarden.imaging.interpolation import interpolate_volume
from scanwarden.imaging.volume import Volume
from scanwarden.ml.store import StoredModel
from scanwarden.schemas.records import Record
from scanwarden.utils.arrays import Floats

# Voxels deeper than this are kept even if the mask excludes them: they are holes in the brain.
_SURFACE_MM = 8
# Aligned heads score about 0.5 to 0.8; an 8 mm misalignment halves the score.
_MIN_OUTLINE_SCORE = 0.3
_MIN_DICE = 0.88
_MAX_UNCERTAIN = 0.17


class Traits(Record):
    """The header attributes that change a brain's appearance."""

    post_contrast: bool
    child: bool


@dataclass(frozen=True, kw_only=True)
class FoundBrain:
    """A scan with a complete, aligned brain."""

    volume: Volume
    alignment: Alignment
    traits: Traits


@dataclass(frozen=True, kw_only=True)
class Head:
    """The data that a reference needs from one scan."""

    # At the template's brain voxels, with a median of 1, (n_voxels,); NaN outside scan or brain.
    voxels: Floats
    coarsest_voxel_mm: float
    brain_ml: float
    traits: Traits

    def to_sample(self, network_digest: str) -> ReferenceSample:
        """Return the head in its stored form."""
        fields: dict[str, Any] = vars(self) | {"traits": self.traits.model_dump()}
        arrays = {"voxels": fields.pop("voxels")}
        return ReferenceSample(network_digest=network_digest, fields=fields, arrays=arrays)

    @classmethod
    def from_sample(cls, sample: ReferenceSample) -> Self:
        """Return the head that `sample` stores."""
        fields = dict(sample.fields)
        traits = Traits.model_validate(fields.pop("traits"))
        return cls(**fields, traits=traits, voxels=sample.arrays["voxels"])


@dataclass(frozen=True, kw_only=True)
class StrippedBrain:
    """An aligned brain with its mask and tissue segmentation."""

    found: FoundBrain
    mask: Volume  # the brain probability on the template's grid; NaN outside the scan
    tissues: Tissues
    head: Head


def strip_brain(found: FoundBrain, weights: StoredModel) -> StrippedBrain | None:
    """Mask and bias-correct `found`. Return None if the mask or the alignment is unreliable."""
    template, alignment = load_mni_template(), found.alignment
    mask = predict_brain_mask(alignment, weights)
    dice, uncertain = _evaluate_mask(mask)
    # A bright rim lowers the outline score: wide fluid spaces in a T2, or enhancing dura.
    is_aligned = alignment.outline_score >= _MIN_OUTLINE_SCORE or alignment.is_certain
    if not is_aligned or dice < _MIN_DICE or uncertain > _MAX_UNCERTAIN:
        return None
    voxels = interpolate_volume(alignment.coarse, alignment.pose, template.points)
    is_brain = mask.voxels[template.mask] > 0.5
    tissues = segment_tissues(np.where(is_brain, voxels, np.nan))
    is_included = is_brain | (template.depth[template.mask] > _SURFACE_MM)
    corrected = np.clip(voxels / tissues.shading, 0, 100)
    head = Head(
        voxels=np.where(is_included, corrected, np.nan).astype(np.float16),
        coarsest_voxel_mm=float(found.volume.spacing.max()),
        brain_ml=float(np.nansum(mask.voxels) * abs(np.linalg.det(mask.affine)) / 1000),
        traits=found.traits,
    )
    return StrippedBrain(found=found, mask=mask, tissues=tissues, head=head)


def _evaluate_mask(mask: Volume) -> tuple[float, float]:
    """Return the Dice score of `mask` against the template, and its uncertain voxel fraction."""
    actual, expected = mask.voxels > 0.5, load_mni_template().mask & np.isfinite(mask.voxels)
    size_sum = max(int(actual.sum() + expected.sum()), 1)
    uncertain = np.abs(mask.voxels - 0.5) < 0.3
    return float(2 * (actual & expected).sum() / size_sum), float(2 * uncertain.sum() / size_sum)
