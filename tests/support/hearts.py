"""Analyze and save cines, and simulate acquisition faults in them."""

from dataclasses import replace

import nibabel
import numpy as np

from scanwarden.analyzers.cardiac.measuring import measure_cine
from scanwarden.analyzers.cardiac.models import CARDIAC_FLOW, CARDIAC_LOCATOR
from scanwarden.imaging.body import UNKNOWN_BODY
from scanwarden.schemas.cardiac_labels import CARDIAC_SEGMENTATION

NETWORK_NAMES = (CARDIAC_LOCATOR, CARDIAC_SEGMENTATION, CARDIAC_FLOW)


def analyze_cine(cine, models, settings, body=UNKNOWN_BODY, is_child=False):
    return measure_cine(cine, body, models.by_analyzer["cardiac"], settings, is_child=is_child)


def get_measurement_values(result):
    return {name: item.value for name, item in result.measurements.items()}


def uncrop_labels(heart):
    """Return the labels of `heart` with the shape and slice order of its cine's pixels."""
    labels = np.zeros(heart.cine.pixels.shape, np.uint8)
    labels[(slice(None), heart.order, *heart.box)] = heart.labels
    return labels


def compute_dice(first, second):
    return 2 * np.sum(first & second) / (first.sum() + second.sum())


def save_cine(cine, path):
    """Save `cine` as ACDC does: the affine states 1 mm, and only pixdim has the spacing."""
    image = nibabel.Nifti1Image(cine.pixels.transpose(2, 3, 1, 0), np.diag([-1, -1, 1, 1]))
    image.header.set_zooms((*cine.spacing, cine.slice_widths[0], 1))
    image.to_filename(path)
    return path


def select_slices(cine, kept):
    return replace(cine, pixels=cine.pixels[:, kept], depths=cine.depths[kept], trigger_times=None)


def shift_middle_slice(cine, mm):
    return _transform_middle_slice(cine, lambda s: np.roll(s, round(mm / cine.spacing[1]), axis=2))


def delay_middle_slice(cine, fraction_of_beat):
    return _transform_middle_slice(
        cine, lambda s: np.roll(s, round(fraction_of_beat * len(s)), axis=0)
    )


def add_noise(cine, fraction_of_mean):
    noise = np.random.default_rng(0).standard_normal((2, *cine.pixels.shape), np.float32)
    noise *= fraction_of_mean * cine.pixels.mean()
    return replace(cine, pixels=np.hypot(cine.pixels + noise[0], noise[1]))


def _transform_middle_slice(cine, transform):
    pixels, middle = cine.pixels.copy(), len(cine.depths) // 2
    pixels[:, middle] = transform(pixels[:, middle])
    return replace(cine, pixels=pixels)
