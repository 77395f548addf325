"""Runs torch modules. torch takes seconds to import, so import this module lazily."""

from functools import cache
from itertools import pairwise
from pkgutil import resolve_name

import numpy as np
import torch
from torch import nn

from scanwarden.errors import ModelError
from scanwarden.ml.store import StoredModel
from scanwarden.utils.arrays import Floats


def select_device() -> torch.device:
    """Return the CUDA device if there is one, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def run_module(class_path: str, weights: StoredModel | None, *inputs: Floats) -> list[Floats]:
    """Return the outputs of the module "module:Class" with `weights` for the batched `inputs`."""
    with torch.inference_mode():
        outputs = build_network(resolve_name(class_path), weights)(*map(copy_to_device, inputs))
    return [item.cpu().numpy() for item in (outputs if isinstance(outputs, tuple) else [outputs])]


def copy_to_device(array: Floats) -> torch.Tensor:
    """Return `array` as a float32 tensor on the inference device."""
    return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(select_device())


@cache
def build_network(network_class: type[nn.Module], weights: StoredModel | None) -> nn.Module:
    """Return a cached `network_class` instance with `weights`, optimized for inference."""
    network = network_class()
    if weights is None:
        return network
    try:
        network.load_state_dict({k: torch.tensor(array) for k, array in weights.arrays.items()})
    except RuntimeError:
        raise ModelError(f"The weights {weights.version} do not fit their network.") from None
    for layers in network.eval().modules():
        if isinstance(layers, nn.Sequential):
            _fuse_batch_norm(layers)
    return network.to(select_device())


def _fuse_batch_norm(layers: nn.Sequential) -> None:
    """Merge each batch normalization, a fixed scale and shift, into the preceding convolution."""
    for index, (layer, next_layer) in enumerate(pairwise(list(layers))):
        if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
            fused = nn.utils.fuse_conv_bn_eval(layer, next_layer)
            # Match the memory format of the inputs, to avoid a conversion at every call.
            fused.weight.data = fused.weight.contiguous(memory_format=torch.channels_last)
            layers[index], layers[index + 1] = fused, nn.Identity()
