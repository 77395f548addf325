"""Skull stripping of an aligned head of any contrast."""

import numpy as np
import scipy

from scanwarden.analysis.mni_template import load_mni_template
from scanwarden.analyzers.brain.alignment import Alignment
from scanwarden.imaging.interpolation import resample_volume
from scanwarden.imaging.masks import select_largest_component
from scanwarden.imaging.volume import Volume
from scanwarden.ml.inference import Network, run_network
from scanwarden.ml.store import StoredModel
from scanwarden.ml.threads import map_in_threads
from scanwarden.utils.arrays import Floats

MASK_NETWORK = Network(f"{__package__}.mask_network:MaskNetwork", (("n", 2, 88, 104, 88),))
_PRIOR_RANGE_MM = 10


def predict_brain_mask(alignment: Alignment, weights: StoredModel) -> Volume:
    """Return the brain probability on the template's grid, with NaN outside the scan."""
    template = load_mni_template()
    affine = template.compute_scan_affine(alignment.pose)
    image = resample_volume(alignment.flat, affine, template.mask.shape)
    inputs = build_mask_inputs(image, template.depth)
    (logits,), (mirrored,) = map_in_threads(
        lambda view: run_network(MASK_NETWORK, weights, view[None])[0], (inputs, inputs[:, ::-1])
    )
    probability = scipy.special.expit((logits + mirrored[::-1]) / 2)
    probability[(probability > 0.5) & ~select_largest_component(probability > 0.5)] = 0
    probability[np.isnan(image)] = np.nan
    return Volume(voxels=probability, affine=affine)


def build_mask_inputs(image: Floats, depth: Floats) -> Floats:
    """Stack `image` and the template's `depth`, both (x, y, z), as inputs (2, x, y, z)."""
    image = np.nan_to_num(image)
    tissue = image[(depth > 0) & (image > 0)][::5]
    level = np.median(tissue) if tissue.size else 1
    return np.stack([np.minimum(image / level, 2) - 0.7, np.clip(depth / _PRIOR_RANGE_MM, -1, 1)])
