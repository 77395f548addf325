"""The loss functions of the cardiac networks."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss

from scanwarden.analyzers.cardiac.training.examples import MAX_LEVEL_MM
from scanwarden.analyzers.cardiac.unets import (
    SegmentationPair,
    compute_jacobian_determinant,
    standardize_images,
    warp_to_end_diastole,
)
from scanwarden.schemas.cardiac_labels import MYOCARDIUM

# Well above 0, so that the flow of an unseen heart does not fold either.
_MIN_JACOBIAN = 0.25
_TEMPERATURE = 2


def compute_locator_loss(network: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    """Return the cross-entropy plus Dice loss of `network(images)` against `labels`."""
    return _compute_label_loss(network(images), labels)


def compute_segmentation_loss(
    network: SegmentationPair, images: Tensor, labels: Tensor, true_levels: Tensor
) -> Tensor:
    """Return the sum of the label loss, a smooth L1 loss on the levels, and the draft's loss."""
    logits, levels = network(images)
    errors = levels - true_levels.clamp(max=MAX_LEVEL_MM)
    # Beyond MAX_LEVEL_MM, penalize only predictions below that limit.
    errors = errors.where(true_levels < MAX_LEVEL_MM, errors.clamp(max=0))
    level_loss = smooth_l1_loss(errors, 0 * errors, beta=4)
    draft_loss = _compute_draft_loss(network.draft(images), logits.detach(), labels)
    return _compute_label_loss(logits, labels) + 0.012 * level_loss + draft_loss


def compute_flow_loss(
    network: nn.Module, pairs: Tensor, ed_labels: Tensor, other_labels: Tensor
) -> Tensor:
    """Return the sum of intensity, Dice, folding and smoothness losses for `pairs`."""
    flow = network(pairs)
    ed, other = standardize_images(pairs).chunk(2, dim=1)
    intensity_loss = (warp_to_end_diastole(other, flow) - ed).abs().mean()
    # A slice whose wall has left the plane has no motion to learn from.
    in_both = (ed_labels * other_labels.amax((2, 3), keepdim=True))[:, MYOCARDIUM].amax((1, 2))
    kept = in_both[:, None, None, None] > 0.5
    warped = warp_to_end_diastole(other_labels[:, 1:], flow)
    dice = _compute_dice(warped * kept, ed_labels[:, 1:] * kept)
    dice_loss = (1 - dice) @ dice.new_tensor([0.2, 0.6, 0.2])
    folding = (_MIN_JACOBIAN - compute_jacobian_determinant(flow)).relu().square().mean()
    roughness = flow.diff(dim=2).square().mean() + flow.diff(dim=3).square().mean()
    loss: Tensor = 0.5 * intensity_loss + dice_loss + 20 * folding + 0.3 * roughness
    return loss


def _compute_draft_loss(logits: Tensor, teacher_logits: Tensor, labels: Tensor) -> Tensor:
    """Distill `teacher_logits`, so that both networks agree where the labels are ambiguous."""
    targets = (teacher_logits / _TEMPERATURE).softmax(dim=1)
    distillation_loss = _TEMPERATURE**2 * cross_entropy(logits / _TEMPERATURE, targets)
    return 0.5 * _compute_label_loss(logits, labels) + distillation_loss


def _compute_label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    overlap = _compute_dice(logits.softmax(dim=1)[:, 1:], labels[:, 1:])
    return cross_entropy(logits, labels) + 1 - overlap.mean()


def _compute_dice(fractions: Tensor, labels: Tensor) -> Tensor:
    """Return the soft Dice per label over the whole batch, so empty slices count like others."""
    intersection = (fractions * labels).sum(dim=(0, 2, 3))
    return (2 * intersection + 1) / ((fractions.square() + labels.square()).sum(dim=(0, 2, 3)) + 1)
