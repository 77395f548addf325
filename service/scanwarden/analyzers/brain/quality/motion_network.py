"""A small 2D network that detects the ringing and smear of head motion in a slice."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_WIDTHS = (2, 16, 24, 24, 32, 32, 48, 48)


class MotionNetwork(nn.Module):
    """A fully convolutional classifier, pooled over the head."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for depth, (in_width, width) in enumerate(pairwise(_WIDTHS)):
            convolution = nn.Conv2d(in_width, width, 3, 1 + depth % 2, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        self.evidence = nn.Sequential(*layers, nn.Conv2d(_WIDTHS[-1], 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map the image, its detail and the head mask, (n, 3, x, y), to logits (n,)."""
        evidence = self.evidence(inputs[:, :2].contiguous(memory_format=torch.channels_last))
        rows, columns = (_build_pooling_matrix(inputs, evidence, axis) for axis in (2, 3))
        # Averaged over the head, so that the field of view does not matter.
        weight = rows @ inputs[:, 2:] @ columns.T
        logits: Tensor = 3 * (evidence * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 1)
        return logits


def _build_pooling_matrix(fine: Tensor, coarse: Tensor, axis: int) -> Tensor:
    """Adaptive average pooling along `axis`. ONNX has that operator only for fixed sizes."""
    size, count = fine.shape[axis], coarse.shape[axis]
    index = torch.arange(size, device=fine.device)
    bins = torch.arange(count, device=fine.device)[:, None]
    overlaps = (((index + 1) * count > bins * size) & (index * count < (bins + 1) * size)).float()
    return overlaps / overlaps.sum(1, keepdim=True)
