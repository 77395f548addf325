"""Optimizers with learning rate schedules. Each factory returns a function that takes one step."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR

StepFunction = Callable[[], None]
OptimizerFactory = Callable[[nn.Module, int], StepFunction]
_WARM_UP_FRACTION = 0.03
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.04


def create_adam_optimizer(network: nn.Module, steps: int, *, learning_rate: float) -> StepFunction:
    """Return the step function of AdamW with a one-cycle schedule over `steps`."""
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = OneCycleLR(optimizer, learning_rate, steps + 20, pct_start=0.1)

    def step() -> None:
        optimizer.step()
        schedule.step()

    return step


def create_muon_optimizer(network: nn.Module, steps: int, *, learning_rate: float) -> StepFunction:
    """Return the step function: Muon (Jordan et al. 2024) for inner convolutions, else AdamW.

    torch's Muon does not accept convolutions, and uses bfloat16, which many CPUs only emulate.
    """
    kernels = [p for p in network.parameters() if p.ndim == 4 and min(p.shape[:2]) >= 16]
    others = [p for p in network.parameters() if all(p is not kernel for kernel in kernels)]
    velocities = [torch.zeros_like(kernel) for kernel in kernels]
    step_others = create_adam_optimizer(nn.ParameterList(others), steps, learning_rate=4e-3)
    progress = (number / steps for number in range(1, steps + 1))

    @torch.no_grad()
    def step() -> None:
        fraction = next(progress)
        step_size = learning_rate * min(fraction / _WARM_UP_FRACTION, 1.01 - fraction)
        for kernel, velocity in zip(kernels, velocities, strict=True):
            assert kernel.grad is not None
            velocity.mul_(_MOMENTUM).add_(kernel.grad)
            direction = orthogonalize_matrix((kernel.grad + _MOMENTUM * velocity).flatten(1))
            kernel.mul_(1 - step_size * _WEIGHT_DECAY).sub_(
                direction.view(kernel.shape), alpha=step_size
            )
        step_others()

    return step


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values brought near 1 by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
