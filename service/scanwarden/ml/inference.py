"""Runs a network: with torch on a GPU, and otherwise its exported graph with ONNX Runtime.

torch takes seconds to import, so the CPU path does not use it.
"""

import os
from ctypes import CDLL
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from scanwarden import resources
from scanwarden.errors import ModelError
from scanwarden.ml.store import StoredModel
from scanwarden.utils.arrays import Floats

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_SESSION_LOCK = Lock()


@dataclass(frozen=True)
class Network:
    """A torch module as "module:Class", and its input shapes. A text names a variable length."""

    class_path: str
    input_shapes: tuple[tuple[int | str, ...], ...]

    @property
    def graph_path(self) -> Path:
        """The exported graph. It has no weights, so it serves a site's own weights too."""
        return resources.GRAPHS_DIRECTORY / f"{self.class_path.partition(':')[2]}.onnx"


def run_network(network: Network, weights: StoredModel | None, *inputs: Floats) -> list[Floats]:
    """Return the outputs of `network` with `weights`, if it has any, for the batched `inputs`."""
    arrays = [np.ascontiguousarray(array, np.float32) for array in inputs]
    if has_gpu():
        from scanwarden.ml.networks import run_module

        return run_module(network.class_path, weights, *arrays)
    with _SESSION_LOCK:
        session = _create_session(network, weights)
    names = (node.name for node in session.get_inputs())
    return list(session.run(None, dict(zip(names, arrays, strict=True))))


@cache
def has_gpu() -> bool:
    """Return whether torch has a CUDA device. Without the driver, torch is not imported."""
    try:
        CDLL("libcuda.so.1")
    except OSError:
        return False
    from scanwarden.ml.networks import select_device

    return select_device().type == "cuda"


@cache
def _create_session(network: Network, weights: StoredModel | None) -> InferenceSession:
    # Unless this is set before the import, ONNX Runtime sends usage data to its vendor.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # see `map_in_threads`
    options.enable_cpu_mem_arena = False  # an arena would keep the largest scan's memory
    options.log_severity_level = 4
    # A scalar is the step count of a batch normalization, which inference does not use.
    arrays = {k: a for k, a in (weights.arrays if weights else {}).items() if a.ndim}
    values = [
        onnxruntime.OrtValue.ortvalue_from_numpy(a.astype(np.float32)) for a in arrays.values()
    ]
    try:
        if values:
            options.add_external_initializers(list(arrays), values)
        return onnxruntime.InferenceSession(network.graph_path, options, ["CPUExecutionProvider"])
    except Fail, InvalidArgument:
        version = weights and weights.version
        raise ModelError(f"The weights {version} do not fit their network.") from None
