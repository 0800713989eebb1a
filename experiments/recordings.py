"""Scores on five public recordings of other people's dissolves, which are not part of this repository.

python -m experiments.recordings FOLDER
"""

from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from scipy import ndimage
from torch import Tensor

import difffx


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
    clip, known = difffx.load_clip(folder / name / "recording.gif"), RECORDINGS[name]
    if not guided:
        return difffx.fit(difffx.Dissolve(), clip)
    noise = difffx.load_image(folder / name / "noise.png")
    return difffx.fit(difffx.Dissolve(noise=noise), clip, frames=known.frames, crop=known.crop)


def held_out_scores(folder: Path, name: str) -> list[float]:
    """With a mask recovered from every second frame: their score, and three scores of the others.

    Those are with the curve as fitted, with only Percent refitted, and from a cross-fade of their neighbours.
    """
    known = RECORDINGS[name]
    clip = difffx.load_clip(folder / name / "recording.gif").select(known.frames, known.crop)
    result = difffx.fit(difffx.Dissolve(), clip, frames=range(0, len(clip), 2), crop=(0, 0, *known.crop[2:]))
    played, frames = result.render(clip.times), clip.read() / 255
    active = [position for position in range(len(clip) - 1) if clip.indices[position] in known.scored]
    seen, unseen = (np.array([position for position in active if position % 2 == odd]) for odd in (0, 1))
    faded = (frames[unseen - 1] + frames[unseen + 1]) / 2
    held = result.parameters | {"background": result.background}
    refitted = difffx.fit(result.effect, clip, fix=held, frames=slice(None), crop=(0, 0, *known.crop[2:])).render()
    tried = ((played[seen], seen), (played[unseen], unseen), (refitted[unseen], unseen), (faded, unseen))
    return [blurred_psnr(guess, frames[positions]) for guess, positions in tried]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    print("| Recording | Guided | File alone | Score | Alternate frames |\n|---|---|---|---|---|")
    for name, known in RECORDINGS.items():
        guided = "no noise texture"
        if (folder / name / "noise.png").exists():
            result = fit_recording(folder, name, guided=True)
            scored = [position for position, frame in enumerate(result.frames) if frame in known.scored]
            score = blurred_psnr(result.render()[scored], result.clip.read()[scored] / 255)
            guided = f"{score:.1f} dB in {result.metrics['seconds']:.0f} s"
        alone = fit_recording(folder, name, guided=False)
        found = f"{alone.frames[0]}:{alone.frames[-1] + 1}, `{','.join(map(str, alone.crop))}`"
        score = f"{alone.metrics['blurred_psnr']:.1f} dB in {alone.metrics['seconds']:.0f} s"
        held_out = ", ".join(f"{value:.1f}" for value in held_out_scores(folder, name))
        print(f"| `{name}` | {guided} | {found} | {score} | {held_out} dB |", flush=True)


if __name__ == "__main__":
    main()
