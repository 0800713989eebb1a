"""Gradient descent through the relaxed render, for a loss of the user's and for fits with many unknowns."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from difffx.fitting.problem import Problem
from difffx.fitting.view import View

Loss = Callable[[Tensor, Tensor], Tensor]
MakeOptimizer = Callable[[list[dict[str, Any]]], torch.optim.Optimizer]

_CHECK_EVERY = 10
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


class Adam:
    """`torch.optim.Adam` with its defaults. That class takes over a second to import PyTorch's compiler."""

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        self.param_groups = groups
        self._states: list[Any] = [
            ([torch.zeros_like(tensor)], [torch.zeros_like(tensor)], [], [torch.zeros(())])
            for (tensor,) in (group["params"] for group in groups)
        ]

    def step(self, closure: Callable[[], Tensor]) -> None:
        closure()
        for group, state in zip(self.param_groups, self._states):
            if (gradient := group["params"][0].grad) is not None:
                adam(group["params"], [gradient], *state, lr=group["lr"], **_ADAM)


def descend(
    view: View,
    names: Iterable[str],
    tensors: Mapping[Tensor, float] = {},
    *,
    loss: Loss | None = None,
    penalty: Callable[[], Tensor] | None = None,
    optimizer: MakeOptimizer | None = None,
    steps: int = 150,
    softness: tuple[float, float] = (0.01, 0.002),
    straight_through: bool = False,
) -> None:
    """Train the named values, and the effect's own `tensors` at their learning rates, while the softness anneals.

    The exact render is scored along the way, and the best state that it saw is the one kept.
    """
    problem = view.problem
    moved = [name for name in names if not problem.params[name].choice]
    values = {name: view.values()[name].to(problem.device, copy=True).requires_grad_() for name in moved}
    bounded = [name for name in moved if not problem.params[name].periodic]
    bounds = {name: torch.stack(problem.params[name].bounds()).to(problem.device) for name in bounded}
    rates = {value: _learning_rate(problem, name) for name, value in values.items()} | dict(tensors)
    if not rates:
        return
    chosen = (optimizer or Adam)([{"params": [tensor], "lr": rate} for tensor, rate in rates.items()])
    first_rates = [group["lr"] for group in chosen.param_groups]

    def objective(softness: float) -> Tensor:
        if loss is None:
            value = view.error(values, softness, straight_through=straight_through and softness > 0)
        else:
            weight = 1.0 if view.weight is None else view.weight
            value = loss(view.render(values, softness) * weight, view.target * weight)
        return value + penalty() if penalty else value

    def closure() -> Tensor:
        for tensor in rates:
            tensor.grad = None
        with torch.enable_grad():
            value = objective(softness[0] * (softness[1] / softness[0]) ** (step / steps))
            # Adam's epsilon would swamp the tiny gradient that a mean gives each texel.
            (value / scale).backward(inputs=list(rates))
        return value.detach() / scale

    least = float(objective(0.0))
    scale, best = max(abs(least), 1e-6) * 1e-3, [tensor.clone() for tensor in rates]
    for step in range(steps):
        for group, rate in zip(chosen.param_groups, first_rates):
            group["lr"] = rate * math.cos(math.pi / 2 * step / steps) ** 2
        chosen.step(closure)  # type: ignore[arg-type]
        for name in bounded:
            values[name].clamp_(*bounds[name])
        for texture in problem.effect.textures().values():
            if any(texture is tensor for tensor in tensors):
                texture.clamp_(0, 1)
        if (step + 1) % _CHECK_EVERY == 0 or step == steps - 1:
            exact = float(objective(0.0))
            problem.record(type(chosen).__name__, exact)
            if exact < least:
                least, best = exact, [tensor.clone() for tensor in rates]
    for tensor, value in zip(rates, best):
        tensor.copy_(value)
        tensor.grad = None
    view.commit({name: value.cpu() for name, value in values.items()})
    problem.stopped = f"{type(chosen).__name__} took its {steps} steps"


def _learning_rate(problem: Problem, name: str) -> float:
    param = problem.params[name]
    return 0.002 * param.span
