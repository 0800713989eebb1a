"""Placing the given textures in the frame: the sprite's rectangle, and each texture's tiling and offset."""

import math

import torch
from torch import Tensor

from difffx.fitting.guesses.alignment import CONVINCING, Alignment, Matcher
from difffx.fitting.guesses.footage import CELL, Footage
from difffx.fitting.guesses.framing import bounding_box
from difffx.fitting.problem import Problem, Values
from difffx.fitting.solvers.least_squares import robust_loss
from difffx.scene.colour import over, premultiply

_UNRELATED = 0.6


def cell_uv(problem: Problem, shape: torch.Size, cell: int = CELL) -> tuple[Tensor, Tensor]:
    """The crop's u at each column, and its v at each row, of an image of the lattice's cells."""
    v, u = (
        ((torch.arange(count) * cell + (cell - 1) / 2) * problem.step + 0.5) / side
        for count, side in zip(shape, problem.clip.size)
    )
    return u, 1 - v


def on_quad(scale: Tensor, shift: Tensor, rect: Tensor) -> tuple[Tensor, Tensor]:
    """The tiling and offset that make a texture's uv `scale * uv + shift` of the crop's, for a quad at `rect`."""
    return scale * rect[2:], shift + scale * torch.stack([rect[0], 1 - rect[1] - rect[3]])


def place_sprite(problem: Problem, footage: Footage) -> float:
    """Place the main texture on the whole frame, and return how well the two correlate."""
    texture = premultiply(problem.effect.main.cpu())
    texture = torch.cat([texture.expand(3, -1, -1), torch.ones_like(texture[:1])]) if len(texture) < 4 else texture
    left, top, right, bottom = bounding_box(footage.subject())
    marked = torch.zeros_like(footage.changing)
    marked[top:bottom, left:right] = True
    if not problem.has_alpha:
        texture = over(texture, footage.gone[:, marked].mean(1))
    matcher = _matcher(problem, footage.frames[footage.whole], marked, detrend=False)
    found = matcher.at(texture, *_in_crop(problem, "tiling", "offset"))
    if found.correlation < 0.98:
        found = max(
            found, matcher.search(texture, _aspects(problem, texture), signed=True), key=lambda a: a.correlation
        )

    # Either the sprite is one copy of the texture, or the texture is tiled across the part that changes.
    height, width = (side / (CELL * problem.step) for side in problem.clip.size)
    box = torch.tensor([left / width, top / height, (right - left) / width, (bottom - top) / height])
    middle = torch.stack([box[0] + box[2] / 2, 1 - box[1] - box[3] / 2])
    extent = 1 / found.scale.abs()
    corner = ((found.scale * middle + found.shift).floor() + 0.5 - found.shift) / found.scale - extent / 2
    one_copy = torch.stack([corner[0], 1 - corner[1] - extent[1], *extent])
    choices: list[Values] = [{}, {"rect": one_copy, "tiling": found.scale.sign(), "offset": (found.scale < 0).float()}]
    for rect in (problem.values["rect"], box) if problem.may_find("rect") else (problem.values["rect"],):
        tiling, offset = on_quad(found.scale, found.shift, rect)
        choices.append({"rect": rect, "tiling": tiling, "offset": _wrapped(offset)})
    choices = [{name: value for name, value in choice.items() if problem.may_find(name)} for choice in choices]
    view, intact = problem.view([footage.whole]), {"percent": torch.tensor([float(problem.params["percent"].low)])}
    # Later choices are less usual, and must earn their place.
    losses = [robust_loss(view.residual(choice | intact, cell=4)) * 1.2**rank for rank, choice in enumerate(choices)]
    problem.values |= choices[int(torch.stack(losses).argmin())]
    return found.correlation


def place_noise(problem: Problem, footage: Footage) -> None:
    """Match the noise to the order in which pixels vanish, with its channel, inversion and sweep if it has those."""
    order, shown = footage.vanishing_order()
    if shown.sum() < 32:
        return
    noise, general = problem.effect.noise.cpu(), "channel" in problem.params
    matcher = _matcher(problem, order[None], shown, detrend=general and problem.may_find("sweep"))
    channels = [min(int(problem.values.get("channel", 0)), len(noise) - 1)]
    if general and problem.may_find("channel"):
        channels = [c for c in range(len(noise)) if noise[c].std() > 0 and not any(map(noise[c].equal, noise[:c]))] or [
            0
        ]
    signed = not (general and problem.may_find("invert"))
    sign = -1 if signed and bool(problem.values.get("invert")) else 1
    textures = {channel: sign * noise[channel, None] for channel in channels}

    def best(alignments: dict[int, Alignment]) -> tuple[int, Alignment]:
        return max(alignments.items(), key=lambda item: item[1].correlation if signed else abs(item[1].correlation))

    present = _in_crop(problem, *(n if n in problem.values else n[6:] for n in ("noise_tiling", "noise_offset")))
    channel, found = best({c: matcher.at(texture, *present) for c, texture in textures.items()})
    if abs(found.correlation) < CONVINCING and problem.may_find("noise_offset"):
        searched = found
        for candidate in textures.values():
            searched = max(
                searched,
                matcher.search(candidate, _aspects(problem, noise), signed=signed),
                key=lambda a: abs(a.correlation),
            )
            if abs(searched.correlation) > CONVINCING:
                break
        if abs(searched.correlation) > abs(found.correlation) + 0.05:
            channel, found = best({c: matcher.at(texture, *searched[:2]) for c, texture in textures.items()})
            tiling, offset = on_quad(found.scale, found.shift, problem.values["rect"])
            problem.propose({"noise_tiling": tiling, "noise_offset": _wrapped(offset)})
    if general:
        problem.propose({"channel": torch.tensor(float(channel)), "invert": torch.tensor(float(found.correlation < 0))})
    if abs(found.correlation) < _UNRELATED:
        problem.doubts.append(
            "The noise texture does not match the order in which the pixels vanish, at any tiling or offset "
            f"(the best correlation is {abs(found.correlation):.2f}): "
            "it is probably the wrong texture, or the wrong effect."
        )


def _matcher(problem: Problem, image: Tensor, marked: Tensor, *, detrend: bool) -> Matcher:
    return Matcher(image, marked, *cell_uv(problem, marked.shape), problem.generator, detrend)


def _in_crop(problem: Problem, tiling: str, offset: str) -> tuple[Tensor, Tensor]:
    """The inverse of `on_quad`, for the present values."""
    rect = problem.values["rect"]
    scale = problem.values[tiling] / rect[2:]
    return scale, problem.values[offset] - on_quad(scale, torch.zeros(2), rect)[1]


def _aspects(problem: Problem, texture: Tensor) -> list[float]:
    """Texels that are square on the screen, and a texture tiled equally along the sprite."""
    (height, width), rect = problem.clip.size, problem.values["rect"]
    square, equal = height / width * texture.shape[2] / texture.shape[1], float(rect[2] / rect[3])
    return [square] if abs(math.log(equal / square)) < 0.02 else [square, equal]


def _wrapped(offset: Tensor) -> Tensor:
    return offset - (offset + 0.02).floor()
