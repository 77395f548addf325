"""Operations on binary masks with any number of dimensions."""

import numpy as np
import scipy

from scanwarden.utils.arrays import Bools


def select_largest_component(mask: Bools) -> Bools:
    """Return the largest connected component of `mask`."""
    labels, count = scipy.ndimage.label(mask)
    if count < 2:
        return mask
    largest: Bools = labels == np.bincount(labels[mask]).argmax()
    return largest
