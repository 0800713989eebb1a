"""The ways to read a clip, likeliest first: which frames, which pixels, and which of the effect's values moves."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from difffx.fitting.guesses.backdrop import guess_background
from difffx.fitting.guesses.cut import cut_by, find_cut
from difffx.fitting.problem import Problem
from difffx.fitting.request import cropped
from difffx.fitting.solvers.least_squares import robust_loss
from difffx.fitting.solvers.scan import scan
from difffx.media.clip import Clip, Frames

Pose = Callable[[Clip], Problem]

_GLANCED = 12
_MOST_PASSES, _MOST_MOVERS = 2, 3
_WORTH_A_TRY = 0.5  # of the best pass's merit
# The share of the frame under which a crop is worth making. A given sprite often fills the frame with its transparent
# margins, and a crop would only displace it.
_CROP_IF_GIVEN, _CROP = 0.35, 0.85


class Asked(NamedTuple):
    """What the user said of the clip. `pose` makes a problem of any part of it.

    It `is_held` if it was redrawn with a moving sprite held still, which then wanders by a pixel or two.
    """

    clip: Clip
    frames: Frames | None
    crop: Sequence[int] | None
    weight: Tensor | None
    pose: Pose
    is_held: bool = False

    def glance(self) -> Problem:
        """Of a few of the frames."""
        given = self.clip.select(self.frames, self.crop)
        count = min(len(given), _GLANCED)
        return self.pose(given.select([(2 * index + 1) * len(given) // (2 * count) for index in range(count)]))


def readings(asked: Asked, glance: Problem) -> Iterator[Problem]:
    given = asked.clip.select(asked.frames, asked.crop)
    for mover in _movers(glance):
        problem = glance.branch()
        problem.set_free(*mover)
        for part, passes, notes in _parts(problem, asked, given):
            reading = asked.pose(part)
            reading.set_free(*mover)
            reading.cut, reading.passes = find_cut(reading), passes
            reading.notes += [*notes, *(f"{name} is what moves" for name in mover)]
            yield reading


def _movers(glance: Problem) -> list[list[str]]:
    """For a clip that nothing in the effect could follow, the scalars that might. One that cuts comes first."""
    held_curves = [value for value in glance.effect.values().values() if not isinstance(value, Tensor)]
    if glance.animated or held_curves or len(glance.times) < 2 or not glance.frames.diff(dim=0).any():
        return [[]]
    scalars = [
        n
        for n in glance.free
        if n in glance.effect.own_params
        and n in glance.anatomy.read - glance.anatomy.moving
        and not glance.params[n].shape
        and not glance.params[n].choice
    ]
    cutting = [name for name in scalars if cut_by(glance, name)]
    if glance.anatomy.reads_time:  # time may be all that moves
        return [*([name] for name in cutting[:1]), []]

    def loss(name: str) -> float:
        trial = glance.excerpt(glance.active, 2**14)
        guess_background(trial)
        trial.set_free(name)
        scan(trial, halvings=2)
        return float(robust_loss(trial.view(trial.active).residual())) * (0.5 if name in cutting else 1)

    return [[name] for name in sorted(scalars, key=loss)[:_MOST_MOVERS]] or [[]]


def _parts(glance: Problem, asked: Asked, given: Clip) -> Iterator[tuple[Clip, list[tuple[int, int]], list[str]]]:
    """Each with all the clip's passes, and notes on how it was chosen."""
    effect, cut = glance.effect, find_cut(glance)
    # A given rect is a share of the crop, which must then stay as it is. A camera's view is the whole frame.
    finds_region = asked.crop is None and effect.mesh is None and glance.rect not in effect.given | {*glance.animated}
    finds_pass = asked.frames is None and bool(cut or glance.scanned) and not glance.anatomy.moves_with_time
    if (
        not (finds_pass or (finds_region and (cut or glance.scanned)))
        or len(given) < 2
        or set(glance.animated) - set(glance.scanned)
    ):
        yield given, [], []
        return
    # Only this needs SciPy, whose import takes half as long as a whole fit of a Web.
    from difffx.fitting.guesses.framing import Survey

    glance.report("looking for the effect")
    survey = Survey(given, cropped(asked.weight, asked.clip, given), whole_frame=not finds_region)
    # Unless a still sprite is cut, the frames of a pass may look like anything, and only a repeat shows several.
    is_still_cut = cut and effect.mesh is None and not asked.is_held
    passes = survey.passes() if finds_pass and (is_still_cut or survey.repeats()) else []
    spans = [(given.indices[frames.start], given.indices[frames[-1]] + 1) for frames, _ in passes]
    ranked = sorted(passes, key=lambda found: -found.merit)
    tried = [frames for frames, merit in ranked[:_MOST_PASSES] if merit >= _WORTH_A_TRY * ranked[0].merit]
    for frames in tried or [range(len(given))]:
        region = (
            survey.region(frames, _CROP_IF_GIVEN if glance.main in effect.given else _CROP) if finds_region else None
        )
        part = given.select(frames, region)
        yield part, spans, part_notes(given, part, spans)


def part_notes(given: Clip, part: Clip, passes: list[tuple[int, int]]) -> list[str]:
    notes = []
    if len(passes) > 1:
        notes.append(f"the clip's passes are frames {', '.join(f'{start}:{stop}' for start, stop in passes)}")
    if len(part) < len(given):
        notes.append(f"the pass is frames {part.indices[0]}:{part.indices[-1] + 1}")
    if part.size != given.size:
        notes.append(f"the region is {','.join(map(str, part.crop))}")
    return notes
