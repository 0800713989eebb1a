"""A sprite that vanishes, laid out from the clip's ends and from the order in which its pixels go."""

import itertools
import math

import torch
from torch import Tensor

from difffx.fitting.guesses.alignment import CONVINCING, Alignment, Matcher
from difffx.fitting.guesses.cut import Cut, response
from difffx.fitting.guesses.field import shape_field
from difffx.fitting.guesses.footage import BEGUN, CELL, Footage, bounding_box, footage_of
from difffx.fitting.guesses.recovery import on_quad, recover_main, recover_mask, still_image
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import resized
from difffx.fitting.solvers.least_squares import robust_loss
from difffx.fitting.unknowns import BACKGROUND, Values
from difffx.scene.colour import over, premultiply

_UNRELATED, _SAME_PICTURE = 0.6, 0.7  # correlations
_MOST_CHOICES = 32


def lay_out(problem: Problem, cut: Cut) -> None:
    """The background, the sprite and the mask. A texture that was not given is recovered."""
    problem.report("reading the clip")
    footage, given = footage_of(problem), problem.effect.given
    problem.is_laid_out = True
    if not footage.changing.any():
        problem.objection = "Nothing happens in these frames. Check the frames and the crop."
        return
    progress = footage.progress()
    problem.active = ((progress > BEGUN) & (progress < 1 - BEGUN)).nonzero()[:, 0].tolist() or problem.active
    _set_background(problem, footage)
    if problem.main in given:
        _place_either_end(problem, cut, footage)
    elif problem.main in problem.anatomy.textures:
        recover_main(problem, footage)
    else:
        problem.propose({problem.rect: _box(problem, footage)})
        problem.found |= {problem.rect}
    if cut.mask and cut.mask not in given:
        recover_mask(problem, cut, footage)
        return
    problem.report("placing the noise")
    settled, correlation = _place_mask(problem, cut, footage) if cut.mask else ([], 0.0)
    correlation = max(correlation, shape_field(problem, cut, footage, settled))
    if cut.mask and correlation < _UNRELATED:
        problem.doubts.append(
            f"The {cut.mask} texture does not match the order in which the pixels vanish, at any tiling or offset "
            f"(the best correlation is {correlation:.2f}): it is probably the wrong texture, or the wrong effect."
        )


def _set_background(problem: Problem, footage: Footage) -> None:
    if problem.has_alpha or not problem.may_find(BACKGROUND):
        return
    if footage.colour is None:
        problem.picture = still_image(problem, footage, footage.deepest)
    else:
        problem.values[BACKGROUND] = footage.colour


def _place_either_end(problem: Problem, cut: Cut, footage: Footage) -> None:
    problem.report("placing the sprite")
    match = _place_sprite(problem, cut, footage)
    if match < _SAME_PICTURE and footage.colour is None:  # it may be the later of two pictures that the texture shows
        other = problem.branch()
        _set_background(other, footage.reversed())
        if (other_match := _place_sprite(other, cut, footage.reversed())) > match:
            problem.adopt(other)
            footage.whole, footage.deepest, match = footage.deepest, footage.whole, other_match
    if match < _SAME_PICTURE:
        problem.doubts.append("The main texture is nowhere in the clip: it is probably the wrong texture.")


def _box(problem: Problem, footage: Footage) -> Tensor:
    """The rectangle around the sprite, in shares of the crop."""
    left, top, right, bottom = bounding_box(footage.subject())
    height, width = (side / (CELL * problem.step) for side in problem.clip.size)
    return torch.tensor([left / width, top / height, (right - left) / width, (bottom - top) / height])


def _cell_uv(problem: Problem, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """The crop's u at each column, and its v at each row, of an image of the lattice's cells."""
    v, u = (
        ((torch.arange(count) * CELL + (CELL - 1) / 2) * problem.step + 0.5) / side
        for count, side in zip(shape, problem.clip.size)
    )
    return u, 1 - v


def _place_sprite(problem: Problem, cut: Cut, footage: Footage) -> float:
    """Place the main texture on the whole frame, and return how well the two correlate."""
    texture, rect, (tiling, offset) = (
        premultiply(problem.effect.textures()[problem.main].cpu()),
        problem.rect,
        problem.placing(problem.main),
    )
    texture = torch.cat([texture.expand(3, -1, -1), torch.ones_like(texture[:1])]) if len(texture) < 4 else texture
    left, top, right, bottom = bounding_box(footage.subject())
    marked = torch.zeros_like(footage.changing)
    marked[top:bottom, left:right] = True
    if not problem.has_alpha:
        texture = over(texture, footage.gone[:, marked].mean(1))
    matcher = matcher_for(problem, footage.frames[footage.whole], marked, detrend=False)
    found = matcher.at(texture, *_in_crop(problem, tiling, offset))
    if found.correlation < 0.98:
        found = max(found, matcher.search(texture, aspects(problem, texture), signed=True), key=lambda a: a.correlation)

    # Either the sprite is one copy of the texture, or the texture is tiled across the part that changes.
    box = _box(problem, footage)
    middle = torch.stack([box[0] + box[2] / 2, 1 - box[1] - box[3] / 2])
    extent = 1 / found.scale.abs()
    corner = ((found.scale * middle + found.shift).floor() + 0.5 - found.shift) / found.scale - extent / 2
    one_copy = torch.stack([corner[0], 1 - corner[1] - extent[1], *extent])
    choices: list[Values] = [{}, {rect: one_copy, tiling: found.scale.sign(), offset: (found.scale < 0).float()}]
    for place in (problem.values[rect], box) if problem.may_find(rect) else (problem.values[rect],):
        scale, shift = on_quad(found.scale, found.shift, place)
        choices.append({rect: place, tiling: scale, offset: wrapped(shift)})
    choices = [
        {name: x for name, x in choice.items() if problem.may_find(name) and name in problem.anatomy.read}
        for choice in choices
    ]
    view, intact = problem.view([footage.whole]), {cut.value: torch.tensor([float(cut.whole)])}
    # Later choices are less usual, and must earn their place.
    losses = [robust_loss(view.residual(choice | intact, cell=4)) * 1.2**rank for rank, choice in enumerate(choices)]
    problem.values |= choices[int(torch.stack(losses).argmin())]
    problem.found |= {rect} if (problem.values[tiling].abs() == 1).all() else {rect, tiling, offset}
    return found.correlation


def _place_mask(problem: Problem, cut: Cut, footage: Footage) -> tuple[list[str], float]:
    """Match the mask to the order in which pixels vanish. Returns the choices so settled, and the correlation."""
    assert cut.mask
    (order, shown), (tiling, offset) = footage.vanishing_order(), problem.placing(cut.mask)
    fields = _fields(problem, cut)
    if shown.sum() < 32 or not fields:
        return [], 1.0
    shaping = [name for name in problem.effect.own_params if name in problem.anatomy.opacity and name != cut.value]
    may_sweep = any(
        problem.may_find(n) and not problem.params[n].choice and n not in problem.widths
        for n in shaping
        if _is_compared(problem, cut, n)
    )
    matcher = matcher_for(problem, order[None], shown, detrend=may_sweep)

    def best(scale: Tensor, shift: Tensor) -> tuple[Values, Alignment]:
        return max(
            ((choice, matcher.at(field, scale, shift)) for choice, field in fields),
            key=lambda pair: pair[1].correlation,
        )

    choice, found = best(*_in_crop(problem, tiling, offset))
    if found.correlation < CONVINCING and problem.may_find(offset) and offset in problem.anatomy.read:
        searched, tried = found, list[Tensor]()
        for _, field in fields:
            if any(field.allclose(-other, atol=1e-3) for other in tried):
                continue
            tried.append(field)
            signed = not any(field.allclose(-other, atol=1e-3) for _, other in fields)
            searched = max(
                searched,
                matcher.search(field, aspects(problem, field), signed=signed),
                key=lambda a: abs(a.correlation),
            )
            if abs(searched.correlation) > CONVINCING:
                break
        if abs(searched.correlation) > found.correlation + 0.05:
            choice, found = best(*searched[:2])
            scale, shift = on_quad(found.scale, found.shift, problem.values[problem.rect])
            problem.propose({tiling: scale, offset: wrapped(shift)})
    problem.propose(choice)
    problem.found |= {name for name in (tiling, offset) if name in problem.values}
    return sorted(
        {name for changes, _ in fields for name in changes if not changes[name].equal(choice[name])}
    ), found.correlation


def _is_compared(problem: Problem, cut: Cut, name: str) -> bool:
    return any({name, cut.value} <= names for names in problem.anatomy.comparisons)


def _fields(problem: Problem, cut: Cut) -> list[tuple[Values, Tensor]]:
    """For each choice of the effect's that reads the mask another way, how long each texel would make a pixel last."""
    assert cut.mask
    names = [
        n for n, p in problem.effect.own_params.items() if p.choice and not p.shape and n in problem.anatomy.opacity
    ]
    names = [
        name for name in names if name in problem.values and problem.may_find(name) and name not in problem.animated
    ]
    options = [
        sorted(
            torch.arange(problem.params[n].low, problem.params[n].high + 1.0),
            key=lambda x: bool(x != problem.values[n]),
        )
        for n in names
    ]
    mask = problem.effect.textures()[cut.mask].cpu()
    mask = resized(mask, [min(side, 512) for side in mask.shape[1:]]) if max(mask.shape) > 512 else mask
    mask = mask.expand(3, -1, -1) if len(mask) == 1 else mask
    fields: list[tuple[Values, Tensor]] = []
    for combination in itertools.islice(itertools.product(*options), _MOST_CHOICES):
        choice = dict(zip(names, combination))
        lasting = response(problem, cut, choice).lasting[: len(mask)]
        field = torch.einsum("c,chw->hw", torch.where(lasting.abs() > 0.005, lasting, 0), mask)[None]
        field = (field - field.mean()) / field.std().clamp_min(1e-6) if field.numel() > 1 else 0 * field
        if field.std() > 0.5 and not any(field.allclose(other, atol=1e-3) for _, other in fields):
            fields.append((choice, field))
    return fields


def matcher_for(problem: Problem, image: Tensor, marked: Tensor, *, detrend: bool) -> Matcher:
    return Matcher(image, marked, *_cell_uv(problem, marked.shape), problem.generator, detrend)


def _in_crop(problem: Problem, tiling: str, offset: str) -> tuple[Tensor, Tensor]:
    """The inverse of `on_quad`, for the present values."""
    rect = problem.value(problem.rect)
    scale = problem.value(tiling) / rect[2:]
    return scale, problem.value(offset) - on_quad(scale, torch.zeros(2), rect)[1]


def aspects(problem: Problem, texture: Tensor) -> list[float]:
    """Texels that are square on the screen, and a texture tiled equally along the sprite."""
    (height, width), rect = problem.clip.size, problem.value(problem.rect)
    square, equal = height / width * texture.shape[2] / texture.shape[1], float(rect[2] / rect[3])
    return [square] if abs(math.log(equal / square)) < 0.02 else [square, equal]


def wrapped(offset: Tensor) -> Tensor:
    return offset - (offset + 0.02).floor()
