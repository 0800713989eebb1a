"""The pictures of docs/guide.md.

python -m experiments.illustrations
"""

from pathlib import Path

import click
import torch
from matplotlib.figure import Figure
from torch import Tensor

import difffx
from experiments.common import panels, save_figure, show

DATA = Path(__file__).parents[1] / "data"
BACKGROUND = (0.1, 0.11, 0.16)
SOFTNESSES = (0, 0.003, 0.02, 0.1)


def threshold() -> Figure:
    """One comparison and its derivative, as `percent` passes a pixel whose noise is 0.5."""
    figure, [[values, slopes]] = panels(1, 2, 3.6, 2.4)
    percent = torch.linspace(0.2, 0.8, 601)
    for softness in (0, 0.02, 0.1):
        remains, slope = torch.func.jvp(
            lambda p, s=softness: difffx.Soft(s).greater(0.5, p), (percent,), (torch.ones_like(percent),)
        )[:2]
        values.plot(percent, remains, label=f"softness {softness}")
        slopes.plot(percent, slope)
    values.set(xlabel="percent", ylabel="noise > percent")
    slopes.set(xlabel="percent", ylabel="its derivative")
    values.legend(frameon=False, fontsize="small")
    return figure


def softness() -> Figure:
    """Burn, and how its alpha moves with `percent`."""
    burn = difffx.Burn(*(difffx.load_image(DATA / "burn" / name) for name in ("main.png", "noise.png")))
    settings = {f"softness {softness}": {"softness": softness} for softness in SOFTNESSES}
    settings["0.02, straight-through"] = {"softness": 0.02, "straight_through": True}
    figure, grid = panels(2, len(settings), 1.9, 1.95)
    for column, (title, options) in zip(grid.T, settings.items()):
        frame, slope = torch.func.jvp(
            lambda percent, options=options: burn(percent=percent, **options),
            (torch.tensor(0.3),),
            (torch.tensor(1.0),),
        )[:2]
        show(column[0], difffx.over(frame, BACKGROUND), title)
        show(column[1], signed(slope[3] / 8))
    grid[0, 0].set_ylabel("frame")
    grid[1, 0].set_ylabel("d alpha / d percent")
    return figure


def edges() -> Figure:
    """A plain white sphere, and how its alpha moves with the jitter's phase."""
    web = difffx.Web(k1=0.25, k2=0.6, fov=50.0)
    figure, grid = panels(2, 3, 2.1, 2.1)
    for column, pixels in zip(grid.T, (0.0, 1.0, 3.0)):
        frame, slope = torch.func.jvp(
            lambda b1, pixels=pixels: web(2.0, b1=b1, size=(64, 64), softness=0, edge_softness=pixels),
            (torch.tensor(1.0),),
            (torch.tensor(1.0),),
        )[:2]
        show(column[0], difffx.over(frame, BACKGROUND), f"edge softness {pixels:g}")
        show(column[1], signed(slope[3] / 2))
    grid[0, 0].set_ylabel("frame")
    grid[1, 0].set_ylabel("d alpha / d b1")
    return figure


def signed(values: Tensor) -> Tensor:
    """RGB for values in [-1, 1]: blue, through pale grey at 0, to red."""
    colour = torch.where(
        values < 0, torch.tensor([0.1, 0.3, 0.8])[:, None, None], torch.tensor([0.8, 0.1, 0.1])[:, None, None]
    )
    return 0.95 + (colour - 0.95) * values.abs().clamp_max(1)


@click.command(help=__doc__)
@click.option("--out", default="docs/images", type=click.Path(file_okay=False, path_type=Path), show_default=True)
def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for picture in (threshold, softness, edges):
        save_figure(picture(), out / f"guide-{picture.__name__}.png")


if __name__ == "__main__":
    main()
