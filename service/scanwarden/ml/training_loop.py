"""The training loop that every network shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from scanwarden.ml.networks import select_device
from scanwarden.ml.optimizers import OptimizerFactory
from scanwarden.ml.store import save_model
from scanwarden.utils.arrays import Floats, Ints

# Generates one example: the network's input, followed by the targets for the loss.
type ExampleGenerator = Callable[[np.random.Generator], tuple[Floats | Ints, ...]]
# Takes the network and one batched tensor for each element of an example.
LossFunction = Callable[..., Tensor]
_STEPS_PER_CHECKPOINT = 250


class BatchGenerator(ABC):
    """Generates examples on the training device, so that a GPU does not wait for the CPU."""

    @abstractmethod
    def generate_batch(self, batch_size: int) -> tuple[Tensor, ...]:
        """Return the network's inputs, followed by the targets for the loss."""


def compute_weighted_binary_loss(
    network: nn.Module, inputs: Tensor, targets: Tensor, weight: Tensor
) -> Tensor:
    """Return the binary cross-entropy of `network(inputs)` and `targets`, scaled by `weight`."""
    return nn.functional.binary_cross_entropy_with_logits(network(inputs), targets, weight)


def train_network(
    network_class: type[nn.Module],
    examples: ExampleGenerator | BatchGenerator,
    directory: Path,
    *,
    steps: int,
    batch_size: int,
    loss: LossFunction,
    optimizer: OptimizerFactory,
) -> Iterator[float]:
    """Yield each step's loss. `directory` always holds the latest checkpoint, as a usable model."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    device = select_device()
    network = network_class().to(device)
    step_optimizer = optimizer(network, steps)

    def generate_batch() -> tuple[Tensor, ...]:
        if isinstance(examples, BatchGenerator):
            return examples.generate_batch(batch_size)
        batch = zip(*(examples(rng) for _ in range(batch_size)), strict=True)
        return tuple(torch.tensor(np.stack(part)).float().to(device) for part in batch)

    for step in range(1, steps + 1):
        batch_loss = loss(network, *generate_batch())
        network.zero_grad()
        torch.autograd.backward(batch_loss)
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        step_optimizer()
        if step % _STEPS_PER_CHECKPOINT == 0 or step == steps:
            arrays = {key: part.cpu().half().numpy() for key, part in network.state_dict().items()}
            save_model(directory, {"network": directory.name, "steps": step}, arrays)
        yield batch_loss.item()
