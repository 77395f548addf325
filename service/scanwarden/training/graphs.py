"""Exports the graph of each network for ONNX Runtime. `make graphs` runs it."""

from pkgutil import resolve_name

import onnx
import torch

from scanwarden.ml.inference import Network
from scanwarden.pipeline.registry import NETWORKS


def build_example_inputs(network: Network) -> tuple[torch.Tensor, ...]:
    """Return random inputs for `network`, with a different length for each variable."""
    lengths = {"n": 3, "x": 96, "y": 128, "u": 40, "v": 50}
    shapes = ([lengths[n] if isinstance(n, str) else n for n in s] for s in network.input_shapes)
    return tuple(map(torch.rand, shapes))


def export_graph(network: Network) -> None:
    """Write the graph of `network`, with its weights as external data."""
    module = resolve_name(network.class_path)().eval()
    variable_axes = [
        {
            axis: torch.export.Dim.DYNAMIC
            for axis, length in enumerate(shape)
            if isinstance(length, str)
        }
        for shape in network.input_shapes
    ]
    # Optimizing would merge weights, which must keep their names.
    program = torch.onnx.export(
        module, build_example_inputs(network), dynamic_shapes=variable_axes, optimize=False
    )
    assert program
    model, weight_names = program.model_proto, module.state_dict().keys()
    graph = model.graph
    for tensor in graph.initializer:
        if tensor.name in weight_names:
            onnx.external_data_helper.set_external_data(tensor, "arrays.npz")
            tensor.ClearField("raw_data")
    # For a convolution without bias, torch computes zeros. They would block the fusion of layers.
    for node in graph.node:
        if node.op_type == "Conv" and node.input[-1] not in weight_names:
            del node.input[2:]
    # The metadata has stack traces with local paths.
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        item.ClearField("metadata_props")
    graph.ClearField("value_info")
    network.graph_path.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    for network in NETWORKS:
        export_graph(network)
