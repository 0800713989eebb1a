"""A plan as the Python source of a kernel: generated arithmetic inside a hand-written loop from `templates/`."""

import functools
import hashlib
import linecache
import math
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jinja2

from difffx.compiler.derivatives import SEED, Gradient
from difffx.compiler.operations import BOOLEAN, PRIMITIVES
from difffx.compiler.program import Channel, Program, needed_for
from difffx.language.stages import Source
from difffx.render.kernels.plan import CARRIED, Plan, Widths
from difffx.render.shading import PLACE

# Each template defines the named functions, which also stand for any operation that has no form here.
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
    "float": "where({0}, {one}, {zero})",
    "abs": "absolute({0})",
    "max": "where(({0} < {1}) | ({1} != {1}), {1}, {0})",
    "min": "where(({0} > {1}) | ({1} != {1}), {1}, {0})",
    "pow": "power({0}, {1})",
}
# Whatever is stored, or reaches an exacting operation, is rounded just as on the portable tier, since a comparison or a
# hash may hang on its last bit. The compiler may rearrange the rest, which is most of a gradient.
_LOOSE_FORMS = {"numba": {name: f"loose_{name}({{0}}, {{1}})" for name in ("add", "sub", "mul")}, "triton": {}}
_EXACTING = PRIMITIVES.keys() - {"add", "sub", "mul", "neg", "where", "logistic", "detach", "frozen"}
_NUMBER = {"numba": "F({})", "triton": "({})"}
_LOADING = threading.Lock()


class Block(NamedTuple):
    """A program's statements: those that are the same across a frame, and the rest."""

    uniform: list[str]
    varying: list[str]
    outputs: dict[Any, str]


@functools.lru_cache(maxsize=256)
def load_kernel(plan: Plan, language: str, shared: frozenset[Source] = frozenset()) -> ModuleType:
    """`shared` names the wanted images that all frames share, for a language that treats those differently."""
    source = kernel_source(plan, language, shared)
    name = f"difffx_{language}_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    with _LOADING:
        if name not in sys.modules:
            # Both compilers ask `inspect` for a kernel's source, which finds it here and needs no file.
            file = f"<{name}>.py"
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            module = ModuleType(name)
            exec(compile(source, file, "exec"), vars(module))
            sys.modules[name] = module
        return sys.modules[name]


def kernel_source(plan: Plan, language: str, shared: frozenset[Source]) -> str:
    """No name from the plan reaches the source: tensors are known by their positions."""
    uniforms, carried = _channels(plan.uniforms), _channels(((CARRIED, len(plan.start)),))
    names: dict[Any, str] = {Channel(PLACE, 0): "x", Channel(PLACE, 1): "y"}
    for prefix, channels in (("uniform", uniforms), ("carried", carried)):
        names |= {channel: f"{prefix}{index}" for index, channel in enumerate(channels)}
    names |= {Channel(SEED, index): f"seed{index}" for index in range(max(plan.channels, len(carried)))}
    for kind, widths in (("image", plan.images), ("corner", plan.corners)):
        for index, entry in enumerate(widths):
            names |= {c: f"{kind}{index}_{c.corner}_{c.channel}" for c in _channels((entry,))}
    pixel = _block(plan.pixel, "p", names, plan, language)
    layer = _block(plan.layer, "f", names, plan, language) if plan.layer else None
    # A CPU has a row's values in its cache, where a GPU is quicker to compute them again.
    recalled = _recalled(plan) if language == "numba" else {}
    pullback = _block(plan.pullback, "b", names, plan, language, recalled) if plan.pullback else None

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
                "read": [(c.corner, c.channel) for c in _channels(((source, width),)) if c in read],
                "gradients": [
                    (c.corner, c.channel, outputs[Gradient(c)])
                    for c in _channels(((source, width),))
                    if Gradient(c) in outputs
                ],
            }
            for source, width in widths
        ]

    return (
        _environment()
        .get_template(f"{language}.py.jinja")
        .render(
            columns=len(uniforms),
            images=tables(plan.images, pixel, [plan.pixel]),
            textures=tables(plan.textures, None, []),
            corners=tables(plan.corners, pullback, [plan.layer]),
            channels=plan.channels,
            start=plan.start,
            saved=plan.saved,
            kept=[*(f"carried{c}" for c in plan.saved), *filter(None, recalled.values())],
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


def _channels(widths: Widths) -> list[Channel]:
    return [
        Channel(source, channel, corner)
        for source, width in widths
        for corner in range(3 if source.group == "corner" else 1)
        for channel in range(width)
    ]


def _varies(program: Program, plan: Plan) -> list[bool]:
    uniforms = dict(plan.uniforms)
    return program.after(lambda step: step.operation in ("input", "lookup") and step.detail.source not in uniforms)


def _recalled(plan: Plan) -> dict[int, str]:
    """The pullback's steps that need no computing: with the layer's name for the same number, or "" if it is unread."""
    if not plan.layer or not plan.pullback:
        return {}
    steps, varies = plan.pullback.steps, _varies(plan.pullback, plan)
    in_layer = {step: index for index, step in enumerate(plan.layer.steps)}
    twins: list[int] = []
    for step in steps:
        twins.append(in_layer.get(step._replace(arguments=tuple(twins[a] for a in step.arguments)), -1))
    read, recalled = set(plan.pullback.outputs.values()), {}
    for index, step in reversed(list(enumerate(steps))):
        if index not in read:
            recalled[index] = ""
        elif twins[index] >= 0 and varies[index] and step.operation not in (*BOOLEAN, "input", "texel"):
            recalled[index] = f"f{twins[index]}"
        else:
            read.update(step.arguments)
    return recalled


def _block(
    program: Program, prefix: str, names: dict[Any, str], plan: Plan, language: str, recalled: Mapping[int, str] = {}
) -> Block:
    def number(value: float) -> str:
        return _NUMBER[language].format(repr(value) if math.isfinite(value) else f"float('{value}')")

    textures, varies = {source: index for index, (source, _) in enumerate(plan.textures)}, _varies(program, plan)
    values = [index for name, index in program.outputs.items() if not isinstance(name, Gradient)]
    only_summed = plan.total and (program is plan.pixel or not plan.pixel.feeding(_EXACTING))
    strict = program.feeding(_EXACTING) | (set() if only_summed else needed_for(program.steps, values))
    block = Block([], [], {})
    results: dict[int, str] = {}
    # A CPU takes one fragment at a time, so it can leave a discarded one as soon as it knows.
    gate = plan.gate if program is plan.layer and language == "numba" else None
    deciding = set() if gate is None else needed_for(program.steps, [gate])
    for index in sorted(range(len(program.steps)), key=lambda index: index not in deciding):
        operation, arguments, detail, _ = program.steps[index]
        given = [results[argument] for argument in arguments]
        results[index] = recalled.get(index, f"{prefix}{index}")
        if index in recalled:
            continue
        if operation in ("input", "constant"):
            results[index] = names[detail] if operation == "input" else number(detail)
            continue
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
            form = (_FORMS if index in strict else _FORMS | _LOOSE_FORMS[language]).get(
                operation, f"{operation}({{all}})"
            )
            expression = form.format(*given, all=", ".join(given), zero=number(0.0), one=number(1.0))
        is_varying = varies[index] or operation == "texel"
        (block.varying if is_varying else block.uniform).append(f"{results[index]} = {expression}")
        block.varying.extend([f"if not {results[index]}: continue"] * (index == gate))
    block.outputs.update({name: results[index] for name, index in program.outputs.items()})
    return block


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, line_statement_prefix="%", undefined=jinja2.StrictUndefined)
