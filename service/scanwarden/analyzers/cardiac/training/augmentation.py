"""Random changes of geometry and appearance that imitate other hearts, scanners and protocols.

Each function takes a batch on the training device.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from scanwarden.ml.networks import copy_to_device, select_device
from scanwarden.ml.random_fields import build_noise_basis

# The range of the factor on each effect's probability. Some examples must stay nearly unchanged.
_SEVERITY = (0, 1.2)
_TONE_SEGMENTS, _SEGMENTS_PER_UNIT = 8, 6


def draw_uniform(count: int, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
    """Return uniform random values (count, channels, 1, 1)."""
    return torch.empty(count, channels, 1, 1, device=select_device()).uniform_(low, high)


def draw_grids(count: int, pixels: int, max_angle: float, shift: float) -> Tensor:
    """Return points (count, 2, u, v) of a unit square, moved, scaled, deformed and mirrored."""
    steps = (torch.arange(pixels, device=select_device()) + 0.5) / pixels - 0.5
    side = draw_uniform(count, -0.18, 0.23).exp()
    u = steps[:, None] * side * draw_uniform(count, -0.08, 0.08).exp()
    v = steps * side * draw_uniform(count, -1, 1).sign() + u * draw_uniform(count, -0.1, 0.1)
    angle = draw_uniform(count, -max_angle, max_angle)
    points = torch.cat([u * angle.cos() - v * angle.sin(), u * angle.sin() + v * angle.cos()], 1)
    return points + shift * torch.randn_like(points[..., :1, :1]) + draw_deformations(count, pixels)


def draw_deformations(count: int, pixels: int) -> Tensor:
    """Return smooth displacements (count, 2, u, v), as fractions of the view's side."""
    coarse = draw_uniform(count, 0, 0.035) * _draw_fields(count, pixels, 4, channels=2)
    return coarse + draw_uniform(count, 0, 0.014) * _draw_fields(count, pixels, 9, channels=2)


def augment_intensities(images: Tensor, wall: Tensor | None = None) -> Tensor:
    """Randomize `images` (n, channels, u, v). `wall` is their myocardium, if it may be enhanced."""
    samples = images[..., ::3, ::3].flatten(1).sort().values
    bright_level = samples[:, int(0.98 * samples.shape[1]), None, None, None]
    images = images.clamp(min=0) / (bright_level + 1e-6)
    effects = _Effects(len(images), images.shape[-1])
    if wall is not None:
        images = effects.enhance_wall(images, wall)
    images = effects.change_contrast(effects.add_flow_artifacts(images))
    images = effects.add_noise(effects.add_shading(images), probability=0.3, max_level=0.14)
    return effects.add_noise(effects.filter_k_space(images), probability=0.25, max_level=0.08)


class _Effects:
    """The effects for one batch, whose intensities are relative to its bright tissue."""

    def __init__(self, count: int, pixels: int) -> None:
        self._count, self._pixels = count, pixels
        self._severity = draw_uniform(count, *_SEVERITY)
        angle = draw_uniform(count, 0, math.pi)
        self._phase_direction = angle.cos(), angle.sin()

    def enhance_wall(self, images: Tensor, wall: Tensor) -> Tensor:
        """Brighten parts of the myocardium, as a contrast agent does."""
        blurred = avg_pool2d(wall, 3, stride=1, padding=1)
        weight = self._draw_amount(0.12, 0.5) * self._draw_field(7).sigmoid() * blurred
        return images + weight * (0.8 - images).relu()

    def add_flow_artifacts(self, images: Tensor) -> Tensor:
        """Add patchy signal loss to bright tissue, and ghosts of pulsatile flow in one band."""
        patches = self._draw_field(9) + 0.6 * self._draw_field(24, images.shape[1])
        excess = (images - draw_uniform(self._count, 0.15, 0.45)).relu()
        images = images - self._draw_amount(0.35, 0.9) * (2 * patches).sigmoid() * excess
        steps = torch.linspace(-0.5, 0.5, self._pixels, device=images.device)
        distance = self._project(steps, steps)[1] + draw_uniform(self._count, -0.3, 0.3)
        band = (-(distance / draw_uniform(self._count, 0.04, 0.18)).square()).exp()
        ghosts = band * self._draw_field(32, images.shape[1])
        return (images + self._draw_amount(0.2, 0.2) * ghosts).abs()

    def change_contrast(self, images: Tensor) -> Tensor:
        """Apply a random increasing, piecewise linear function, a gamma and an offset."""
        noise = torch.randn(self._count, _TONE_SEGMENTS, device=images.device)
        slopes = (noise * self._draw_amount(0.6, 0.9).flatten(1)).exp()
        positions = _SEGMENTS_PER_UNIT * images.flatten(1)
        segments = positions.long().clamp(0, _TONE_SEGMENTS - 1)
        starts = (slopes.cumsum(1) - slopes).gather(1, segments)
        tones = starts + slopes.gather(1, segments) * (positions - segments)
        tones = tones / slopes[:, :_SEGMENTS_PER_UNIT].sum(1, keepdim=True)
        gamma = (self._draw_amount(0.8, 0.55) * draw_uniform(self._count, -1, 1).sign()).exp()
        return tones.view(images.shape).clamp(0, 4) ** gamma + self._draw_amount(0.15, 0.2)

    def add_shading(self, images: Tensor) -> Tensor:
        """Add a coil's bias field, the dark bands of balanced SSFP, and a gain for each slice."""
        bias = self._draw_amount(0.8, 0.45) * self._draw_field(3)
        bias = bias + self._draw_amount(0.4, 0.25) * self._draw_field(6)
        gain = self._draw_amount(0.3, 0.25) * draw_uniform(self._count, -1, 1, images.shape[1])
        off_resonance = self._draw_field(4) - draw_uniform(self._count, 0.3, 1.5)
        bands = (-(off_resonance / draw_uniform(self._count, 0.05, 0.25)).square()).exp()
        return images * (bias + gain).exp() * (1 - self._draw_amount(0.2, 0.9) * bands)

    def filter_k_space(self, images: Tensor) -> Tensor:
        """Truncate the phase direction, which rings; blur; sharpen; and add ghosts."""
        along, across = self._project(
            torch.fft.fftfreq(self._pixels, device=images.device),
            torch.fft.rfftfreq(self._pixels, device=images.device),
        )
        radius_squared = along.square() + across.square()
        cutoff = 0.75 - self._draw_amount(0.3, 0.6, low=0.4)  # cycles per pixel
        gain = (60 * (cutoff - along.abs())).sigmoid()
        gain = gain * (-2 * (math.pi * self._draw_amount(0.35, 1.4)) ** 2 * radius_squared).exp()
        detail = 1 - (-draw_uniform(self._count, 8, 60) * radius_squared).exp()
        gain = gain * (1 + self._draw_amount(0.3, 2) * detail)
        ghost_phase = 2 * math.pi * along * draw_uniform(self._count, 3, 40)
        gain = gain * (1 + self._draw_amount(0.15, 0.3) * ghost_phase.cos())
        filtered: Tensor = torch.fft.irfft2(torch.fft.rfft2(images) * gain)
        return filtered.abs()

    def add_noise(self, images: Tensor, *, probability: float, max_level: float) -> Tensor:
        """Add Rician noise with a standard deviation of up to `max_level`."""
        level = self._draw_amount(probability, max_level)
        return (images + level * torch.randn_like(images)).hypot(level * torch.randn_like(images))

    def _draw_amount(self, probability: float, high: float, low: float = 0) -> Tensor:
        """Return a uniform value for about `probability` of the examples, and 0 for the others."""
        is_applied = draw_uniform(self._count) < probability * self._severity
        return is_applied * draw_uniform(self._count, low, high)

    def _draw_field(self, knot_count: int, channels: int = 1) -> Tensor:
        return _draw_fields(self._count, self._pixels, knot_count, channels)

    def _project(self, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return the grid of `u` and `v` as coordinates along and across the phase direction."""
        cosine, sine = self._phase_direction
        return u[:, None] * cosine + v * sine, v * cosine - u[:, None] * sine


def _draw_fields(count: int, pixels: int, knot_count: int, channels: int) -> Tensor:
    """Return smooth unit-variance noise (count, channels, pixels, pixels)."""
    basis = _get_noise_basis(pixels, knot_count)
    knots = torch.randn(count, channels, knot_count, knot_count, device=basis.device)
    return basis @ knots @ basis.T


@cache
def _get_noise_basis(pixels: int, knot_count: int) -> Tensor:
    return copy_to_device(build_noise_basis(pixels, knot_count))
