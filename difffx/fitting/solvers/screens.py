"""Quick scores of very many candidates, each of which has every frame's animated value tried at several levels."""

import math

import torch
from torch import Tensor

from difffx.fitting.sample import Sample
from difffx.fitting.unknowns import Values


class Screen:
    """By the error that is left. `levels` has `(L, T)` values, and `changes` are made to all candidates."""

    def __init__(self, sample: Sample, levels: Values, softness: float, changes: Values) -> None:
        self.sample, self.levels, self.softness, self.changes = sample, levels, softness, changes
        self.root = sample.weight.sqrt()

    def costs(self, candidates: Values) -> Tensor:
        return -self._gains(candidates).amax(1).sum(1)

    def best_levels(self, candidates: Values) -> Values:
        return {name: levels.gather(0, self._gains(candidates).argmax(1).cpu()) for name, levels in self.levels.items()}

    def _gains(self, candidates: Values) -> Tensor:
        """`(N, L, T)`."""
        changes = self.changes | self.levels | {name: value[:, None, None] for name, value in candidates.items()}
        return self._gains_of(self.sample.drawn(changes, self.softness)).nan_to_num(-math.inf)

    def _gains_of(self, drawn: Tensor) -> Tensor:
        return -torch.linalg.vector_norm(drawn.sub_(self.sample.target).mul_(self.root), dim=(-2, -1)).square_()


class ColourBlindScreen(Screen):
    """By how much of the present error their frames explain, in whatever colours suit best."""

    def __init__(self, sample: Sample, levels: Values, softness: float, painted: Values) -> None:
        super().__init__(sample, levels, softness, painted)
        drawn = [sample.drawn(changes, softness).expand_as(sample.target) for changes in ({}, painted)]
        known = torch.cat([*drawn, torch.ones_like(sample.target[:, :1])], 1).nan_to_num(0, 0, 0) * self.root
        _, strengths, basis = torch.linalg.svd(known, full_matrices=False)
        basis = basis * (strengths > 1e-3 * strengths[:, :1])[..., None]
        target = sample.target * self.root
        self.against = torch.cat([target - target @ basis.mT @ basis, basis], 1).mT

    def _gains_of(self, drawn: Tensor) -> Tensor:
        channels, drawn = drawn.shape[-2], drawn.mul_(self.root)
        products = torch.einsum("nltcp,tpk->nltck", drawn, self.against)
        shared, known = products[..., :channels], products[..., channels:]
        ridge = 1e-4 * drawn.shape[-1] * torch.eye(channels, device=drawn.device)
        own = drawn @ drawn.mT - known @ known.mT + ridge
        return (shared * torch.linalg.solve_ex(own, shared).result).sum((-2, -1))
