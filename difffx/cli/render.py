"""`difffx render`: a stored fit as frames."""

import math
from collections.abc import Iterator
from pathlib import Path

import click
from torch import Tensor
from tqdm import tqdm

from difffx.errors import MAX_FRAMES, InputError
from difffx.files.guard import Guard
from difffx.fitting.outcome import keys_out_of_reach
from difffx.media.movies import write_frames
from difffx.storage.results import read_result


def run(
    result: Path,
    out: Path,
    overwrite: bool,
    size: tuple[int, int] | None,
    fps: float | None,
    grid: tuple[int, int] | None,
    transparent: bool,
) -> None:
    outcome = read_result(result)
    times = outcome.times
    if fps is not None:
        count = math.floor(min((times[-1] - times[0]) * fps, MAX_FRAMES) + 1e-6) + 1
        if fps <= 0 or count > MAX_FRAMES:
            raise InputError(f"--fps {fps:g}: it must be positive, and give at most {MAX_FRAMES:,} frames")
        times = [times[0] + index / fps for index in range(count)]

    with tqdm(total=len(times), unit=" frames", leave=False, disable=None) as bar:

        def chunks() -> Iterator[Tensor]:
            for chunk in outcome.render_chunks(times, size and (size[1], size[0]), transparent=transparent):
                yield chunk
                bar.update(len(chunk))

        layout = write_frames(out, chunks(), times, grid=grid, guard=Guard(overwrite, outcome.sources))
    for note in keys_out_of_reach(outcome.curves, min(outcome.times), max(outcome.times)):
        click.echo(note)
    click.echo(f"wrote {len(times)} frames to {out}" + (f", on a grid of {layout[0]}x{layout[1]}" if layout else ""))
