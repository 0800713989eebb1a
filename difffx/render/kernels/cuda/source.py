"""A plan as the source of a Triton kernel: generated arithmetic inside a hand-written loop from `templates/`."""

import functools
import hashlib
import linecache
import math
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jinja2

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.program import Channel, Program
from difffx.language.stages import Source
from difffx.render.kernels.plan import CARRIED, Plan, Widths, channels_of
from difffx.render.shading import PLACE

# The template defines the named functions, which also stand for any operation that has no form here.
_FORMS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "neg": "-{0}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "not": "~{0}",
    "detach": "{0}",
    "frozen": "{0}",
    "float": "where({0}, 1.0, 0.0)",
    "abs": "absolute({0})",
    "max": "where(({0} < {1}) | ({1} != {1}), {1}, {0})",
    "min": "where(({0} > {1}) | ({1} != {1}), {1}, {0})",
    "pow": "power({0}, {1})",
}
_LOADING = threading.Lock()


class Block(NamedTuple):
    """A program's statements: those that are the same across a frame, and the rest."""

    uniform: list[str]
    varying: list[str]
    outputs: dict[Any, str]


@functools.lru_cache(maxsize=256)
def load_kernel(plan: Plan, shared: frozenset[Source]) -> ModuleType:
    """`shared` names the wanted images that all frames share."""
    source = kernel_source(plan, shared)
    name = f"difffx_triton_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    with _LOADING:
        if name not in sys.modules:
            # Triton asks `inspect` for a kernel's source, which finds it here and needs no file.
            file = f"<{name}>.py"
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            module = ModuleType(name)
            exec(compile(source, file, "exec"), vars(module))
            sys.modules[name] = module
        return sys.modules[name]


def kernel_source(plan: Plan, shared: frozenset[Source]) -> str:
    """No name from the plan reaches the source: tensors are known by their positions."""
    uniforms, carried = channels_of(plan.uniforms), channels_of(((CARRIED, len(plan.start)),))
    names: dict[Any, str] = {Channel(PLACE, 0): "x", Channel(PLACE, 1): "y"}
    for prefix, channels in (("uniform", uniforms), ("carried", carried)):
        names |= {channel: f"{prefix}{index}" for index, channel in enumerate(channels)}
    names |= {Channel(SEED, index): f"seed{index}" for index in range(max(plan.channels, len(carried)))}
    for kind, widths in (("image", plan.images), ("corner", plan.corners)):
        for index, entry in enumerate(widths):
            names |= {c: f"{kind}{index}_{c.corner}_{c.channel}" for c in channels_of((entry,))}
    pixel = _block(plan.pixel, "p", names, plan)
    layer = _block(plan.layer, "f", names, plan) if plan.layer else None
    pullback = _block(plan.pullback, "b", names, plan) if plan.pullback else None

    def gradients(block: Block | None, of: list[Channel]) -> dict[int, str]:
        outputs = block.outputs if block else {}
        return {index: outputs[Gradient(channel)] for index, channel in enumerate(of) if Gradient(channel) in outputs}

    def tables(widths: Widths, block: Block | None, programs: list[Program | None]) -> list[dict[str, Any]]:
        read, outputs = {c for program in programs if program for c in program.inputs}, block.outputs if block else {}
        return [
            {
                "width": width,
                "wanted": source in plan.wanted,
                "shared": source in shared,
                "read": [(c.corner, c.channel) for c in channels_of(((source, width),)) if c in read],
                "gradients": [
                    (c.corner, c.channel, outputs[Gradient(c)])
                    for c in channels_of(((source, width),))
                    if Gradient(c) in outputs
                ],
            }
            for source, width in widths
        ]

    return (
        _environment()
        .get_template("kernel.py.jinja")
        .render(
            columns=len(uniforms),
            images=tables(plan.images, pixel, [plan.pixel]),
            textures=tables(plan.textures, None, []),
            corners=tables(plan.corners, pullback, [plan.layer]),
            channels=plan.channels,
            start=plan.start,
            saved=plan.saved,
            stores=not plan.total and not plan.wanted,
            seeded=not plan.total and bool(plan.wanted),
            pixel=pixel,
            layer=layer,
            pullback=pullback,
            # The table of sums has a column for each uniform's gradient, then one for the total.
            pixel_sums=gradients(pixel, uniforms) | ({len(uniforms): pixel.outputs[0]} if plan.total else {}),
            layer_sums=gradients(pullback, uniforms),
            first_seeds=gradients(pixel, carried),
            next_seeds=gradients(pullback, carried),
        )
    )


def _block(program: Program, prefix: str, names: dict[Any, str], plan: Plan) -> Block:
    textures, uniforms = {source: index for index, (source, _) in enumerate(plan.textures)}, dict(plan.uniforms)
    varies = program.after(
        lambda step: step.operation == "texel" or (step.operation == "input" and step.detail.source not in uniforms)
    )
    block, results = Block([], [], {}), list[str]()
    for index, (operation, arguments, detail, _) in enumerate(program.steps):
        given = [results[argument] for argument in arguments]
        if operation in ("input", "constant"):
            results.append(names[detail] if operation == "input" else _number(detail))
            continue
        results.append(f"{prefix}{index}")
        if operation == "texel":
            table = textures[detail]
            expression = f"texel({', '.join(given)}, {plan.textures[table][1]}, height{table}, width{table}, lanes)"
        elif operation in ("lookup", "accumulate"):
            table = textures[detail.source]
            place = f"{given[0]}, {detail.channel} * plane{table}"
            expression = f"lookup(texture{table}, {place})"
            if operation == "accumulate":
                block.varying.append(f"accumulate(texture{table}_gradient, {place}, {given[1]}, live)")
                continue
        else:
            expression = _FORMS.get(operation, f"{operation}({{all}})").format(*given, all=", ".join(given))
        (block.varying if varies[index] else block.uniform).append(f"{results[index]} = {expression}")
    block.outputs.update({name: results[index] for name, index in program.outputs.items()})
    return block


def _number(value: float) -> str:
    return f"({value!r})" if math.isfinite(value) else f"(float('{value}'))"


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, line_statement_prefix="%", undefined=jinja2.StrictUndefined)
