"""One step: the frames' squared error against a float32 target, and its gradient."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import difffx
from experiments.benchmark import plain
from experiments.benchmark.row import Row, Setting, Work
from reference import textures

IRIS = Path(__file__).parents[2] / "examples" / "iris.glsl"
SOFTNESS = 0.02
JITTER = (0.21, 0.33, 0.7)


def flat_step(effect: str, frames: int, side: int, how: str, setting: Setting) -> Work:
    frames, side = setting.scaled(frames, side)
    main, noise = _flat_textures(side, setting.device)
    percent = torch.linspace(0.1, 0.9, frames, device=setting.device)
    module = (difffx.Burn if effect == "burn" else difffx.Dissolve)(main, noise, percent=percent, softness=SOFTNESS)
    with torch.no_grad():
        target = module(percent=percent + 0.05, softness=0, backend="portable" if how != "mse" else "auto")
    if how in ("eager", "compiled"):
        extra = (
            []
            if effect == "burn"
            else [module.edge_width, torch.stack([getattr(module, f"edge{i}") for i in range(4)])]
        )
        leaves = [tensor.detach().requires_grad_() for tensor in (percent, *extra)]

        def loss(*leaves: Tensor) -> Tensor:
            return (getattr(plain, effect)(main, noise, *leaves, SOFTNESS) - target).square().mean()

        return partial(_value_and_gradient, torch.compile(loss) if how == "compiled" else loss, leaves)
    return partial(_value_and_gradient, lambda *_: _our_loss(module, 0.0, target, how), list(module.parameters()))


def imported_step(frames: int, side: int, how: str, setting: Setting) -> Work:
    frames, side = setting.scaled(frames, side)
    progress = torch.linspace(0.1, 0.9, frames, device=setting.device)
    module = difffx.load_shader(IRIS)(*_flat_textures(side, setting.device), progress=progress, softness=SOFTNESS)
    with torch.no_grad():
        target = module(progress=progress + 0.05, softness=0)
    return partial(_value_and_gradient, lambda *_: _our_loss(module, 0.0, target, how), list(module.parameters()))


def burn_layer(frames: int, side: int, how: str, setting: Setting) -> Work:
    """Forward to frames, and backward from a given gradient to Percent and both textures."""
    frames, side = setting.scaled(frames, side)
    inputs = [*_flat_textures(side, setting.device), torch.linspace(0.1, 0.9, frames, device=setting.device)]
    inputs = [tensor.requires_grad_() for tensor in inputs]
    upstream = (
        torch.linspace(0.5, 1.5, 4 * side * side, device=setting.device).view(4, side, side).repeat(frames, 1, 1, 1)
    )
    layer = {"function": difffx.functional.burn, "eager": plain.burn, "compiled": torch.compile(plain.burn)}[how]

    def work() -> list[Tensor]:
        drawn = layer(*inputs, softness=SOFTNESS)
        return [drawn[frames // 2], *torch.autograd.grad(drawn, inputs, upstream)]

    return work


def web_step(frames: int, side: int, how: str, setting: Setting, *, rings: int = 17, edges: bool = False) -> Work:
    frames, side = setting.scaled(frames, side)
    main, noise = (torch.from_numpy(t[:3]).to(setting.device) for t in textures.spider_web(np.random.default_rng(1000)))
    mesh = difffx.sphere(round(rings * 24 / 17), rings).to(setting.device)
    times = torch.linspace(1, 5, frames, device=setting.device)
    module = difffx.Web(main, noise, mesh=mesh, softness=SOFTNESS, edge_softness=float(edges), size=(side, side))
    module.set(**dict(zip(("k1", "k2", "b1"), JITTER)))
    with torch.no_grad():
        target = module(times, k2=0.35, softness=0, edge_softness=0)
    if how == "nvdiffrast":
        from experiments.benchmark.with_nvdiffrast import web_loss

        loss = web_loss(main, noise, mesh, times, target, SOFTNESS, edges)
    else:
        loss = partial(_web_loss, module, times, target, how)
    return partial(_value_and_gradient, loss, [torch.tensor(JITTER, device=setting.device, requires_grad=True)])


def _web_loss(module: difffx.Web, times: Tensor, target: Tensor, how: str, jitter: Tensor) -> Tensor:
    return _our_loss(module, times, target, how, **dict(zip(("k1", "k2", "b1"), jitter)))


def _our_loss(module: difffx.Effect, times: Tensor | float, target: Tensor, how: str, **values: Tensor) -> Tensor:
    if how == "mse":
        return module.mse(times, target, **values)
    frames = module(times, backend="portable" if how == "portable" else "auto", **values)
    return torch.nn.functional.mse_loss(frames, target)


def _value_and_gradient(loss: Callable[..., Tensor], leaves: list[Tensor]) -> list[Tensor]:
    value = loss(*leaves)
    return [value, torch.autograd.grad(value, leaves)[0]]


def _flat_textures(side: int, device: str) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(1000)
    main, noise = textures.sprite(rng, (side, side)), textures.ember_noise(rng, (side, side))[:3]
    return torch.from_numpy(main).contiguous().to(device), torch.from_numpy(noise).contiguous().to(device)


def _row(name: str, step: Callable[..., Work], hows: list[str], device: str, **targets: float) -> Row:
    labels = {
        "mse": "effect.mse",
        "module": "module, then a loss",
        "eager": "plain eager",
        "compiled": "plain compiled",
    }
    contenders = {labels.get(how, how): partial(step, how) for how in hows}
    return Row(name, contenders, {labels.get(how, how): target for how, target in targets.items()}, device)


_FLAT, _TIERS, _ON_GPU = (
    ["mse", "module", "eager", "compiled"],
    ["mse", "module", "portable"],
    ["mse", "module", "nvdiffrast"],
)

ROWS = [
    _row("Burn step, 32 of 512²", partial(flat_step, "burn", 32, 512), _FLAT, "cpu", eager=10, compiled=2),
    _row("Dissolve step, 32 of 512²", partial(flat_step, "dissolve", 32, 512), _FLAT, "cpu", eager=10, compiled=2),
    _row("Burn step, 320 of 512²", partial(flat_step, "burn", 320, 512), ["mse"], "cpu"),
    _row("Burn step, 8 of 96²", partial(flat_step, "burn", 8, 96), _FLAT, "cpu"),
    _row("Burn layer, 32 of 512²", partial(burn_layer, 32, 512), ["function", "eager", "compiled"], "cpu"),
    _row("Web step, 32 of 512²", partial(web_step, 32, 512), _TIERS, "cpu", portable=5),
    _row("Web step, 320 of 512²", partial(web_step, 320, 512), ["mse"], "cpu"),
    _row("Web step, 32 of 1620²", partial(web_step, 32, 1620), ["mse"], "cpu"),
    _row("Web step, 32 of 512², 100,000 triangles", partial(web_step, 32, 512, rings=189), ["mse", "portable"], "cpu"),
    _row("Web step, 32 of 512², soft edges", partial(web_step, 32, 512, edges=True), ["mse"], "cpu"),
    _row("Web step, 8 of 96²", partial(web_step, 8, 96), ["mse", "portable"], "cpu"),
    _row("Imported iris step, 32 of 512²", partial(imported_step, 32, 512), _TIERS, "cpu"),
    _row("Imported iris step, 8 of 96²", partial(imported_step, 8, 96), ["mse"], "cpu"),
    _row("Burn step, 64 of 1024²", partial(flat_step, "burn", 64, 1024), _FLAT, "cuda", eager=5, compiled=4),
    _row("Burn layer, 64 of 1024²", partial(burn_layer, 64, 1024), ["function", "compiled"], "cuda", compiled=2),
    _row(
        "Web step, 32 of 1024²", partial(web_step, 32, 1024), [*_ON_GPU, "portable"], "cuda", nvdiffrast=4, portable=5
    ),
    _row("Web step, 32 of 512²", partial(web_step, 32, 512), _ON_GPU, "cuda", nvdiffrast=2),
    _row(
        "Web step, 32 of 1024², 100,000 triangles",
        partial(web_step, 32, 1024, rings=189),
        _ON_GPU,
        "cuda",
        nvdiffrast=2,
    ),
    _row("Web step, 32 of 1024², soft edges", partial(web_step, 32, 1024, edges=True), _ON_GPU, "cuda", nvdiffrast=2),
]
