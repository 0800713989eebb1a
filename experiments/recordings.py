"""Scores on public recordings of other people's dissolves, which are not part of this repository.

FOLDER has a folder for each, which holds a file named `recording`.
"""

import math
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy import ndimage
from torch import Tensor

import difffx
from experiments.common import Row, markdown


class Recording(NamedTuple):
    """Model-labelled: the region, one pass, and the frames of that pass in which the effect is under way."""

    crop: tuple[int, int, int, int]
    frames: range
    scored: range


RECORDINGS = {
    "defold-logo": Recording((25, 29, 250, 242), range(27, 54), range(33, 50)),
    "godot-blend": Recording((0, 0, 600, 338), range(10, 46), range(16, 36)),
    "cocos-ablation": Recording((250, 76, 196, 272), range(12, 31), range(17, 25)),
    "godot-ablaze": Recording((239, 164, 466, 164), range(35, 46), range(35, 46)),
    "unity-sphere": Recording((26, 42, 314, 315), range(21), range(21)),
}


def blurred_psnr(frames: Tensor, reference: Tensor) -> float:
    """After a Gaussian blur of 1.5 pixels on the difference, which removes dither."""
    difference = ndimage.gaussian_filter((frames - reference).numpy(), (0, 0, 1.5, 1.5))
    return float(-10 * np.log10(np.square(difference).mean()))


def fit_recording(folder: Path, name: str, *, guided: bool) -> difffx.Result:
    """From the file alone, or `guided` by the crop, the pass and the noise texture."""
    clip = difffx.load_clip(next((folder / name).glob("recording.*")))
    if not guided:
        return difffx.fit(difffx.Dissolve(), clip)
    noise, known = difffx.load_image(folder / name / "noise.png"), RECORDINGS[name]
    return difffx.fit(difffx.Dissolve(noise=noise), clip, frames=known.frames, crop=known.crop)


def row(folder: Path, name: str) -> Row:
    alone, guided = fit_recording(folder, name, guided=False), ""
    assert alone.clip
    if name in RECORDINGS and (folder / name / "noise.png").exists():
        result = fit_recording(folder, name, guided=True)
        scored = [position for position, frame in enumerate(result.frames) if frame in RECORDINGS[name].scored]
        guided = f"{blurred_psnr(result.render()[scored], result.clip.read()[scored] / 255):.1f} dB"
    some = alone.clip.select(range(0, len(alone.clip), math.ceil(len(alone.clip) / 64)))
    everything = blurred_psnr(
        alone.render([alone.times[alone.frames.index(i)] for i in some.indices]), some.read() / 255
    )
    return {
        "Recording": f"`{name}`",
        "Pass": f"{alone.frames[0]}:{alone.frames[-1] + 1}",
        "Verdict": alone.verdict,
        "Score": f"{alone.metrics['blurred_psnr']:.1f} dB",
        "With clutter": f"{everything:.1f} dB",
        "Keys": len(alone.curves["percent"].keys()),
        "Time": f"{alone.metrics['seconds']:.0f} s",
        "Guided": guided,
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    click.echo(markdown([row(folder, path.parent.name) for path in sorted(folder.glob("*/recording.*"))]))


if __name__ == "__main__":
    main()
