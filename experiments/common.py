"""What every experiment shares: its options, and the files that it writes."""

import io
import json
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

import difffx

Row = Mapping[str, object]


@dataclass(frozen=True)
class Run:
    quick: bool
    device: str
    seed: int
    out: Path
    began: float = field(default_factory=time.perf_counter)

    def seeds(self, count: int) -> range:
        return range(self.seed, self.seed + count)

    def save(self, settings: Mapping[str, Any], tables: Sequence[Sequence[Row]], figure: Figure) -> None:
        """Write `settings.json`, `table.md` and `figure.png`, and print the tables."""
        self.out.mkdir(parents=True, exist_ok=True)
        record = {"quick": self.quick, "device": self.device, "seed": self.seed, **settings}
        record |= {"difffx": difffx.__version__, "torch": torch.__version__, "platform": platform.platform()}
        record |= {"threads": torch.get_num_threads(), "seconds": round(time.perf_counter() - self.began, 1)}
        (self.out / "settings.json").write_text(json.dumps(record, indent=2) + "\n")
        text = "\n".join(map(markdown, tables))
        (self.out / "table.md").write_text(text, encoding="utf-8")
        save_figure(figure, self.out / "figure.png")
        click.echo(text)


def experiment(name: str, description: str | None) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function that takes a `Run`, and any click options of its own."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @click.command(name, help=description, context_settings={"show_default": True})
        @click.option("--quick", is_flag=True, help="A few seconds' worth, to see that it works.")
        @click.option("--device", default="cpu", callback=_usable_device, help="A torch device.")
        @click.option("--seed", default=1000, type=click.IntRange(0), help="The first case's; the others count up.")
        @click.option("--out", default=f"out/{name}", type=click.Path(file_okay=False, path_type=Path))
        def command(quick: bool, device: str, seed: int, out: Path, **own: Any) -> None:
            try:
                function(Run(quick, device, seed, out), **own)
            except difffx.InputError as error:
                raise click.UsageError(str(error)) from None

        command.params += getattr(function, "__click_params__", [])
        return command

    return decorate


def _usable_device(context: click.Context, option: click.Parameter, device: str) -> str:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:  # a build without CUDA asserts
        raise click.BadParameter(str(error)) from None
    return device


def markdown(rows: Sequence[Row]) -> str:
    header, *body = ("| " + " | ".join(map(str, cells)) + " |" for cells in (rows[0], *(row.values() for row in rows)))
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body, ""])


def panels(rows: int, columns: int, width: float = 3.2, height: float = 2.6) -> tuple[Figure, Any]:
    """A figure and its `(rows, columns)` array of axes, each of that size in inches."""
    figure = Figure((columns * width, rows * height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def show(axes: Axes, image: Tensor, title: str = "") -> None:
    """Draw RGB `(3, H, W)` without a frame."""
    axes.imshow(image.detach().cpu().clamp(0, 1).permute(1, 2, 0).numpy())
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_title(title, fontsize="medium")


def save_figure(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file small enough to commit."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=90)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=2).save(path, optimize=True)


def annealed(first: float, last: float, step: int, steps: int) -> float:
    """A softness that falls by the same factor at every step."""
    return first * (last / first) ** (step / max(steps - 1, 1))
