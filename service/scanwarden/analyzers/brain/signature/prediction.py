"""Predicts the scanner vendor and field strength of a T1 head scan, or abstains."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import scipy

from scanwarden.analysis.scanner import SCANNER_CLASSES
from scanwarden.analyzers.brain.signature.slices import Midline
from scanwarden.analyzers.brain.signature.texture import TEXTURE_FEATURE_COUNT
from scanwarden.ml.inference import Network, run_network
from scanwarden.ml.mahalanobis import (
    RegularizedGaussian,
    compute_pooled_distances,
    pack_gaussians,
    unpack_gaussians,
)
from scanwarden.ml.store import StoredModel, create_model_error, load_model, save_model
from scanwarden.schemas.report import Prediction
from scanwarden.utils.arrays import Floats, Ints

SLICE_SIZE = 256
SIGNATURE_NETWORK = Network(
    f"{__package__}.network:SignatureNetwork",
    (("n", SLICE_SIZE, SLICE_SIZE), ("n", TEXTURE_FEATURE_COUNT)),
)
_MIN_CONFIDENCE = 0.9
_MAX_KNOWN_DISTANCE = 1.8


@dataclass(frozen=True, kw_only=True, eq=False)
class KnownScanners:
    """The training scanners. The network recognizes these, not their vendors in general."""

    clouds: list[RegularizedGaussian]
    classes: Ints

    def find_class(self, texture: Floats) -> int | None:
        """Return the class of the scanner nearest to `texture`, or None if it is too distant."""
        nearest = int(compute_pooled_distances(self.clouds, texture).argmin())
        is_known = self.clouds[nearest].compute_distance(texture) <= _MAX_KNOWN_DISTANCE
        return int(self.classes[nearest]) if is_known else None

    def save(self, directory: Path) -> None:
        """Write the scanners to `directory`."""
        save_model(directory, {"classes": self.classes.tolist()}, pack_gaussians(self.clouds))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the scanners in `directory`. Raise `ModelError` if they are invalid."""
        stored = load_model(directory)
        try:
            classes = np.array(stored.parameters["classes"])
            return cls(clouds=unpack_gaussians(stored.arrays), classes=classes)
        except (KeyError, ValueError) as error:
            raise create_model_error(directory, error) from error


def predict_scanner(
    midline: Midline, texture: Floats, weights: StoredModel, known: KnownScanners
) -> Prediction | None:
    """Return the vendor and field strength if a `known` scanner and the network agree on them."""
    if (class_index := known.find_class(texture)) is None:
        return None
    confidence = float(predict_class_probabilities(midline, texture, weights)[class_index])
    if confidence < _MIN_CONFIDENCE:
        return None
    vendor, field_t = SCANNER_CLASSES[class_index]
    return Prediction(vendor=vendor, field_t=field_t, confidence=round(confidence, 3))


def predict_class_probabilities(midline: Midline, texture: Floats, weights: StoredModel) -> Floats:
    """Return the class probabilities (n_classes,) from the mean logits of all slices."""
    slices = build_signature_inputs(midline)
    (logits,) = run_network(SIGNATURE_NETWORK, weights, slices, np.tile(texture, (len(slices), 1)))
    probabilities: Floats = scipy.special.softmax(logits.mean(axis=(0, 1)))
    return probabilities


def build_signature_inputs(midline: Midline) -> Floats:
    """Return the central 256 mm of each slice at 1 mm, scaled to [0, 1], (n_slices, 256, 256)."""
    step = 1 / np.array(midline.pixel_mm)
    offset = np.round((np.array(midline.images.shape[1:]) - SLICE_SIZE * step) / 2)
    slices = np.stack(
        [
            scipy.ndimage.affine_transform(x, step, offset, (SLICE_SIZE, SLICE_SIZE), order=1)
            for x in midline.images
        ]
    )
    scaled: Floats = slices / np.maximum(slices.max(axis=(1, 2), keepdims=True), 1e-30)
    return scaled
