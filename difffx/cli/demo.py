"""`difffx demo`: the two clips that ship with the package, fitted and set beside their true answers."""

import json
from pathlib import Path

import click

from difffx.cli.main import execute
from difffx.effects.catalogue import BUILT_IN
from difffx.files.guard import Guard
from difffx.result import check_destination
from difffx.storage.results import read_result

_CLIPS = ("burn", "web")
_PACKAGE = Path(__file__).parents[1]
# A wheel carries the clips inside the package, and a checkout beside it.
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.with_name("data")


def run(out: Path, overwrite: bool) -> int:
    for name in _CLIPS:
        check_destination(out / name, BUILT_IN[name], Guard(overwrite))
    for name in _CLIPS:
        data = _DATA / name
        truth = json.loads((data / "truth.json").read_bytes())
        click.secho(f"\nFitting a {name} that OpenGL drew", bold=True)
        options = {"main-tex": data / "main.png", "noise-tex": data / "noise.png", "out": out / name}
        options |= {"fps": truth["fps"], "start": truth["start"]}
        flags = [f"--{key}={value}" for key, value in options.items()] + ["--overwrite"] * overwrite
        if status := execute(["fit", name, str(data / "frames"), *flags]):
            return status
        result = read_result(out / name)
        if name == "burn":
            frames = zip(
                result.curves["percent"](result.times).tolist(),
                truth["percent"],
                result.estimates["percent"].determined,
            )
            worst = max(abs(fitted - true) for fitted, true, determined in frames if determined)
            click.echo(f"truth    the curve is within {worst:.4f} of it on every frame that determines it")
        else:
            click.echo(f"truth    {', '.join(f'{key}: {truth[key]:.4g}' for key in ('k1', 'k2', 'b1'))}")
    click.echo(f"\nOpen {out / 'burn' / 'report.html'} and {out / 'web' / 'report.html'}.")
    return 0
