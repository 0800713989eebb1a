"""The steps of twenty transitions from a folder, beside Dr.Jit."""

import statistics
import time
import timeit
from pathlib import Path

import click

from experiments.benchmark.row import Setting, Work
from experiments.benchmark.steps import imported_step
from experiments.common import markdown

_SHADERS, _REPEATS = 20, 5
_SETTLING = 0.3  # seconds, for the other's idle threads to stop spinning


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--quick", is_flag=True, help="Tiny inputs, to see that it works.")
def main(folder: Path, quick: bool) -> None:
    paths, rows, ratios = sorted(folder.rglob("*.glsl")), [], []
    for path in paths[:: max(len(paths) // _SHADERS, 1)][:_SHADERS]:
        works = [imported_step(path, 32, 512, how, Setting("cpu", folder, quick)) for how in ("fused", "drjit")]
        (loss, _), (their_loss, _) = (work() for work in works)
        ours, theirs = map(_seconds, works)
        ratios.append(theirs / ours)
        times = {
            "Ours": f"{1000 * ours:.0f} ms",
            "Dr.Jit": f"{1000 * theirs:.0f} ms",
            "Times ours": f"{ratios[-1]:.2f}",
        }
        click.echo(f"{path.stem}: {ratios[-1]:.2f}", err=True)
        rows.append({"Shader": path.stem, **times, "Losses apart": f"{abs(loss.item() / their_loss.item() - 1):.0e}"})
    click.echo(markdown(rows))
    click.echo(f"Geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


def _seconds(work: Work) -> float:
    time.sleep(_SETTLING)
    return statistics.median(timeit.repeat(work, number=1, repeat=_REPEATS))


if __name__ == "__main__":
    main()
