import math

import numpy as np
import pytest
import torch
from scipy.optimize import brentq

import difffx
from difffx import Curve, Key
from reference import cases

SEEDS = range(8)


@pytest.mark.parametrize("seed", SEEDS)
def test_matches_an_independent_hermite(seed):
    keys = cases.random_keys(np.random.default_rng(seed), 2.0)
    times = np.linspace(-0.5, 2.5, 61)
    curve = Curve(*torch.tensor(keys, dtype=torch.float64).T)
    np.testing.assert_allclose(curve(times.tolist()).detach(), cases.hermite(keys, times), atol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
def test_weighted_keys_follow_the_bezier(seed):
    first, second, leaving, arriving, time = np.random.default_rng(seed).uniform(0.02, 0.98, 5).tolist()
    curve = Curve.from_keys([Key(0, 0.2, 0, leaving, None, first), Key(1, 0.9, -arriving, 0, second, None)])

    def bezier(u, *points):
        return sum(math.comb(3, i) * u**i * (1 - u) ** (3 - i) * point for i, point in enumerate(points))

    u = brentq(lambda u: bezier(u, 0, first, 1 - second, 1) - time, 0, 1)
    assert curve(time).item() == pytest.approx(
        bezier(u, 0.2, 0.2 + first * leaving, 0.9 + second * arriving, 0.9), 1e-5
    )
    assert curve.keys()[0].in_weight is None
    assert torch.autograd.gradcheck(curve.double(), torch.tensor([time], dtype=torch.float64, requires_grad=True))


def test_steps_hold_until_the_next_key():
    curve = Curve.from_keys([Key(0, 1, 0, math.inf), Key(1, 2), Key(2, 3, math.inf, 0)])
    assert curve([0.0, 0.99, 1.0, 1.99, 2.0, 5.0]).tolist() == [1, 1, 2, 2, 3, 3]
    assert Curve.from_keys(curve.keys()).keys() == curve.keys()
    assert Curve([1.0], [0.4])([0.0, 2.0]).tolist() == pytest.approx([0.4, 0.4])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("monotone", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_monotone_curve_survives_any_update(seed, monotone, sign):
    torch.manual_seed(seed)
    curve = Curve(torch.arange(5.0), torch.rand(5), monotone=monotone)
    with torch.no_grad():
        for parameter in curve.parameters():
            parameter += 2 * torch.randn(5)
    times = torch.linspace(-6, 25, 2000)
    assert (sign * curve(times).diff() >= -1e-5).all()
    torch.testing.assert_close(Curve.from_keys(curve.keys())(times), curve(times), atol=1e-4, rtol=0)


def test_every_part_has_a_gradient():
    curve = Curve([0.0, 0.8, 2.0], [0.0, 0.6, 1.0], [0.3, 0.2, 0.1]).double()
    names = [name for name, _ in curve.named_parameters()]
    times = torch.tensor([0.3, 1.1, 1.7], dtype=torch.float64)
    assert names == ["times", "values", "in_slopes", "out_slopes"]
    assert torch.autograd.gradcheck(
        lambda *parts: torch.func.functional_call(curve, dict(zip(names, parts)), times), tuple(curve.parameters())
    )


def test_a_batch_of_curves():
    values = torch.tensor([[[0.0, 1.0]], [[1.0, 3.0]]])
    assert Curve([0, 1], values)([0.0, 0.5]).tolist() == [[0, 0.5], [1, 2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([0, 0], [1, 2]), "increase"), (([0, 1, 2], [1, 2]), r"times must have shape \(..., 2\)"), (([], []), "K >= 1")],
)
def test_bad_keys(arguments, message):
    with pytest.raises(difffx.InputError, match=message):
        Curve(*arguments)
