"""Random effects with known parameters, to train and to score networks on."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Generator, Tensor
from torch.utils.data import Dataset

from difffx.effects.binding import Given, bind, sort_keywords, texture_roles
from difffx.effects.effect import Effect
from difffx.effects.procedural import random_main, random_noise
from difffx.errors import InputError
from difffx.language.curve import Curve
from difffx.language.declarations import Param
from difffx.language.tensors import plain_defaults
from difffx.render.draw import draw
from difffx.scene.options import Options

_CURVE_KEYS = 4


class Item(TypedDict):
    """Every tensor starts with a time axis, of length 1 where it does not change, so a batch broadcasts as it is."""

    frames: Tensor
    times: Tensor
    main: Tensor
    noise: Tensor
    parameters: dict[str, Tensor]


class RandomEffects(Dataset[Item]):
    """`length` clips of one kind of effect, drawn exactly on the CPU. Item i depends only on `seed` and i.

    Each free parameter is uniform in its declared range, and an animated one follows a random smooth curve.

    times, size: of every clip's premultiplied RGBA frames.
    main, noise: a texture `(C, h, w)`, or a stack `(N, C, h, w)` to pick from. By default each item has its own,
        procedural and of the frames' size.
    ranges: other ranges than the declared ones. A fixed parameter that is named here is drawn too.
    keywords: `mesh`, `camera`, `Options`, further textures, and values of parameters, which are then not drawn.

    >>> from difffx import Burn
    >>> item = RandomEffects(Burn, 100, times=[0, 1, 2], size=(32, 48))[7]
    >>> tuple(item["frames"].shape), tuple(item["parameters"]["percent"].shape)
    ((3, 4, 32, 48), (3,))
    """

    @plain_defaults()
    def __init__(
        self,
        kind: type[Effect],
        length: int,
        *,
        times: Tensor | Sequence[float] = (1.0, 2.0, 3.0, 4.0),
        size: tuple[int, int] = (64, 64),
        main: Tensor | None = None,
        noise: Tensor | None = None,
        ranges: Mapping[str, tuple[float, float]] = {},
        seed: int = 0,
        **keywords: Any,
    ) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Effect)):
            raise InputError(f"kind must be a class of effect, such as difffx.Burn, not a {type(kind).__name__}")
        for name, number in (("length", length), ("seed", seed)):
            if not isinstance(number, int | np.integer) or number < 0:
                raise InputError(f"{name} must be a whole number of at least 0, not {number!r}")
        if "softness" in keywords:
            raise InputError("softness cannot be given: a dataset's frames are the exact render")
        self.times = torch.as_tensor(times, dtype=torch.float32).detach().cpu()
        if self.times.ndim != 1 or not len(self.times) or not self.times.isfinite().all():
            raise InputError(f"times must be finite, of shape (T,) with T >= 1, not {tuple(self.times.shape)}")
        self.given, self.options = sort_keywords(kind, keywords, Options(size, softness=0), main, noise)
        self.kind, self.length, self.size, self.seed = kind, length, size, seed
        self.roles, given = texture_roles(kind), self.given.over(kind.presets) if kind.presets else self.given
        images = {role: given.textures.pop(name, None) for role, name in self.roles.items()}
        self.given, (self.main, self.noise) = given, (_as_stack(role, images.get(role)) for role in ("main", "noise"))
        bind(kind, self.given, self.times)  # fail here, and not later in a worker
        self.params = _drawn_params(kind, ranges, self.given.values)

    def __len__(self) -> int:
        return self.length

    @torch.no_grad()
    @plain_defaults()
    def __getitem__(self, index: int) -> Item:
        if not -self.length <= index < self.length:
            raise IndexError(f"index {index} is outside a dataset of {self.length} items")
        # Mixed, since with a sum one seed's items would be the next seed's, shifted by one.
        mixed = np.random.SeedSequence([self.seed, int(index) % self.length]).generate_state(1)
        generator = Generator().manual_seed(int(mixed[0]))
        parameters = {name: _random_value(param, self.times, generator) for name, param in self.params.items()}
        main, noise = (
            self._texture(self.main, random_main, generator),
            self._texture(self.noise, random_noise, generator),
        )
        textures = {name: main if role == "main" else noise for role, name in self.roles.items()}
        frames = draw(
            bind(self.kind, Given(parameters, textures).over(self.given), self.times),
            self.options,
        )
        return Item(frames=frames, times=self.times.clone(), main=main, noise=noise, parameters=parameters)

    def _texture(
        self, stack: Tensor | None, procedural: Callable[[tuple[int, int], Generator], Tensor], generator: Generator
    ) -> Tensor:
        if stack is None:
            return procedural(self.size, generator)[None]
        return stack[torch.randint(len(stack), (1,), generator=generator)]


def _as_stack(name: str, texture: Tensor | None) -> Tensor | None:
    if texture is not None and texture.ndim > 4:
        raise InputError(f"{name} must have shape (C, h, w) or (N, C, h, w), not {tuple(texture.shape)}")
    return None if texture is None else texture.detach().cpu().reshape(-1, *texture.shape[-3:])


def _drawn_params(
    kind: type[Effect], ranges: Mapping[str, tuple[float, float]], held: Mapping[str, Any]
) -> dict[str, Param]:
    params = {name: param for name, param in kind.declared.items() if param.free and name not in held}
    for name, (low, high) in ranges.items():
        if name not in kind.declared:
            raise InputError(f"ranges names {name!r}, but {kind.__name__} has only {', '.join(kind.declared)}")
        if name in held:
            raise InputError(f"{name} cannot both be in ranges and have a value")
        if not low < high:
            raise InputError(f"ranges needs low < high for {name}, not {low} and {high}")
        params[name] = dataclasses.replace(kind.declared[name], low=low, high=high, periodic=False)
    return params


def _random_value(param: Param, times: Tensor, generator: Generator) -> Tensor:
    """`(T,)` if it is animated, and otherwise `(1, *shape)`."""
    low, high = param.bounds()
    share = _random_curve(times, generator) if param.animated else torch.rand(1, *param.shape, generator=generator)
    if param.choice:
        return (low + share * (high - low + 1)).floor().minimum(high)
    return low + share * (high - low)


def _random_curve(times: Tensor, generator: Generator) -> Tensor:
    """Evenly spaced keys with level tangents, which keep the curve within [0, 1]."""
    values = torch.rand(_CURVE_KEYS, generator=generator)
    curve = Curve(torch.linspace(0, 1, _CURVE_KEYS), values, torch.zeros(_CURVE_KEYS))
    return curve((times - times.min()) / (times.max() - times.min()).clamp_min(1e-9))
