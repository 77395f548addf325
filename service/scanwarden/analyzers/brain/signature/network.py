"""The paper's network of three hidden layers, with a second branch for texture features."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from scanwarden.analysis.scanner import SCANNER_CLASSES
from scanwarden.analyzers.brain.signature.texture import TEXTURE_FEATURE_COUNT

_WIDTHS = (2, 16, 32, 48)


class SignatureNetwork(nn.Module):
    """Outputs separate logits for pixels and texture, so that both branches must learn."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_width, width in pairwise(_WIDTHS):
            convolution = nn.Conv2d(in_width, width, 3, 2, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        self.hidden = nn.Sequential(*layers)
        self.by_pixels = _build_classifier(_WIDTHS[-1])
        self.by_texture = _build_classifier(TEXTURE_FEATURE_COUNT)

    def forward(self, slices: Tensor, textures: Tensor) -> Tensor:
        """Map `slices` (n, 256, 256) in [0, 1] and `textures` (n, 66) to logits (n, 2, 6)."""
        # The square root and its high-pass enhance the noise, which is weak relative to anatomy.
        root = torch.sqrt(slices[:, None] + 0.01)
        detail = torch.tanh(20 * (root - nn.functional.avg_pool2d(root, 3, 1, 1, False, False)))
        inputs = torch.cat([root, detail], 1).contiguous(memory_format=torch.channels_last)
        # Pool over the head only, to reduce the effect of the field of view and of defacing.
        head = nn.functional.avg_pool2d(slices[:, None], 8).gt(0.04).float()
        pooled = (self.hidden(inputs) * head).sum((2, 3)) / (head.sum((2, 3)) + 1)
        return torch.stack([self.by_pixels(pooled), self.by_texture(textures)], 1)


def _build_classifier(width: int) -> nn.Module:
    return nn.Sequential(
        nn.BatchNorm1d(width), nn.Linear(width, 96), nn.ReLU(), nn.Linear(96, len(SCANNER_CLASSES))
    )
