import os
import subprocess
import sys
from dataclasses import replace
from pkgutil import resolve_name

import pytest
import torch
from numpy.testing import assert_allclose

from scanwarden.analyzers.brain.quality.motion import MOTION_NETWORK
from scanwarden.errors import ModelError
from scanwarden.ml.inference import run_network
from scanwarden.ml.model_store import ModelStore
from scanwarden.ml.networks import run_module
from scanwarden.ml.store import StoredModel
from scanwarden.pipeline.registry import NETWORKS


@pytest.mark.parametrize("network", NETWORKS, ids=lambda network: network.graph_path.stem)
def test_each_graph_matches_its_module_with_other_weights_and_shapes(network):
    """If this fails after a change to a module, run `make graphs`."""
    torch.manual_seed(0)
    state = resolve_name(network.class_path)().state_dict()
    arrays = {
        k: (v + 0.02 * torch.rand(v.shape)).numpy() if v.ndim else v.numpy()
        for k, v in state.items()
    }
    weights = StoredModel(version="random", parameters={}, arrays=arrays) if arrays else None
    lengths = {"n": 1, "x": 112, "y": 80, "u": 9, "v": 7}
    inputs = [
        5 * torch.rand([lengths.get(n, n) for n in shape]).numpy() for shape in network.input_shapes
    ]
    expected = run_module(network.class_path, weights, *inputs)
    for actual, reference in zip(run_network(network, weights, *inputs), expected, strict=True):
        assert_allclose(actual, reference, atol=1e-4 * abs(reference).max())


def test_weights_of_another_shape_are_refused():
    weights = ModelStore().load_network("brain-motion")
    halved = replace(
        weights, arrays={k: a[::2] if a.ndim else a for k, a in weights.arrays.items()}
    )
    with pytest.raises(ModelError, match="do not fit their network"):
        run_network(MOTION_NETWORK, halved, torch.rand(1, 3, 32, 32).numpy())


def test_inference_imports_no_torch_and_stores_no_telemetry(tmp_path):
    script = """
import sys, numpy
from scanwarden.analyzers.cardiac.inference import resample_views
from scanwarden.ml.inference import has_gpu
resample_views(numpy.ones((1, 4, 4)), numpy.ones((2, 2, 2)))
assert has_gpu() or "torch" not in sys.modules
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_", "CI"))}
    environment |= {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(tmp_path.iterdir())
