"""Aliases for array types. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Labels = NDArray[np.uint8]


def find_memory_order(array: Floats) -> Ints:
    """Return the axes of `array`, from the longest stride to the shortest."""
    return np.argsort(array.strides)[::-1]
