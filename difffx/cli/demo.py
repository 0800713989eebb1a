"""`difffx demo`: the two clips that ship with the package, fitted and set beside their true answers."""

import json
from importlib.resources import files
from pathlib import Path

import click

from difffx.cli.main import execute
from difffx.files.results import read_result


def run(out: Path) -> int:
    for name in ("burn", "web"):
        data = Path(str(files("difffx.data"))) / name
        truth = json.loads((data / "truth.json").read_bytes())
        click.secho(f"\nFitting a {name} that OpenGL drew", bold=True)
        options = {"main-tex": data / "main.png", "noise-tex": data / "noise.png", "out": out / name}
        options |= {"fps": truth["fps"], "start": truth["start"]}
        if status := execute(
            ["fit", name, str(data / "frames"), *(f"--{key}={value}" for key, value in options.items())]
        ):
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
