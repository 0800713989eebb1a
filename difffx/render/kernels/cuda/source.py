"""A plan as the source of a Triton kernel: generated arithmetic inside a hand-written loop from `templates/`."""

import functools
import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.program import Channel, Program, needed_for
from difffx.language.stages import Source
from difffx.render.entries import ENTRY
from difffx.render.kernels.cuda.loading import loaded
from difffx.render.kernels.cuda.threads import Statements, Thread
from difffx.render.kernels.folds import CARRIED
from difffx.render.kernels.plan import Plan, Widths, channels_of
from difffx.render.kernels.series import wave
from difffx.render.kernels.standing import standing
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
    "where": "tl.where({all})",
    "float": "tl.where({0}, 1.0, 0.0)",
    "abs": "tl.abs({0})",
    "floor": "tl.floor({0})",
    "div": "tl.div_rn({all})",
    "sqrt": "tl.sqrt_rn({0})",
    "logistic": "1 / (1 + tl.exp(-{0}))",
    "saturate": "tl.where({0} < 0.0, 0.0, tl.where({0} > 1.0, 1.0, {0}))",
    "exp": "tl.exp({0}.to(tl.float64)).to(tl.float32)",
    "log": "tl.log({0}.to(tl.float64)).to(tl.float32)",
    "max": "tl.where(({0} < {1}) | ({1} != {1}), {1}, {0})",
    "min": "tl.where(({0} > {1}) | ({1} != {1}), {1}, {0})",
    "pow": "power({0}, {1})",
}
# For a step whose last bits do not matter. Most cards are far slower in doubles.
_LOOSE_FORMS = _FORMS | {name: f"tl.{name}({{0}})" for name in ("sin", "cos", "exp", "log", "sqrt")}
_LOOSE_FORMS |= {"div": "{0} / {1}"}
_AN_ACCESS = 10  # to memory takes the registers of so many steps, since the compiler begins them all at once


class Kernel(NamedTuple):
    """It has the `bulk` of so many steps, and keeps what it has from `standing_on` through a run of frames."""

    function: Any
    bulk: int
    standing_on: tuple[Source, ...]


class Block(NamedTuple):
    """A program's statements: those that are the same across a frame, and the rest."""

    uniform: list[str]
    varying: list[str]
    outputs: dict[Any, str]


@functools.lru_cache(maxsize=256)
def load_kernel(plan: Plan, shared: frozenset[Source]) -> Kernel:
    """`shared` names the wanted images that all frames share."""
    steps, kept = plan.pixel.steps, standing(plan, across_rows=False)
    read = {steps[index].detail.source for index in needed_for(steps, kept) if steps[index].operation == "input"}
    every = [step for program in (plan.pixel, plan.pullback or plan.layer) if program for step in program.steps]
    accesses = sum({"lookup": 1, "accumulate": 2}.get(step.operation, 0) for step in every)
    accesses += sum(width * (1 + (source in plan.wanted)) for source, width in plan.images)
    return Kernel(
        loaded(kernel_source(plan, shared, kept)).kernel,
        len(every) + _AN_ACCESS * accesses,
        tuple(source for source, _ in plan.tabled if source in read),
    )


def kernel_source(plan: Plan, shared: frozenset[Source], kept: list[int]) -> str:
    """No name from the plan reaches the source: tensors are known by their positions."""
    uniforms, numbers, carried = map(channels_of, (plan.tabled, plan.numbers, ((CARRIED, len(plan.start)),)))
    names: dict[Any, str] = {Channel(PLACE, 0): "x", Channel(PLACE, 1): "y", Channel(ENTRY): "entry"}
    for prefix, channels in (("uniform", uniforms), ("given", numbers), ("carried", carried)):
        names |= {channel: f"{prefix}{index}" for index, channel in enumerate(channels)}
    names |= {Channel(SEED, index): f"seed{index}" for index in range(max(plan.channels, len(carried)))}
    for kind, widths in (("image", plan.images), ("corner", plan.corners)):
        for index, entry in enumerate(widths):
            names |= {c: f"{kind}{index}_{c.corner}_{c.channel}" for c in channels_of((entry,))}
    before = _block(plan.pixel, kept, "s", names, plan)
    pixel = _block(plan.pixel, plan.pixel.outputs.values(), "p", names, plan, kept)
    layer, pullback = (
        _block(program, program.outputs.values(), prefix, names, plan) if program else None
        for program, prefix in ((plan.layer, "f"), (plan.pullback, "b"))
    )

    def sums(block: Block | None) -> dict[int, str]:
        outputs = block.outputs if block and (plan.total or plan.wanted) else {}
        return {column: outputs[name] for column, name in enumerate(plan.sums) if name in outputs}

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
            numbers=len(numbers),
            sums=len(plan.sums),
            listed=plan.listed,
            interleaved=plan.interleaved,
            waves={"sin": _wave(0), "cos": _wave(0.5)},
            before=before,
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
            pixel_sums=sums(pixel),
            layer_sums=sums(pullback),
            first_seeds=gradients(pixel, carried),
            next_seeds=gradients(pullback, carried),
        )
    )


def _block(
    program: Program, wanted: Iterable[int], prefix: str, names: dict[Any, str], plan: Plan, kept: Collection[int] = ()
) -> Block:
    """What the `wanted` steps need. Those that are `kept` have been computed before the first frame."""
    textures, uniforms = {source: index for index, (source, _) in enumerate(plan.textures)}, dict(plan.uniforms)
    varies = program.after(
        lambda step: step.operation == "texel" or (step.operation == "input" and step.detail.source not in uniforms)
    )
    block, results, exact = Block([], [], {}), dict[int, str](), plan.exact(program)
    products: dict[int, list[str]] = {}  # the factors of those that may be fused into a sum
    for index in sorted(needed_for(program.steps, wanted, kept)):
        operation, arguments, detail, _ = program.steps[index]
        results[index] = f"{'s' if index in kept else prefix}{index}"
        if operation in ("input", "constant"):
            results[index] = names[detail] if operation == "input" else _number(detail)
        if not arguments or index in kept:
            continue
        given = [results[argument] for argument in arguments]
        if operation == "texel":
            table = textures[detail]
            expression = f"texel({given[1]}, {given[2]}, height{table}, width{table}, lanes)"
        elif operation in ("lookup", "accumulate"):
            table, layer = textures[detail.source], names[Channel(Source("layer", detail.source.name))]
            plane = f"({layer}.to(tl.int64) * {plan.textures[table][1]} + {detail.channel}) * plane{table}"
            expression = f"tl.load(texture{table} + {plane} + {given[0]})"
            if operation == "accumulate":
                address = f"texture{table}_gradient + {plane} + {given[0]}"
                block.varying.append(f"tl.atomic_add({address}, {given[1]}, mask=live, sem='relaxed')")
                continue
        elif operation in ("add", "sub") and index not in exact and not products.keys().isdisjoint(arguments):
            expression = _fused(operation, given, [products.get(argument) for argument in arguments])
        else:
            forms = _FORMS if index in exact else _LOOSE_FORMS
            expression = forms.get(operation, f"{operation}({{all}})").format(*given, all=", ".join(given))
            products |= {index: given} if operation == "mul" and index not in exact else {}
        (block.varying if varies[index] else block.uniform).append(f"{results[index]} = {expression}")
    block.outputs.update({name: results[index] for name, index in program.outputs.items() if index in results})
    return block


@functools.cache
def _wave(lead: float) -> str:
    """The body of a function of `a`. CUDA's own, with its path for huge angles, can take all the registers."""
    code = Statements()
    code.write(f"return {wave(Thread(code, 'float', 'a').to('double'), lead).to('float').name}")
    return "\n".join(code.lines)


def _fused(operation: str, terms: list[str], factors: list[list[str] | None]) -> str:
    sign = "-" * (operation == "sub")
    if factors[1]:
        return f"tl.fma({sign}{factors[1][0]}, {factors[1][1]}, {terms[0]})"
    return f"tl.fma({', '.join(factors[0] or ())}, {sign}{terms[1]})"


def _number(value: float) -> str:
    return f"({value!r})" if math.isfinite(value) else f"(float('{value}'))"


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, line_statement_prefix="%", undefined=jinja2.StrictUndefined)
