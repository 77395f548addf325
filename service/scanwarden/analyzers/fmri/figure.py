"""The figure of a BOLD run: motion traces, DVARS, a carpet plot, and its faulty images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scanwarden.analyzers.fmri.definitions import FD_OUTLIER_MM
from scanwarden.analyzers.fmri.measuring import MeasuredRun
from scanwarden.imaging.rendering import encode_png
from scanwarden.imaging.trace_chart import MARK_COLOR, draw_traces
from scanwarden.utils.arrays import Floats

_WIDTH, _LEFT, _RIGHT = 1040, 60, 1020
_TRACE_HEIGHT, _CARPET_HEIGHT, _PANEL_SIZE, _GAP = 70, 220, 192, 48
_PANEL_COUNT = (_RIGHT - _LEFT) // _PANEL_SIZE
_AXES = ("left-right in the image", "up-down in the image", "across slices")


def encode_figure(measured: MeasuredRun) -> bytes:
    """Return the figure of `measured` as PNG."""
    run = measured.run
    is_faulty = measured.is_spiked | (measured.losses > 0)
    charts = (
        ("Translation, mm", dict(zip(_AXES, measured.motion[:, :3].T, strict=True)), None),
        ("Rotation about these axes, degrees", _list_rotations(measured.motion), None),
        ("Framewise displacement, mm", {"": measured.displacement}, FD_OUTLIER_MM),
        ("DVARS, % of the mean signal", {"": measured.dvars}, None),
    )
    carpet_top = 28 + len(charts) * (_TRACE_HEIGHT + _GAP)
    panels_top = carpet_top + _CARPET_HEIGHT + 32
    image = Image.new("RGB", (_WIDTH, panels_top + _PANEL_SIZE + 8))
    draw = ImageDraw.Draw(image)
    draw.font = ImageFont.load_default(14)
    marked = run.indices[is_faulty.any(axis=1)]
    for row, (title, traces, limit) in enumerate(charts):
        top = 28 + row * (_TRACE_HEIGHT + _GAP)
        padded = {name: _insert_omitted(trace, measured) for name, trace in traces.items()}
        box = (_LEFT, top, _RIGHT, top + _TRACE_HEIGHT)
        draw_traces(draw, box, title, padded, limit=limit, marked=marked)
    caption = "Each voxel over time, from the first slice down. Unmeasured volumes are black."
    draw.text((_LEFT, carpet_top - 4), caption, "white", anchor="ld")
    image.paste(_render_carpet(measured), (_LEFT, carpet_top))
    _draw_panels(image, draw, measured, panels_top)
    return encode_png(image)


def _list_rotations(motion: Floats) -> dict[str, Floats]:
    return dict(zip(_AXES, np.degrees(motion[:, 3:].T), strict=True))


def _insert_omitted(values: Floats, measured: MeasuredRun) -> Floats:
    """Return `values` (volume, ...) with NaN for each volume that was not measured."""
    indices = measured.run.indices
    padded = np.full((indices[-1] + 1, *values.shape[1:]), np.nan)
    padded[indices] = values
    return padded


def _render_carpet(measured: MeasuredRun) -> Image.Image:
    samples = measured.run.samples
    groups = np.array_split(samples, min(_CARPET_HEIGHT, samples.shape[1]), axis=1)
    rows = np.transpose([group.mean(axis=1) for group in groups])
    rows -= np.median(rows, axis=0)
    scale = 4 * np.quantile(np.abs(rows), 0.68) or 1
    gray = np.nan_to_num(_insert_omitted(128 + 127 * (rows / scale).clip(-1, 1), measured))
    size = (_RIGHT - _LEFT, _CARPET_HEIGHT)
    return Image.fromarray(gray.T.astype(np.uint8)).resize(size, Image.Resampling.BOX)


def _draw_panels(
    image: Image.Image, draw: ImageDraw.ImageDraw, measured: MeasuredRun, top: int
) -> None:
    """Draw the faulty images, or else slices of the median volume."""
    run = measured.run
    faults = {"Spike": measured.is_spiked, "Dropout": measured.losses > 0}
    found = [
        (rank, f"{name}: volume {run.indices[volume] + 1}, slice {index + 1}", volume, index)
        for name, is_faulty in faults.items()
        for rank, (volume, index) in enumerate(np.argwhere(is_faulty)[:_PANEL_COUNT])
    ]
    panels = [(text, run.pixels[volume, index]) for _, text, volume, index in sorted(found)]
    indices = np.unique(np.linspace(0, len(run.median), _PANEL_COUNT + 2)[1:-1].astype(int))
    panels = panels or [(f"Median, slice {index + 1}", run.median[index]) for index in indices]
    extent = run.spacing[:2] * run.median.shape[:0:-1]
    width, height = np.maximum(extent * (_PANEL_SIZE - 4) / extent.max(), 1).astype(int)
    white = np.quantile(run.median, 0.995) or 1
    for column, (text, pixels) in enumerate(panels[:_PANEL_COUNT]):
        left = _LEFT + column * _PANEL_SIZE
        panel = Image.fromarray((255 * (pixels / white).clip(0, 1)).astype(np.uint8))
        image.paste(panel.resize((width, height), Image.Resampling.BICUBIC), (left, top))
        draw.text((left, top - 4), text, MARK_COLOR if found else "white", anchor="ld")
