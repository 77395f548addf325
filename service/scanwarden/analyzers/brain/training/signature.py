"""Training examples and loss of the signature network, and its known scanners."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch import Tensor, nn

from scanwarden.analyzers.brain.models import KNOWN_SCANNERS
from scanwarden.analyzers.brain.signature.prediction import (
    SLICE_SIZE,
    KnownScanners,
    build_signature_inputs,
)
from scanwarden.analyzers.brain.training.signature_scans import LabeledSignatureScan
from scanwarden.errors import InputError
from scanwarden.ml.mahalanobis import RegularizedGaussian
from scanwarden.ml.random_fields import generate_smooth_noise
from scanwarden.utils.arrays import Floats, Ints

_CROP = 160
_MIN_SCANS = 10


class SignatureExamples:
    """Samples the classes uniformly, and the scanners uniformly within each class."""

    def __init__(self, scans: Sequence[LabeledSignatureScan]) -> None:
        by_class = defaultdict(list)
        for (label, _), group in _group_by_scanner(scans).items():
            by_class[label].append([(scan, build_signature_inputs(scan.midline)) for scan in group])
        self._classes = list(by_class.values())

    def __call__(self, rng: Generator) -> tuple[Floats, Floats, Ints]:
        """Return a random augmented crop (160, 160), its texture features and its label."""
        scanners = self._classes[rng.integers(len(self._classes))]
        scans = scanners[rng.integers(len(scanners))]
        (scan, slices), (other, _) = (scans[i] for i in rng.integers(len(scans), size=2))
        top, back = rng.integers(SLICE_SIZE - _CROP + 1, size=2)
        image = slices[rng.integers(len(slices)), top : top + _CROP, back : back + _CROP]
        # Randomize the gamma, peak intensity and coil shading, which do not identify a scanner.
        image = image ** rng.lognormal(0, 0.07) * rng.lognormal(0, 0.15)
        image = image * np.exp(rng.uniform(0, 0.15) * generate_smooth_noise(image.shape, 3, rng))
        texture = scan.texture + rng.normal(0, 0.4) * (other.texture - scan.texture)
        return image, texture + rng.normal(0, 0.015, len(texture)), np.array(scan.label)


def compute_signature_loss(
    network: nn.Module, slices: Tensor, textures: Tensor, labels: Tensor
) -> Tensor:
    """Return the mean cross-entropy of the pixel and texture branches."""
    logits = network(slices, textures).transpose(1, 2)
    return nn.functional.cross_entropy(logits, labels.long()[:, None].expand(-1, logits.shape[2]))


def save_known_scanners(scans: Sequence[LabeledSignatureScan], directory: Path) -> None:
    """Fit a texture Gaussian to each scanner with enough `scans`, and save them in `directory`."""
    groups = _group_by_scanner(scans)
    known = {key: group for key, group in groups.items() if len(group) >= _MIN_SCANS}
    if not known:
        raise InputError(
            f"Training needs {_MIN_SCANS} T1 heads from one scanner of GE, Philips or Siemens at "
            f"1.5 or 3 T. There are {len(scans)} from all such scanners together."
        )
    textures = (np.array([scan.texture for scan in group]) for group in known.values())
    gaussians = [RegularizedGaussian.fit(rows) for rows in textures]
    classes = np.array([label for label, _ in known])
    KnownScanners(clouds=gaussians, classes=classes).save(directory / KNOWN_SCANNERS)


def _group_by_scanner(
    scans: Sequence[LabeledSignatureScan],
) -> dict[tuple[int, str | None], list[LabeledSignatureScan]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[scan.label, scan.scanner].append(scan)
    return groups
