"""`difffx inspect`: what difffx makes of a shader."""

from collections.abc import Iterator
from pathlib import Path

import click

from difffx.compiler.marking import Decision
from difffx.effects.binding import default_mesh
from difffx.effects.effect import Effect
from difffx.effects.origin import Origin
from difffx.engines.importing import load_shader
from difffx.language.declarations import Param, Texture
from difffx.language.stages import Source
from difffx.shaders.reader.preprocess import read_text

_LONGEST_QUOTE = 70


def run(shader: Path, keywords: list[str], pass_: str | None) -> None:
    kind = load_shader(shader, keywords=keywords, pass_=pass_)
    assert kind.origin
    for heading, rows in _sections(kind, kind.origin).items():
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]
        click.echo("\n".join([heading, *(lines or ["  none"])]))


def _sections(kind: type[Effect], origin: Origin) -> dict[str, list[tuple[str, ...]]]:
    assert kind.stored_shader
    reads, state, images = kind.stored_shader.reads, kind.state, kind.presets.textures if kind.presets else {}
    parameters = [
        (name, _numbers(param.default), f"{param.low:g} to {param.high:g}", _use(param, Source("value", name) in reads))
        for name, param in kind.own_params.items()
    ]
    parameters += [(name, _numbers(tuple(value)), "", "constant") for name, value in origin.held.items()]
    textures = [
        (name, "the material's" if name in images else _numbers(texture.default), _sampling(texture))
        for name, texture in kind.declared_textures.items()
        if name in kind.stored_shader.textures
    ]
    mesh = "on a quad" if kind.presets and kind.presets.mesh else "on a sphere" if default_mesh(kind) else "flat"
    drawn = {
        "drawn": mesh,
        "blend": state.blend if isinstance(state.blend, str) else "alpha" if state.blend else "off",
        "cull": state.cull,
        "depth write": "on" if state.depth_write else "off",
        "keywords": ", ".join(origin.kept.get("keywords", ())),
        "passes": "; ".join(origin.passes) * (len(origin.passes) > 1),
    }
    return {
        "Parameters": list(parameters),
        "Textures": list(textures),
        "State": [(name, value) for name, value in drawn.items() if value],
        "Thresholds": list(dict.fromkeys(_thresholds(origin))),
        "Left out": [(what,) for what in origin.left_out],
    }


def _use(param: Param, is_read: bool) -> str:
    return "unused" if not is_read else "animated" if param.animated else "free" if param.free else "fixed"


def _numbers(value: float | tuple[float, ...]) -> str:
    return ",".join(f"{number:.4g}" for number in (value if isinstance(value, tuple) else (value,)))


def _sampling(texture: Texture) -> str:
    return ", ".join(filter(None, (texture.wrap, texture.filter, texture.mipmaps and "mipmaps")))  # type: ignore[arg-type]


def _thresholds(origin: Origin) -> Iterator[tuple[str, ...]]:
    lines = {file: read_text(file).split("\n") for file in {relaxed.file for relaxed in origin.relaxed}}
    for file, line, decision in origin.relaxed:
        quote = " ".join("".join(filter(str.isprintable, lines[file][line - 1].expandtabs())).split())
        yield f"{file.name}:{line}", _treatment(decision), quote[:_LONGEST_QUOTE]


def _treatment(decision: Decision) -> str:
    if decision.treatment in ("noise", "too costly"):
        return "hard: a hash" if decision.treatment == "noise" else "hard: too much follows it"
    if decision.operation in ("soft_floor", "soft_frac", "soft_round"):
        return "relaxed across its jumps"
    return f"relaxed in units of {decision.unit:.3g}" if decision.unit else "relaxed by distance in the picture"
