"""The figure of a diffusion series: signal loss by volume and slice, motion, and images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scanwarden.analyzers.diffusion.measuring import MeasuredSeries
from scanwarden.imaging.rendering import encode_png
from scanwarden.imaging.trace_chart import MARK_COLOR, draw_traces
from scanwarden.utils.arrays import Floats

_WIDTH, _LEFT, _RIGHT = 1040, 60, 1020
_TOP, _MAP_HEIGHT, _TRACE_HEIGHT, _GAP, _PANEL_SIZE = 28, 200, 80, 44, 192
_PANEL_COUNT = (_RIGHT - _LEFT) // _PANEL_SIZE
_WHITE_LOSS = 0.4
_UNMEASURED_COLOR = (20, 30, 60)

# A caption, the pixels (row, column), and the value that is drawn white.
_Panel = tuple[str, Floats, float]


def encode_figure(measured: MeasuredSeries) -> bytes:
    """Return the figure of `measured` as PNG."""
    rows = _list_dropout_panels(measured) or [_list_shell_panels(measured)]
    trace_top = _TOP + _MAP_HEIGHT + _GAP
    panels_top, row_height = trace_top + _TRACE_HEIGHT + _GAP, _PANEL_SIZE + 24
    image = Image.new("RGB", (_WIDTH, panels_top + len(rows) * row_height - 16))
    draw = ImageDraw.Draw(image)
    draw.font = ImageFont.load_default(14)
    _draw_loss_map(image, draw, measured)
    box = (_LEFT, trace_top, _RIGHT, trace_top + _TRACE_HEIGHT)
    displacement = _insert_omitted(measured.displacement, measured)
    state = "mm, by volume" if np.isfinite(displacement).any() else "not measured"
    draw_traces(draw, box, f"Framewise displacement: {state}", {"": displacement})
    extent = measured.volumes.series.spacing[:2] * measured.volumes.series.pixels.shape[:1:-1]
    width, height = np.maximum(extent * (_PANEL_SIZE - 4) / extent.max(), 1).astype(int)
    for row, panels in enumerate(rows):
        for column, (caption, pixels, white) in enumerate(panels):
            left, top = _LEFT + column * _PANEL_SIZE, panels_top + row * row_height
            panel = Image.fromarray((255 * (pixels / (white or 1)).clip(0, 1)).astype(np.uint8))
            image.paste(panel.resize((width, height), Image.Resampling.BICUBIC), (left, top))
            color = MARK_COLOR if len(rows) > 1 and not row else "white"
            draw.text((left, top - 4), caption, color, anchor="ld")
    return encode_png(image)


def _insert_omitted(values: Floats, measured: MeasuredSeries) -> Floats:
    """Return `values` (volume, ...) with NaN for each volume that was not measured."""
    numbers = measured.volumes.numbers
    padded = np.full((numbers[-1], *values.shape[1:]), np.nan)
    padded[numbers - 1] = values
    return padded


def _draw_loss_map(image: Image.Image, draw: ImageDraw.ImageDraw, measured: MeasuredSeries) -> None:
    losses = _insert_omitted(measured.losses, measured)
    gray = 255 * (np.nan_to_num(losses) / _WHITE_LOSS).clip(0, 1)
    colors = np.where(np.isnan(losses)[..., None], _UNMEASURED_COLOR, gray[..., None])
    colors[_insert_omitted(measured.is_dropout.astype(float), measured) == 1] = MARK_COLOR
    cells = Image.fromarray(colors.swapaxes(0, 1).astype(np.uint8))
    image.paste(
        cells.resize((_RIGHT - _LEFT, _MAP_HEIGHT), Image.Resampling.NEAREST), (_LEFT, _TOP)
    )
    draw.rectangle((_LEFT, _TOP, _RIGHT, _TOP + _MAP_HEIGHT), outline=(60, 60, 60))
    title = (
        "Signal loss by volume and slice. Brighter: more loss. Red: dropout. Blue: not measured."
    )
    draw.text((_LEFT, _TOP - 4), title, "white", anchor="ld")
    draw.text((_LEFT - 6, _TOP), "slice 1", "silver", anchor="rt")
    draw.text((_LEFT - 6, _TOP + _MAP_HEIGHT), str(losses.shape[1]), "silver", anchor="rs")


def _list_dropout_panels(measured: MeasuredSeries) -> list[list[_Panel]]:
    """Return the worst dropouts, and below each an intact image to compare it with."""
    volumes, is_dropout = measured.volumes, measured.is_dropout
    order = np.argsort(-measured.losses[is_dropout], kind="stable")[:_PANEL_COUNT]
    rows: list[list[_Panel]] = [[], []]
    for index, slice_index in np.argwhere(is_dropout)[order]:
        shell = next(shell for shell in measured.shells if index in shell.indices)
        intact = [(i, slice_index) for i in shell.indices if not is_dropout[i, slice_index]]
        intact.append((index, slice_index - 1 if slice_index else 1 % is_dropout.shape[1]))
        white = _find_white_level(shell.median)
        for row, (volume, position) in zip(rows, ((index, slice_index), intact[0]), strict=True):
            caption = f"Volume {volumes.numbers[volume]}, slice {position + 1}"
            row.append((caption, volumes.read_volume(volume)[position], white))
    return rows if order.size else []


def _list_shell_panels(measured: MeasuredSeries) -> list[_Panel]:
    """Return the middle slice of the first volumes of the shells."""
    ranked = sorted(
        (rank, position, index)
        for position, shell in enumerate(measured.shells)
        for rank, index in enumerate(shell.indices[:_PANEL_COUNT])
    )
    panels = []
    for _, position, index in sorted(ranked[:_PANEL_COUNT], key=lambda item: item[2]):
        shell, pixels = measured.shells[position], measured.volumes.read_volume(index)
        suffix = "" if shell.b_value is None else f", b = {shell.b_value:g}"
        caption = f"Volume {measured.volumes.numbers[index]}{suffix}"
        panels.append((caption, pixels[len(pixels) // 2], _find_white_level(shell.median)))
    return panels


def _find_white_level(volume: Floats) -> float:
    return 1.1 * float(np.quantile(volume, 0.995))
