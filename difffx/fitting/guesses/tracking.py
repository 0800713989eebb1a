"""A sprite that moves, scales or turns over a plain background, followed from frame to frame and held still."""

import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from difffx.fitting.guesses.backdrop import border_colour, most_intact
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import grown, pooled, resized
from difffx.fitting.solvers.evolve import climb
from difffx.fitting.view import to_float
from difffx.scene.colour import over, premultiply

_STANDS_OUT = 0.1
_PLAIN_BORDER = 0.8  # the share of one colour that makes a background plain
_NEW_GROUND = 0.02  # of the sprite: flames and cursors cover less
_POINTS = 384
_MISMATCH = 0.1  # a difference of colour that is as likely an edge or a hole as a misplacement
_FEWEST_PIXELS = 0.02  # of the sprite's: with less left, it is taken to go on as it went
_OUTLINE = 2  # the weight of a point that falls on bare ground, beside that of a wrong colour
_INERTIA = 1  # the cost of swerving by the sprite's radius. With much less, remnants snap to whatever looks like them.
_VANISHING = 0.3  # the weight of what is missing from a frame, beside what is new in it
# Of the mismatch between frames, the most that a motion may leave. Following a still sprite's holes leaves over 0.95.
_NEEDED = 0.92
_COMPARED, _AMPLE = 24, 0.1  # frames, and the share of the sprite that each must show
_ANGLES = 24

# A place is the sprite's centre, in pixels from the top left; the logarithm of its size; and its angle in radians,
# anticlockwise. The anchor frame's size is the unit.


def plain_background(problem: Problem) -> Tensor | None:
    """Its colour, or transparent black."""
    if problem.has_alpha:
        return torch.zeros(4)
    colour, share = border_colour(to_float(problem.frames[problem.spread(9)]))
    return colour if share > _PLAIN_BORDER else None


def travels(problem: Problem, background: Tensor) -> bool:
    """Whether, again and again, it covers new ground as it leaves old. One that only vanishes does one or the other."""
    contrast = (pooled(to_float(problem.frames), 2) - background[:, None, None]).abs().amax(1)
    plain, near = contrast > 2 * _STANDS_OUT, grown(contrast > _STANDS_OUT / 2, 1)
    quarter = max(len(plain) // 4, 1)  # of the clip: in less, most sprites move by no more than their blurred edge
    later, earlier = slice(quarter, None), slice(-quarter)
    arrived, left = ((plain[a] & ~near[b]).sum((1, 2)) for a, b in ((later, earlier), (earlier, later)))
    return int((arrived.minimum(left) > _NEW_GROUND * plain.sum((1, 2)).max()).sum()) >= max(2, quarter)


def track(problem: Problem, background: Tensor) -> tuple[Tensor, Tensor] | None:
    """`(T, 4)` places in the lattice's pixels, and the anchor's, where the held sprite is to stand upright."""
    behind, frames = background[:, None, None], problem.frames
    areas = torch.stack([_marked(to_float(frame) - behind).sum() for frame in frames])
    anchor = most_intact(areas.float())
    if areas[anchor] < 16:
        return None
    first = _softened(to_float(frames[anchor]) - behind)
    points = _points(first, problem.generator)
    radius = float((points - points.mean(0)).square().sum(1).mean().sqrt())
    home = torch.cat([points.mean(0), torch.zeros(2)])
    places, unit = home.repeat(len(frames), 1), torch.tensor([radius, radius, 1, 1])
    for onwards in (range(anchor + 1, len(frames)), range(anchor - 1, -1, -1)):
        place, velocity, last = home, torch.zeros(4), first
        for index in onwards:
            problem.report("following the sprite")
            image, expected = _softened(to_float(frames[index]) - behind), place + velocity
            if areas[index] > _FEWEST_PIXELS * areas[anchor] * (2 * place[2]).exp():
                found = _registered(
                    image, [(first, home), (last, place)], torch.stack([expected, place]), unit, problem.generator
                )
                place, velocity, last = (
                    found,
                    found - place if index == onwards[0] else velocity.lerp(found - place, 0.6),
                    image,
                )
            else:
                place, last = expected, image
            places[index] = place
    ample = (areas > _AMPLE * areas[anchor]).nonzero()[:, 0].tolist()
    if not _is_needed(problem, behind, {index: places[index] for index in problem.spread(_COMPARED, ample)}):
        places[:] = home
    places[:, 3] += _tilt(problem, first, home, radius, background)
    return places, home


def held_still(problem: Problem, background: Tensor, places: Tensor, home: Tensor) -> Tensor:
    """The clip's frames, premultiplied, as a camera that went with the sprite would have seen them."""
    (height, width), behind, still = problem.clip.size, background[:, None, None], []
    pixels = torch.stack(torch.meshgrid(torch.arange(width) + 0.5, torch.arange(height) + 0.5, indexing="xy"), -1).view(
        -1, 2
    )
    for positions, chunk in problem.clip.chunks():
        for frame, place in zip(chunk, places[positions]):
            moved = carried(pixels, in_pixels(home, problem.step), in_pixels(place, problem.step))
            seen = _looked_up(to_float(frame) - behind, moved[None]).view(-1, height, width) + behind
            still.append(seen.mul_(255).round_().clamp_(0, 255).byte())
    return torch.stack(still)


def in_pixels(places: Tensor, step: int) -> Tensor:
    """From those of a lattice."""
    return torch.cat([(places[..., :2] - 0.5) * step + 0.5, places[..., 2:]], -1)


def carried(points: Tensor, source: Tensor, destination: Tensor) -> Tensor:
    """`(..., P, 2)`: where points of the sprite go, when it goes from one place to another."""
    points, start, end = (torch.view_as_complex(x[..., :2].contiguous()) for x in (points, source, destination))
    factor = torch.polar((destination[..., 2] - source[..., 2]).exp(), source[..., 3] - destination[..., 3])
    return torch.view_as_real(((points - start[..., None]) * factor[..., None]).add_(end[..., None]))


def _is_needed(problem: Problem, behind: Tensor, places: dict[int, Tensor]) -> bool:
    """Whether each of these frames is more like the one before for being moved. Distant ones differ in any case."""
    mismatches = torch.zeros(2)
    images = ((_softened(to_float(problem.frames[index]) - behind), place) for index, place in places.items())
    for (earlier, source), (image, place) in itertools.pairwise(images):
        own = _points(image, problem.generator)
        there = _looked_up(earlier, torch.stack([carried(own, place, source), own]))
        mismatches += _mismatch(there, _looked_up(image, own[None]))
    return bool(mismatches[0] < _NEEDED * mismatches[1])


def _registered(
    image: Tensor, known: list[tuple[Tensor, Tensor]], guesses: Tensor, unit: Tensor, generator: torch.Generator
) -> Tensor:
    """The place at which the image looks most like the `known` ones, which are each given with their place."""
    own = _points(image, generator)
    theirs = [_points(other, generator) for other, _ in known]
    colours, other_colours = (
        _looked_up(image, own[None]),
        [_looked_up(other, points[None]) for (other, _), points in zip(known, theirs)],
    )

    def cost(tried: Tensor) -> Tensor:
        total = _INERTIA * (tried - guesses[0] / unit).square().sum(1)
        for (other, place), points, wanted in zip(known, theirs, other_colours):
            total += _misplaced(_looked_up(other, carried(own, tried * unit, place)), colours)
            total += _VANISHING * _misplaced(_looked_up(image, carried(points, place, tried * unit)), wanted)
        return total

    centred = torch.cat([own.mean(0) - theirs[-1].mean(0) + known[-1][1][:2], guesses[0, 2:]])
    starts = torch.cat([guesses, centred[None]]) / unit
    found = climb(cost, starts, 0.08, 10, generator)[0]
    return climb(cost, found[:1], 0.01, 16, generator)[0][0] * unit


def _tilt(problem: Problem, image: Tensor, home: Tensor, radius: float, background: Tensor) -> float:
    """The anchor's angle, where one copy of a given texture shows it plainly."""
    if problem.main not in problem.effect.given:
        return 0.0
    texture = problem.effect.textures()[problem.main].cpu()
    texture = premultiply(resized(texture, [min(side, 96) for side in texture.shape[1:]]))
    texture = torch.cat(
        [texture[:3].expand(3, -1, -1), texture[3:] if len(texture) == 4 else torch.ones_like(texture[:1])]
    )
    texture = texture if problem.has_alpha else over(texture, background) - background[:, None, None]
    points, own = _points(texture, problem.generator), _points(image, problem.generator)
    if len(points) < 16:
        return 0.0
    centre, colours = points.mean(0), _looked_up(image, own[None])
    size = math.log(radius / float((points - centre).square().sum(1).mean().sqrt()))

    def cost(tried: Tensor) -> Tensor:
        """Of a shift, a size, an angle and an aspect."""
        place = torch.cat([home[:2] + radius * tried[:, :2], size + tried[:, 2:3], tried[:, 3:4]], 1)
        stretch = torch.stack([tried[:, 4], -tried[:, 4]], 1).exp()[:, None]
        return _mismatch(_looked_up(texture, carried(own, place, torch.zeros(4)) * stretch + centre), colours)

    angles = (torch.arange(_ANGLES) - _ANGLES // 2) * (math.tau / _ANGLES)
    found, costs = climb(cost, F.pad(angles[:, None], (3, 1)), 0.12, 24, problem.generator)
    upright = found[:, 3].abs() < 0.1
    best = int((costs * torch.where(upright, 0.7, 1)).argmin())  # a sprite that looks the same turned is upright
    found, costs = climb(cost, found[best : best + 1], 0.01, 20, problem.generator)
    return float(found[0, 3]) if costs[0] < 0.5 else 0.0


def _softened(image: Tensor) -> Tensor:
    return F.avg_pool2d(image, 3, 1, 1)


def _marked(image: Tensor) -> Tensor:
    return image.abs().amax(0) > _STANDS_OUT


def _points(image: Tensor, generator: torch.Generator) -> Tensor:
    marked = _marked(image).nonzero().flip(1) + 0.5
    return marked[torch.randperm(len(marked), generator=generator)[:_POINTS]] if len(marked) else torch.zeros(1, 2)


def _looked_up(image: Tensor, points: Tensor) -> Tensor:
    """`(C, N, P)` at `(N, P, 2)` points."""
    scales = (2 / torch.tensor(image.shape[:0:-1])).repeat(points.shape[1])  # PyTorch is slow over a last axis of 2
    grid = (points.flatten(1) * scales).sub_(1).view(points.shape)
    return F.grid_sample(image[None], grid[None], align_corners=False)[0]


def _mismatch(colours: Tensor, wanted: Tensor) -> Tensor:
    """From 0 to 1."""
    squares = (colours - wanted).square_().sum(0)
    return (squares / (squares + _MISMATCH**2)).mean(1)


def _misplaced(colours: Tensor, wanted: Tensor) -> Tensor:
    """Of points of the sprite. Charring may change all their colours at once, and then only the outline places them."""
    on_bare_ground = (1 - colours.abs().amax(0) / _STANDS_OUT).clamp_min_(0)
    return _mismatch(colours, wanted) + _OUTLINE * on_bare_ground.mean(1)
