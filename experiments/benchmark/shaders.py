"""The steps of twenty transitions from a folder, beside Dr.Jit. Each contender has a process of its own."""

import math
import statistics
import timeit
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click

from experiments.benchmark.row import Setting
from experiments.benchmark.steps import imported_step
from experiments.common import markdown

_SHADERS, _REPEATS = 20, 3


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--frames", default=32, show_default=True, help="Of 512 x 512.")
def main(folder: Path, frames: int) -> None:
    paths, rows, ratios = sorted(folder.rglob("*.glsl")), [], []
    for path in paths[:: max(len(paths) // _SHADERS, 1)][:_SHADERS]:
        (ours, loss), (theirs, their_loss) = (_in_own_process(path, frames, how) for how in ("fused", "drjit"))
        ratios.append(theirs / ours)
        times = {
            "Ours": f"{1000 * ours:.0f} ms",
            "Dr.Jit": f"{1000 * theirs:.0f} ms",
            "Times ours": f"{ratios[-1]:.2f}",
        }
        rows.append({"Shader": path.stem, **times, "Losses apart": f"{abs(loss / their_loss - 1):.0e}"})
        click.echo(markdown(rows[-1:]).split("\n", 2)[2] if len(rows) > 1 else markdown(rows), nl=False)
    ratios = [ratio for ratio in ratios if math.isfinite(ratio)]
    click.echo(f"Over {len(ratios)}: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


def _in_own_process(path: Path, frames: int, how: str) -> tuple[float, float]:
    """Seconds and the loss, or NaN for one that runs out of memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        try:
            return pool.submit(_measure, path, frames, how).result()
        except BrokenExecutor, MemoryError:
            return math.nan, math.nan


def _measure(path: Path, frames: int, how: str) -> tuple[float, float]:
    work = imported_step(path, frames, 512, how, Setting("cpu", path.parent, quick=False))
    loss = work()[0].item()
    return statistics.median(timeit.repeat(work, number=1, repeat=_REPEATS)), loss


if __name__ == "__main__":
    main()
