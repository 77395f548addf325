"""The steps before and after the segmentation network, as torch modules without weights."""

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from scanwarden.schemas.cardiac_labels import N_LABELS
from scanwarden.utils.arrays import Floats


def interpolate_images(images: Tensor, indices: Tensor | Floats, mode: str = "bilinear") -> Tensor:
    """Interpolate `images` (n, x, y) at the fractional `indices` (u, v, 2), with zero padding."""
    points = torch.as_tensor(indices, dtype=torch.float32, device=images.device)
    x, y = ((2 * points[..., axis] + 1) / images.shape[1 + axis] - 1 for axis in range(2))
    return grid_sample(images[None], torch.stack([y, x], -1)[None], mode, align_corners=False)[0]


class ViewResampler(nn.Module):
    """Resamples a frame bicubically, as in training."""

    def forward(self, images: Tensor, indices: Tensor) -> Tensor:
        """Return `images` (n, x, y) at `indices` (u, v, 2)."""
        return interpolate_images(images, indices, "bicubic")


class LogitResampler(nn.Module):
    """Resamples the segmentation network's logits onto the cine's grid."""

    def forward(self, logits: Tensor, indices: Tensor) -> Tensor:
        """Return the log odds (n, label - 1, x, y) of `logits` (n, label, u, v) at `indices`."""
        # Relative to the background logit, so zero padding outside the view yields background.
        resampled = interpolate_images((logits[:, 1:] - logits[:, :1]).flatten(0, 1), indices)
        return torch.unflatten(resampled, 0, (-1, N_LABELS - 1))
