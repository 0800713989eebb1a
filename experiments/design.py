"""Optimise a noise texture so that a blank sheet stays blank at first, and then burns into a given picture."""

from typing import Any, NamedTuple

import click
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional as F

import difffx
from difffx.effects.procedural import random_noise
from experiments.common import Row, Run, annealed, experiment, panels, show

PAPER, TABLE = (0.96, 0.93, 0.85), (0.1, 0.08, 0.12)
STILL_BLANK, REVEALED = 0.1, 0.35  # values of Percent


class Settings(NamedTuple):
    side: int = 256
    noise_side: int = 96  # coarser than the picture, so that the texels must place the edges between them
    steps: int = 600
    rate: float = 0.03
    first_softness: float = 0.2
    last_softness: float = 0.003
    straight_through_softness: float = 0.05


QUICK = Settings(side=48, noise_side=24, steps=80)


def emblem() -> Tensor:
    """The default picture: letters to burn through, on a disc to char."""
    image = Image.new("RGB", (1024, 1024), _bytes(PAPER))
    pen = ImageDraw.Draw(image)
    pen.ellipse((90, 90, 934, 934), (105, 165, 160), _bytes(TABLE), 22)
    pen.text((512, 500), "fx", _bytes(TABLE), ImageFont.load_default(640), "mm", stroke_width=12)
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def _bytes(colour: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in colour)


def resized(image: Tensor, side: int) -> Tensor:
    return F.interpolate(image[None], (side, side), mode="bilinear", antialias=True)[0]


def optimise(paper: Tensor, start: Tensor, targets: Tensor, settings: Settings, method: str) -> Tensor:
    burn = difffx.Burn(paper, start).fix(percent=[STILL_BLANK, REVEALED]).free("noise")
    optimizer = torch.optim.Adam(burn.parameters(), settings.rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.steps)
    for step in range(settings.steps):
        optimizer.zero_grad()
        burn.mse(0.0, targets, TABLE, backend="fused", **relaxation(method, step, settings)).backward()
        optimizer.step()
        schedule.step()
        burn.noise.detach().clamp_(0, 1)
    return burn.noise.detach()


def relaxation(method: str, step: int, settings: Settings) -> dict[str, Any]:
    methods: dict[str, dict[str, Any]] = {
        "exact": {"softness": 0},
        "straight-through": {"softness": settings.straight_through_softness, "straight_through": True},
        "annealed": {"softness": annealed(settings.first_softness, settings.last_softness, step, settings.steps)},
    }
    return methods[method]


@experiment("design", __doc__)
@click.option("--picture", type=click.Path(exists=True, dir_okay=False), help="What to reveal.  [default: an emblem]")
def main(run: Run, picture: str | None) -> None:
    settings = QUICK if run.quick else Settings()
    wanted = difffx.over(difffx.premultiply(difffx.load_image(picture)), PAPER) if picture else emblem()
    wanted, paper = resized(wanted, settings.side).to(run.device), torch.tensor(PAPER, device=run.device).view(3, 1, 1)
    targets = torch.stack([paper.expand_as(wanted), wanted])
    start = random_noise((settings.noise_side,) * 2, torch.Generator().manual_seed(run.seed))[:3].to(run.device)

    noises = {"random start": start, "the picture itself": resized(wanted, settings.noise_side)}
    for method in ("exact", "straight-through", "annealed"):
        noises[method] = optimise(paper, start, targets, settings, method)

    figure, grid = panels(3, len(noises) + 1, 1.6, 1.65)
    rows: list[Row] = []
    for column, (name, noise) in zip(grid.T, noises.items()):
        stored = (noise * 255).round() / 255
        frames = difffx.Burn(paper, stored)(percent=[STILL_BLANK, REVEALED], size=wanted.shape[1:], softness=0)
        frames = difffx.over(frames, TABLE)
        blank, revealed = (frames - targets).square().mean((1, 2, 3)).sqrt().tolist()
        rows.append({"Noise": name, "RMS error while blank": f"{blank:.3f}", "RMS error revealed": f"{revealed:.3f}"})
        for axes, image, title in zip(column, (stored, *frames), (name, "", "")):
            show(axes, image, title)
    grid[0, -1].set_axis_off()
    show(grid[1, -1], targets[0], "wanted")
    show(grid[2, -1], targets[1])
    for axes, label in zip(grid[:, 0], ("noise", f"Percent {STILL_BLANK}", f"Percent {REVEALED}")):
        axes.set_ylabel(label)
    run.save(settings._asdict() | {"picture": picture, "percents": [STILL_BLANK, REVEALED]}, [rows], figure)
    difffx.save_image(run.out / "noise.png", noises["annealed"].cpu())


if __name__ == "__main__":
    main()
