"""Ways to find a Web case's jitter from OpenGL's frames of it: ours, and three general solvers.

Each is `solver(case, gl, frames, seed=0, device="cpu") -> {"k1", "k2", "b1"}`, sees the frames in 8 bits over a known
colour, and knows the textures, the scene and the times. A peer starts from the effect's defaults at seed 0 and from
a random point at any other, and works in coordinates in which every declared range has length 1.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

import difffx
from experiments.cases import case_clip, case_effect
from experiments.common import annealed
from reference.cases import Case
from reference.opengl import OpenGL
from reference.saving import UNITY_BLUE

Jitter = dict[str, float]

JITTER = {name: difffx.Web.declared[name] for name in ("k1", "k2", "b1")}
ADAM: dict[str, Any] = {"steps": 120, "rate": 0.04, "first_softness": 0.2, "last_softness": 0.005}
LBFGS: dict[str, Any] = {"iterations": 20, "softnesses": (0.2, 0.03, 0.005)}
CMA_ES: dict[str, Any] = {"sigma": 0.25, "popsize": 12, "maxfevals": 600, "tolx": 5e-4}
SOLVED = 0.05  # the exact error, as a share of an empty frame's, at which restarts stop


class Solver(Protocol):
    def __call__(self, case: Case, gl: OpenGL, frames: np.ndarray, *, seed: int = 0, device: str = "cpu") -> Jitter: ...


def ours(case: Case, gl: OpenGL, frames: np.ndarray, *, seed: int = 0, device: str = "cpu") -> Jitter:
    known = {"start": 0, "background": UNITY_BLUE}
    result = difffx.fit(case_effect(case).to(device), case_clip(frames, case), fix=known, seed=seed)
    return {name: result.parameters[name] for name in JITTER}


def adam(case: Case, gl: OpenGL, frames: np.ndarray, *, seed: int = 0, device: str = "cpu") -> Jitter:
    """On the fused relaxed step, with a cosine rate and annealed softness."""
    loss, point = _relaxed_loss(case, frames, device), torch.tensor(_start(seed), device=device, requires_grad=True)
    optimizer = torch.optim.Adam([point], ADAM["rate"], betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ADAM["steps"])
    for step in range(ADAM["steps"]):
        optimizer.zero_grad()
        loss(point, annealed(ADAM["first_softness"], ADAM["last_softness"], step, ADAM["steps"])).backward()
        optimizer.step()
        schedule.step()
    return _jitter(point.tolist())


def lbfgs(case: Case, gl: OpenGL, frames: np.ndarray, *, seed: int = 0, device: str = "cpu") -> Jitter:
    """On the fused relaxed step, with a strong Wolfe line search, begun anew at each softness."""
    loss, point = _relaxed_loss(case, frames, device), torch.tensor(_start(seed), device=device, requires_grad=True)
    for softness in LBFGS["softnesses"]:

        def closure(softness: float = softness) -> Tensor:
            point.grad = None
            error = loss(point, softness)
            error.backward()
            return error

        torch.optim.LBFGS([point], max_iter=LBFGS["iterations"], line_search_fn="strong_wolfe").step(closure)
    return _jitter(point.tolist())


def cma_es(case: Case, gl: OpenGL, frames: np.ndarray, *, seed: int = 0, device: str = "cpu") -> Jitter:
    """On the real shader, whose frames stay in the OpenGL process. The phase is periodic, so it has no bounds."""
    import cma  # slow, as it imports pyplot

    gl.set_target(_target(case, frames).numpy())
    options = {name: value for name, value in CMA_ES.items() if name != "sigma"}
    options |= {"bounds": [[0, 0, None], [1, 1, None]], "seed": seed + 1, "verbose": -9}  # its seed 0 is the clock
    search = cma.CMAEvolutionStrategy(_start(seed), CMA_ES["sigma"], options)
    search.optimize(lambda point: _exact_error(case, gl, _jitter(point.tolist())))
    return _jitter(search.result.xbest.tolist())


def restarted(
    solver: Solver, case: Case, gl: OpenGL, frames: np.ndarray, attempts: int, *, seed: int = 0, device: str = "cpu"
) -> Iterator[Jitter]:
    """The best answer so far, by the real shader's error, after each attempt, until the frames are explained."""
    target = _target(case, frames)
    best, least = {}, math.inf
    for attempt in range(attempts):
        found = solver(case, gl, frames, seed=seed * attempts + attempt if attempt else 0, device=device)
        gl.set_target(target.numpy())
        if (error := _exact_error(case, gl, found)) < least:
            best, least = found, error
        yield best
        if least < SOLVED * _empty_error(target):
            return


def _target(case: Case, frames: np.ndarray) -> Tensor:
    return (case_clip(frames, case).read() / 255).contiguous()


def _empty_error(target: Tensor) -> float:
    return (target - target.new_tensor(UNITY_BLUE)[:, None, None]).square().mean().item()


def _relaxed_loss(case: Case, frames: np.ndarray, device: str) -> Callable[[Tensor, float], Tensor]:
    """Scaled to about 1, since L-BFGS takes the size of its first step from the gradient's."""
    effect, target = case_effect(case).to(device), _target(case, frames).to(device)
    times = torch.tensor(case.times, dtype=torch.float32, device=device)
    scale = 1 / _empty_error(target)
    return lambda point, softness: (
        scale * effect.mse(times, target, UNITY_BLUE, softness=softness, backend="fused", **_values(point))
    )


def _exact_error(case: Case, gl: OpenGL, jitter: Jitter) -> float:
    options = {"size": case.size, "mesh": case.mesh, "background": UNITY_BLUE} | case.parameters | jitter
    return gl.error(case.effect, case.main, case.noise, case.times, **options)


def _start(seed: int) -> list[float]:
    if seed:
        return np.random.default_rng(seed).random(len(JITTER)).tolist()
    return [(np.asarray(param.default).item() - param.low) / param.span for param in JITTER.values()]


def _values(point: Iterable[Any]) -> dict[str, Any]:
    return {name: param.low + param.span * share for (name, param), share in zip(JITTER.items(), point)}


def _jitter(point: list[float]) -> Jitter:
    return difffx.Web.canonical(_values(point))
