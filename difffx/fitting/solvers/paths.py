"""Values that move smoothly, such as a sprite's place or a camera: followed frame by frame, then made curves."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from difffx.fitting.guesses.reprojection import foreground
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.solvers.least_squares import Stage, refine, robust_loss, root_weights
from difffx.fitting.solvers.scan import scan_view
from difffx.fitting.solvers.secants import linearise
from difffx.fitting.unknowns import Values
from difffx.language.curve import Curve
from difffx.language.keys import hermite_basis

_FRAME_PIXELS = 2**16
_STAGES = (Stage(0.0, 6, 4, enough=0.1), Stage(0.0, 2, 6, enough=0.05))
_RECENT, _LEARNING = 3, 0.7  # frames on which shared values are refined, and the share of the clip that settles them
_FEWEST_PIXELS = 24  # with less to see, it is taken to go on as it went
_KEY_COUNTS = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32)
_JUDGED_FRAMES, _JUDGED_PIXELS = 48, 2**21
_ALLOWANCE = 0.1  # of the error, for a curve with fewer keys or a component that stands still
_UNSEEN = 0.03  # of a pixel: so slight a shift puts as many of a hard edge's pixels on its other side, by chance
_NOTHING = 2e-6  # a mean squared error


def follow(problem: Problem, first: int, shared: Sequence[str] = ()) -> None:
    """Outwards from a frame that is right. Each starts where it is, corrected as the frames before it were.

    The `shared` values are refined on the way, on the last few frames.
    """
    names, guide = problem.followed, {name: problem.values[name].clone() for name in problem.followed}
    for onwards in (range(first, len(problem.times)), range(first, -1, -1)):
        velocities = dict.fromkeys(names, torch.zeros(()))
        for before, position in itertools.pairwise([first, *onwards]):
            problem.report("following the motion")
            view = problem.view([position], _FRAME_PIXELS)
            behind = {name: problem.values[name][before] - guide[name][before] for name in names}
            guesses = [
                {name: (guide[name][position] + behind[name] + share * velocities[name])[None] for name in names}
                for share in (1, 0)
            ]
            view.commit(guesses[0])
            scan_view(view, halvings=2)
            if (seen := foreground(view).sum()) < _FEWEST_PIXELS:
                continue
            if (view.coverage() > 0.1).sum() < 0.5 * seen:  # out of place, it fits best by vanishing
                view.commit({name: problem.values[name][[before]] for name in problem.scanned})
            view.commit(min(guesses, key=lambda guess: float(robust_loss(view.residual(guess, cell=4)))))
            learnt = shared if first < position < first + _LEARNING * (len(problem.times) - first) else ()
            if learnt:
                view = problem.view(range(max(position - _RECENT + 1, first), position + 1), _RECENT * _FRAME_PIXELS)
            for stage in _STAGES:
                refine(view, [*names, *problem.scanned, *learnt], stage)
            for name in names if position != first else ():
                moved = problem.values[name][position] - guide[name][position] - behind[name]
                velocities[name] = (velocities[name] + moved) / 2


def smooth_paths(problem: Problem) -> dict[str, tuple[Curve, ...]]:
    """The curves with the fewest keys that fit about as well, which become the present values.

    Components can stand in for each other, as a camera's turn does for its shift, so all are fitted together.
    """
    names, times = problem.followed, problem.times.double()
    curvatures, view = _curvatures(problem, names), problem.view(problem.spread(_JUDGED_FRAMES), _JUDGED_PIXELS)
    widths = [problem.values[name][0].numel() for name in names]
    found = torch.cat([problem.values[name].view(len(times), -1) for name in names], 1).double()
    # Where the frames say nothing, a value keeps near what it was taken to be.
    spans = torch.cat([torch.full((problem.values[n][0].numel(),), problem.params[n].span) for n in names]).double()
    curvatures = curvatures + (0.1 * _NOTHING / spans.square()).diag()

    def as_values(path: Tensor) -> Values:
        return {name: part.float().view_as(problem.values[name]) for name, part in zip(names, path.split(widths, 1))}

    def fitted(count: int, still: Tensor) -> tuple[Tensor, Tensor, Tensor, float]:
        knots = torch.linspace(times[0], times[-1] + 1e-6 * (len(times) == 1), count, dtype=torch.float64)
        basis = torch.from_numpy(hermite_basis(knots[None].numpy(), times.numpy())[0])
        constant = torch.cat([torch.ones(count, 1), torch.zeros(count, 1)]).double()
        spread = torch.block_diag(*[constant if is_still else torch.eye(2 * count).double() for is_still in still])
        design = torch.einsum("tb,kbd->tkd", basis, spread.view(len(still), 2 * count, -1))
        normal = (design.mT @ curvatures @ design).sum(0)
        normal += (1e-9 * normal.diagonal() + 1e-15).diag()
        solution = torch.linalg.solve(normal, (design.mT @ curvatures @ found[..., None]).sum(0))[:, 0]
        path = design @ solution
        residual = view.residual({name: value[view.positions] for name, value in as_values(path).items()}, cell=2)
        return knots, (spread @ solution).view(len(still), 2, count), path, float(robust_loss(residual))

    counts = [count for count in _KEY_COUNTS if count <= max(len(times) // 2, 2)]
    losses = {count: fitted(count, torch.zeros(len(spans), dtype=torch.bool))[3] for count in counts}
    least = min(losses.values())
    shifted = float(robust_loss(pooled(view.target.diff(dim=-1), 2))) / view.step
    allowed = least * (1 + _ALLOWANCE) + _UNSEEN * shifted + _NOTHING
    for count in counts:
        # A component that is held pools all frames, and often fits better for it.
        still, loss = torch.zeros(len(spans), dtype=torch.bool), losses[count]
        for index in range(len(still)):
            still[index] = True
            held = fitted(count, still)[3]
            still[index], loss = (True, held) if held <= max(loss, allowed) else (False, loss)
        if loss <= allowed:
            break
    knots, keys, path, _ = fitted(count, still)
    curves = (
        Curve(knots[:1].tolist(), values[:1].tolist())
        if is_still
        else Curve(knots.tolist(), values.tolist(), slopes.tolist())
        for is_still, (values, slopes) in zip(still, keys)
    )
    problem.values |= as_values(path)
    return {name: tuple(itertools.islice(curves, width)) for name, width in zip(names, widths)}


def _curvatures(problem: Problem, names: Sequence[str]) -> Tensor:
    """`(T, K, K)`: how fast each frame's mean squared error grows away from the present values."""
    curvatures = []
    for position in range(len(problem.times)):
        view = problem.view([position], _FRAME_PIXELS)
        residual, steps = view.residual(cell=2), dict(problem.steps)
        linear = linearise(view, [tuple(names)], view.values(), residual, root_weights(residual), 0.0, 2)
        inverse, problem.steps = torch.linalg.pinv(linear.steps), steps
        curvatures.append(inverse @ linear.normal @ inverse.T / residual.numel())
    return torch.stack(curvatures)
