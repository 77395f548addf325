"""The cardiac networks: one 2D U-Net in several sizes."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, grid_sample, interpolate, pixel_shuffle

from scanwarden.schemas.cardiac_labels import N_LABELS

_MM_PER_UNIT = 20
_PIXELS_PER_UNIT = 4


def _build_layer(
    in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1
) -> nn.Module:
    padding = (kernel - 1) // 2
    convolution = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_build_layer(width, width) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        refined: Tensor = features + self.layers(features)
        return refined


class _UNet(nn.Module):
    """Maps images (n, channels, x, y) to half-resolution features and bottleneck features.

    No layer runs at full resolution, where it would cost four times as much.
    """

    def __init__(self, channels: int, widths: Sequence[int], decoder_depth: int) -> None:
        super().__init__()
        self.first = nn.Sequential(_build_layer(channels, widths[0], 6, 2), _Residual(widths[0], 1))
        self.down = nn.ModuleList(
            nn.Sequential(_build_layer(fine, coarse, stride=2), _Residual(coarse, 2))
            for fine, coarse in pairwise(widths)
        )
        self.narrow = nn.ModuleList(
            _build_layer(coarse, fine, 1) for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(_Residual(width, decoder_depth) for width in widths[:-1])

    def forward(self, images: Tensor, context: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """`context` is added to the quarter-resolution features."""
        levels = [self.first(standardize_images(images))]
        levels.append(self.down[0](levels[0]) + context)
        for stage in self.down[1:]:
            levels.append(stage(levels[-1]))
        features = levels[-1]
        for narrow, stage, skip in list(zip(self.narrow, self.up, levels, strict=False))[::-1]:
            features = stage(skip + interpolate(narrow(features), scale_factor=2))
        return features, levels[-1]


def standardize_images(images: Tensor) -> Tensor:
    """Return z-scores of the square root, which keeps bright fat near a coil from dominating."""
    roots = images.clamp(min=0).sqrt()
    spread, mean = torch.std_mean(roots, dim=(1, 2, 3), keepdim=True)
    return ((roots - mean) / (spread + 1e-9)).contiguous(memory_format=torch.channels_last)


class LocatorNetwork(nn.Module):
    """Locates the heart in the whole field of view."""

    def __init__(self) -> None:
        super().__init__()
        self.body = _UNet(1, (16, 32, 48, 64), decoder_depth=1)
        self.head = nn.Conv2d(16, 4 * N_LABELS, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits (n, label, x, y) for the chest views `images` (n, 1, x, y)."""
        return pixel_shuffle(self.head(self.body(images)[0]), 2)


class SegmentationNetwork(nn.Module):
    """Segments a slice, and predicts its distances in mm (levels) from the LV's ED base and apex.

    The channels are the slice, its basal and apical neighbors, and the slice at the opposite phase.
    The last three distinguish ventricle from atrium. They enter only at a coarse scale, since at a
    fine one they blur the borders.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = _UNet(1, (32, 56, 96, 128), decoder_depth=2)
        self.context = nn.Sequential(_build_layer(4, 24, 4, 2), _build_layer(24, 56))
        self.head = nn.Conv2d(32, 4 * N_LABELS, 3, padding=1)
        self.levels = nn.Sequential(
            _build_layer(128, 64), nn.AdaptiveAvgPool2d(1), nn.Conv2d(64, 2, 1)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits (n, label, x, y) and levels (n, 2) for the heart views (n, 4, x, y)."""
        fine, coarse = self.body(images[:, :1], self.context(_downsample_context(images)))
        return pixel_shuffle(self.head(fine), 2), _MM_PER_UNIT * self.levels(coarse).flatten(1)


class DraftNetwork(nn.Module):
    """Imitates `SegmentationNetwork` at a fifth of the cost, for the frames between ED and ES."""

    def __init__(self) -> None:
        super().__init__()
        self.body = _UNet(1, (16, 32, 48, 64), decoder_depth=1)
        self.context = nn.Sequential(_build_layer(4, 16, 4, 2), _build_layer(16, 32))
        self.head = nn.Conv2d(16, 4 * N_LABELS, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits (n, label, x, y) for the heart views (n, 4, x, y)."""
        fine, _ = self.body(images[:, :1], self.context(_downsample_context(images)))
        return pixel_shuffle(self.head(fine), 2)


class SegmentationPair(SegmentationNetwork):
    """The segmentation network with its draft network. They are trained and stored together."""

    def __init__(self) -> None:
        super().__init__()
        self.draft = DraftNetwork()


def _downsample_context(images: Tensor) -> Tensor:
    return standardize_images(avg_pool2d(images, 2))


class FlowNetwork(nn.Module):
    """Predicts motion: the tissue at p at ED is at p + flow(p) in the other frame."""

    def __init__(self) -> None:
        super().__init__()
        self.body = _UNet(2, (16, 32, 64, 96), decoder_depth=1)
        self.head = nn.Conv2d(16, 2, 3, padding=1)
        nn.init.zeros_(self.head.weight)

    def forward(self, pairs: Tensor) -> Tensor:
        """Return the flow (n, 2, x, y) in pixels for `pairs` (n, 2, x, y), with ED first."""
        flow = _PIXELS_PER_UNIT * self.head(self.body(pairs)[0])
        full_size: Tensor = interpolate(flow, scale_factor=2, mode="bilinear")
        return full_size


def warp_to_end_diastole(images: Tensor, flow: Tensor) -> Tensor:
    """Return the other frame's `images` (n, channels, x, y) warped back to ED by `flow`."""
    steps = torch.arange(flow.shape[-1], device=flow.device)
    displaced = flow + torch.stack(torch.meshgrid(steps, steps, indexing="ij"))
    grid = ((2 * displaced + 1) / flow.shape[-1] - 1).flip(1).permute(0, 2, 3, 1)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def compute_jacobian_determinant(flow: Tensor) -> Tensor:
    """Return the Jacobian determinant (n, x - 1, y - 1) of `flow`, negative where it folds."""
    along_x, along_y = flow.diff(dim=2)[..., :-1], flow.diff(dim=3)[:, :, :-1]
    return (1 + along_x[:, 0]) * (1 + along_y[:, 1]) - along_x[:, 1] * along_y[:, 0]
