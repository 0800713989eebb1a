"""The fit of a sprite that moves, scales or turns: it is held still, fitted so, and then set going again."""

from collections.abc import Callable

import torch

from difffx.fitting.guesses.tracking import carried, held_still, in_pixels, track
from difffx.fitting.problem import Problem
from difffx.fitting.readings import part_notes
from difffx.fitting.smoothing import blurred
from difffx.fitting.solvers.paths import follow
from difffx.fitting.unknowns import BACKGROUND
from difffx.media.clip import Clip

_LEAST_MOTION = 1.0  # pixels, at the sprite's corners
_LEAST_CHANGE = 0.1  # of the sprite's contrast with its background, in squares


def motion_of(problem: Problem, background: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor] | None:
    """What `track` finds, or None if the sprite stands upright and still."""
    if (tracked := track(problem, background)) is None:
        return None
    places, home = (in_pixels(place, problem.step) for place in tracked)
    corners = home[:2] + 0.1 * max(problem.clip.size) * torch.tensor([[1.0, 1.0], [-1.0, -1.0]])
    distances = (carried(corners, home, places) - corners).norm(dim=-1).amax(1)
    return tracked if distances.quantile(0.75) >= _LEAST_MOTION else None


def fit_moving(problem: Problem, background: torch.Tensor, fit_still: Callable[[Clip], Problem]) -> Problem | None:
    """None if it stands upright and still after all."""
    if (tracked := motion_of(problem, background)) is None:
        return None
    places, home = (in_pixels(place, problem.step) for place in tracked)
    frames = held_still(problem, background, *tracked)
    clip = Clip.from_frames(frames, times=problem.clip.times, premultiplied=True)
    still = fit_still(clip)
    positions = list(still.clip.indices)
    moving = still.posed(problem.clip.select(positions))
    moving.weight, moving.picture, moving.is_laid_out = problem.weight, None, False
    moving.values[BACKGROUND] = background[:3]
    moving.passes = [(problem.clip.indices[start], problem.clip.indices[stop - 1] + 1) for start, stop in still.passes]
    moving.notes = [
        *problem.notes,
        *part_notes(problem.clip, moving.clip, moving.passes),
        *(note for note in still.notes if "texture" in note or "linear" in note),
        "the sprite is followed as it moves",
    ]

    (x, y, width, height), rect, size = still.clip.crop, still.values[still.rect], torch.tensor(problem.clip.size[::-1])
    extent = rect[2:] * torch.tensor([width, height])
    centre = torch.tensor([x, y]) + rect[:2] * torch.tensor([width, height]) + extent / 2
    places, rotation = places[positions], problem.effect.stage_names("rotation")[0]
    extents = extent * places[:, 2:3].exp()
    moving.set_free(moving.rect, rotation)
    moving.values[moving.rect] = torch.cat(
        [(carried(centre[None], home, places)[:, 0] - extents / 2) / size, extents / size], 1
    )
    moving.values[rotation] = torch.nn.functional.pad(places[:, 3:].rad2deg(), (2, 0))
    if not _vanishes(frames, background):
        moving.objection = "Nothing dissolves: what changes in the clip is a sprite that moves, and stays whole."
    else:
        follow(moving, int(moving.view(range(len(positions)), 2**18).coverage().sum((1, 2, 3)).argmax()))
    return moving


def _vanishes(frames: torch.Tensor, background: torch.Tensor) -> bool:
    """Whether some frame of the held sprite is unlike the fullest one."""
    images = [blurred(frame / 255 - background[:, None, None]) for frame in frames]
    fullest = max(images, key=lambda image: float(image.square().sum()))
    return bool(max((image - fullest).square().sum() for image in images) > _LEAST_CHANGE * fullest.square().sum())
