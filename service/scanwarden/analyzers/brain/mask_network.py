"""A small 3D U-Net that adapts the template's brain mask to one scan."""

import torch
from torch import Tensor, nn

# The output starts from the template's mask, so the network learns only the difference.
_PRIOR_WEIGHT = 4


def _build_stage(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv3d(inputs, outputs, kernel, stride, 1), nn.LeakyReLU(0.1, True))


def _double_voxels(features: Tensor) -> Tensor:
    """Upsample to the nearest neighbor. ONNX Runtime's 3D `interpolate` takes 3 times as long."""
    blocks = features[:, :, :, None, :, None, :, None].expand(-1, -1, -1, 2, -1, 2, -1, 2)
    return blocks.flatten(6, 7).flatten(4, 5).flatten(2, 3)


class MaskNetwork(nn.Module):
    """Convolves at 4 mm and coarser for speed, and outputs 8 voxels for each 4 mm cell."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_build_stage(in_width, width, kernel, 2), _build_stage(width, width))
            for in_width, width, kernel in ((2, 16, 4), (16, 32, 3), (32, 48, 3))
        )
        self.widen = nn.ModuleList([nn.Conv3d(48, 32, 1), nn.Conv3d(32, 16, 1)])
        self.up = nn.ModuleList([_build_stage(32, 32), _build_stage(16, 16)])
        self.head = nn.Conv3d(16, 8, 3, padding=1)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map the image and the template's depth, (n, 2, x, y, z), to logits (n, x, y, z)."""
        features, skips = inputs.contiguous(memory_format=torch.channels_last_3d), []
        for stage in self.down:
            features = stage(features)
            skips.append(features)
        for widen, stage, skip in zip(self.widen, self.up, skips[-2::-1], strict=True):
            features = stage(skip + _double_voxels(widen(features)))
        prior = inputs[:, 1]
        blocks = self.head(features).unflatten(1, (2, 2, 2)).permute(0, 4, 1, 5, 2, 6, 3)
        logits: Tensor = 4 * blocks.reshape(prior.shape) + _PRIOR_WEIGHT * prior
        return logits
