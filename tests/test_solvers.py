"""Each solver by itself, on a problem whose answer is known."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage

import difffx
from difffx import Param
from difffx.fitting import curves
from difffx.fitting.curves import artists_curve
from difffx.fitting.guesses.cut import find_cut
from difffx.fitting.outcome import Estimates
from difffx.fitting.problem import Problem
from difffx.fitting.request import prepared, searched_ranges
from difffx.fitting.sample import sample_at
from difffx.fitting.smoothing import blurred
from difffx.fitting.solvers.descent import Adam
from difffx.fitting.solvers.evolve import climb, evolve
from difffx.fitting.solvers.least_squares import Stage, refine
from difffx.fitting.solvers.newton import Newton, annealed
from difffx.fitting.solvers.paths import follow, smooth_paths
from difffx.fitting.solvers.scan import _errors_of_all, scan
from difffx.fitting.unknowns import Unknowns
from experiments.hidden import Ripples
from reference import cases

TIMES = np.linspace(0, 1, 12).tolist()
RIPPLES = {"centre": (0.4, 0.6), "rings": 24.0, "speed": 1.0, "duty": 0.2, "angle": 0.7, "stripes": 4.0}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def seeded():
    return torch.Generator().manual_seed(0)


def posed(start, truth, times=TIMES, animate=()):
    """The problem of finding one effect from another, over black."""
    frames = truth(times, size=(64, 64), softness=0, background=(0.0, 0.0, 0.0))
    effect, free = prepared(start, (), {}, animate)
    clip = difffx.Clip.from_frames(frames, times=times)
    return Problem(effect, clip, searched_ranges(effect, {}), free, seeded(), lambda stage: None)


def burn(**values):
    case = cases.burn_case(80)
    return difffx.Burn(torch.from_numpy(case.main), torch.from_numpy(case.noise), **values)


def test_unknowns_go_to_the_unit_box_and_back():
    params = {
        "angle": Param(0.0, -3, 3, periodic=True),
        "at": Param((0.0, 0.0), -1, 1),
        "n": Param(0, 0, 3, choice=True),
    }
    unknowns = Unknowns({name: param.bounds() for name, param in params.items()}, params)
    point = unknowns.confined(torch.tensor([1.25, -0.5, 0.75, 0.6]))
    values = unknowns.decode(point)
    assert {name: value.tolist() for name, value in values.items()} == {"angle": -1.5, "at": [-1, 0.5], "n": 2}
    assert unknowns.encode(values).tolist() == pytest.approx([0.25, 0, 0.75, 2 / 3])


def test_evolution_finds_the_deepest_of_many_minima():
    def rastrigin(values):
        x = values["x"] - torch.tensor([1.3, -2.1])
        return (x.square() + 3 * (1 - torch.cos(math.tau * x))).sum(1)

    unknowns = Unknowns({"x": (torch.full((2,), -5.0), torch.full((2,), 5.0))})
    sizes = {"samples": 512, "survivors": 12, "generations": 16, "batch": 256}
    found, costs = evolve(rastrigin, unknowns, {"x": torch.zeros(2)}, seeded(), **sizes)
    assert found["x"][0].tolist() == pytest.approx([1.3, -2.1], abs=0.01)
    assert len(costs) > 1 and costs.diff().min() >= 0


def test_a_climb_learns_the_direction_of_a_narrow_valley(monkeypatch):
    def valley(points):
        return (points.sum(1) - 1).square() + 400 * points.diff().square().sum(1)

    _, learnt = climb(valley, torch.zeros(4, 2), 0.2, 40, seeded())
    monkeypatch.setattr("difffx.fitting.solvers.evolve._LEARNING", 0)
    _, unlearnt = climb(valley, torch.zeros(4, 2), 0.2, 40, seeded())
    assert learnt[0] < min(0.01, 0.1 * unlearnt[0])


def test_forward_mode_slopes_are_those_of_autograd():
    problem, names = posed(Ripples(), Ripples(**RIPPLES), [0.0, 0.5]), ["centre", "rings", "speed"]
    picked = torch.randperm(64 * 64, generator=seeded())[:40]
    here = {name: problem.values[name][None, None] for name in names}
    slopes = sample_at(problem.view([0, 1]), picked).slopes(here, 0.05, names, torch.ones(1, 2, 1, 40))[0]

    def drawn(*values):
        options = {"size": (64, 64), "softness": 0.05, "background": (0.0, 0.0, 0.0), "backend": "portable"}
        return Ripples()([0.0, 0.5], values=dict(zip(names, values)), **options).flatten(2)[..., picked]

    parts = torch.autograd.functional.jacobian(drawn, tuple(problem.values[name] for name in names))
    expected = torch.cat([part.reshape(2, 3, 40, -1) for part in parts], -1).movedim(-1, 1)
    torch.testing.assert_close(slopes, expected, atol=2e-3, rtol=2e-3)


def test_newton_brings_every_nearby_start_home_through_hard_edges():
    problem = posed(Ripples(), Ripples(**RIPPLES), [0.0, 0.3, 0.9])
    unknowns = Unknowns({name: problem.params[name].bounds() for name in RIPPLES}, problem.params)
    truth = unknowns.encode({name: torch.tensor(value) for name, value in RIPPLES.items()})
    starts = truth + 0.015 * torch.randn(4, len(truth), generator=seeded())
    solver = Newton(sample_at(problem.view(range(3)), torch.arange(0, 64 * 64, 3)), unknowns)
    found = solver.improved(starts, annealed(torch.full((4,), 0.1), 0.003, 12))
    assert (found - truth).abs().max() < 0.005


def test_the_scan_finds_each_frames_value_from_anywhere():
    percent = difffx.Curve([0, 0.5, 1], [0.3, 0.6, 0.35])
    problem = posed(burn(), burn(percent=percent))
    scan(problem, halvings=8)
    torch.testing.assert_close(problem.values["percent"], percent(TIMES), atol=0.002, rtol=0)


def test_least_squares_moves_a_silhouette_and_says_how_surely():
    problem = posed(burn(percent=0.4, rect=(0.22, 0.18, 0.6, 0.6)), burn(percent=0.4, rect=(0.2, 0.2, 0.6, 0.6)), [0.0])
    for cell in (4, 1):
        refine(problem.view([0]), ["rect"], Stage(0.0, cell, 20))
    assert problem.values["rect"].tolist() == pytest.approx([0.2, 0.2, 0.6, 0.6], abs=0.001)
    assert problem.uncertainty["rect"].max() < 0.005


def test_a_path_is_followed_and_keyed_only_where_it_moves():
    left = difffx.Curve([0, 1], [0.05, 0.35])
    rect = (left, *(difffx.Curve([0], [value]) for value in (0.2, 0.6, 0.6)))
    problem = posed(burn(percent=0.2, rect=(0.05, 0.2, 0.6, 0.6)), burn(percent=0.2, rect=rect), animate=["rect"])
    follow(problem, 0)
    path = smooth_paths(problem)["rect"]
    assert [len(curve.keys()) > 1 for curve in path] == [True, False, False, False]
    torch.testing.assert_close(path[0](TIMES), left(TIMES), atol=0.002, rtol=0)


@pytest.mark.parametrize(
    ("values", "most"),
    [
        (np.linspace(0.2, 0.7, 12) ** 2, 2),
        ([0.2, 0.2, 0.3, 0.3, 0.3, 0.45, 0.45, 0.5, 0.6, 0.6, 0.62, 0.7], 12),  # dragged by hand
    ],
)
def test_a_curve_meets_every_frame_and_never_turns_back(values, most):
    problem = posed(burn(), burn(percent=difffx.Curve(TIMES, list(values))))
    found = Estimates(list(values), list(values), list(values), [True] * 12)
    curve = artists_curve(problem, "percent", found, found, TIMES)
    assert len(curve.keys()) <= most
    assert curve(TIMES).tolist() == pytest.approx(list(values), abs=0.001)
    assert curve(torch.linspace(0, 1, 500)).diff().min() > -1e-6


def test_frames_that_only_bound_a_value_do_not_turn_its_curve_back():
    values = [0.05, -0.02, 0.0, 0.2, 0.2, 0.3, 0.3, 0.45, 0.45, 0.6, 0.6, 0.7]
    found = Estimates(values, [-1] * 3 + values[3:], [0.1] * 3 + values[3:], [False] * 3 + [True] * 9)
    problem = posed(burn(), burn(percent=difffx.Curve(TIMES, values)))
    assert artists_curve(problem, "percent", found, found, TIMES)(torch.linspace(0, 1, 500)).diff().min() > -1e-6


@pytest.mark.parametrize(
    ("effect", "cut"),
    [(difffx.Burn, ("percent", 0, "noise")), (difffx.Dissolve, ("percent", -1, "noise")), (Ripples, None)],
)
def test_a_cut_is_known_by_what_the_effect_draws(effect, cut):
    assert find_cut(posed(effect(), Ripples(), [0.0])) == cut


def test_a_range_that_reaches_far_to_one_side_gives_no_leeway_there():
    close = Estimates([0.8, 1.0], [0.79, 0.95], [0.81, 1.0], [True, False])
    found = curves._with_leeway(close, close._replace(low=[0.786, 0.87], high=[0.98, 1.0]), Param(0.0, 0, 1))
    assert [*found.low, *found.high] == pytest.approx([0.789, 0.93, 0.811, 1.0])


@pytest.mark.parametrize("weighted", [False, True])
def test_one_picture_of_each_value_gives_every_frames_error(weighted):
    problem = posed(burn(), burn(percent=torch.linspace(0, 1, len(TIMES))))
    if weighted:
        problem.weight = torch.rand(1, 64, 64, generator=seeded())
        problem.clutter = torch.rand(len(TIMES), 1, 64, 64, generator=seeded()) < 0.2
    view, values = problem.view(range(1, 10), 2**13), torch.linspace(0, 1, len(TIMES))
    one_by_one = torch.stack([view.error({"percent": value.expand(9)}, per_frame=True) for value in values])
    torch.testing.assert_close(_errors_of_all(view, "percent", values), one_by_one, rtol=1e-5, atol=5e-8)


def test_adam_is_pytorchs():
    def trained(kind):
        moved, idle = torch.tensor([[1.0, -2.0], [3.0, 4.0]]).unbind()
        optimizer = kind([{"params": [x.requires_grad_()], "lr": 0.1} for x in (moved, idle)])
        for _ in range(5):
            moved.grad = moved**3
            optimizer.step(lambda: None)
        return torch.cat([moved, idle])

    assert torch.equal(trained(Adam), trained(torch.optim.Adam))


@pytest.mark.parametrize("size", [(1, 3), (64, 65), (131, 200)])
def test_the_blur_is_a_gaussian_across_its_blocks(size):
    image = torch.rand(size, generator=seeded())
    bell = np.exp(-0.5 * (np.arange(-5.5, 6) / 1.5) ** 2)
    total, weight = (ndimage.correlate(x, np.outer(bell, bell), mode="constant", origin=-1) for x in (image, image**0))
    assert np.allclose(blurred(image).numpy(), (total / weight)[::2, ::2], atol=1e-6)
