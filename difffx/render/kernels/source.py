"""A plan as the Python source of a kernel: generated arithmetic inside a hand-written loop from `templates/`."""

import functools
import hashlib
import linecache
import math
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import jinja2

from difffx.core.adjoint import gradient, seed
from difffx.core.program import Program
from difffx.render.kernels.plan import SCREEN, Plan, channel_names

# Each template defines the named functions that appear here.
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
    "float": "where({0}, {one}, {zero})",
    "abs": "absolute({0})",
    "max": "where({0} < {1}, {1}, {0})",
    "min": "where({0} > {1}, {1}, {0})",
    "saturate": "where({0} < {zero}, {zero}, where({0} > {one}, {one}, {0}))",
    "lerp": "{0} + ({1} - {0}) * {2}",
    "select": "{0} * {1} + ({one} - {0}) * {2}",
    "pow": "power({0}, {1})",
}
_NUMBER = {"numba": "F({})", "triton": "({})"}
_LOADING = threading.Lock()


class Block(NamedTuple):
    """A program's statements: those that are the same across a frame, and the rest."""

    uniform: list[str]
    varying: list[str]
    outputs: dict[str, str]


@functools.lru_cache(maxsize=256)
def load_kernel(plan: Plan, language: str, shared: frozenset[str] = frozenset()) -> ModuleType:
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


def kernel_source(plan: Plan, language: str, shared: frozenset[str]) -> str:
    """No name from the plan reaches the source: tensors are known by their positions."""
    uniforms = channel_names(plan.uniforms)
    names = {"_x": "x", "_y": "y"} | {name: f"uniform{column}" for column, name in enumerate(uniforms)}
    names.update({f"{name}.{c}": f"image{i}_{c}" for i, (name, width) in enumerate(plan.images) for c in range(width)})
    names.update({f"{name}.{c}": f"{i}, {c}" for i, (name, width) in enumerate(plan.textures) for c in range(width)})
    for prefix, name, width in (("colour", "_colour", 4), ("screen", SCREEN, 9), ("uv", "_uv", 6)):
        names.update({f"{name}.{c}": f"{prefix}{c}" for c in range(width)})
    names.update({seed(str(c)): f"seed{c}" for c in range(max(plan.channels, 4))})
    pixel, fragment, pullback = (
        _block(program, prefix, names, set(uniforms), language) if program else None
        for prefix, program in (("p", plan.pixel), ("f", plan.fragment), ("b", plan.pullback))
    )
    assert pixel

    def gradients(block: Block | None, of: list[str]) -> dict[int, str]:
        outputs = block.outputs if block else {}
        return {index: outputs[gradient(name)] for index, name in enumerate(of) if gradient(name) in outputs}

    # The table of sums has a column for each uniform's gradient, then one for the total.
    pixel_sums = gradients(pixel, uniforms) | ({len(uniforms): pixel.outputs["0"]} if plan.total else {})
    images = [
        {
            "read": [c for c in range(width) if f"{name}.{c}" in plan.pixel.reads],
            "width": width,
            "wanted": name in plan.wanted,
            "shared": name in shared,
            "gradients": gradients(pixel, channel_names(((name, width),))),
        }
        for name, width in plan.images
    ]
    return (
        _environment()
        .get_template(f"{language}.py.jinja")
        .render(
            columns=len(uniforms),
            images=images,
            textures=[{"width": width, "wanted": name in plan.wanted} for name, width in plan.textures],
            channels=plan.channels,
            stores=not plan.total and not plan.wanted,
            seeded=not plan.total and bool(plan.wanted),
            pixel=pixel,
            fragment=fragment,
            pullback=pullback,
            pixel_sums=pixel_sums,
            fragment_sums=gradients(pullback, uniforms),
            colour_gradients=gradients(pixel, channel_names((("_colour", 4),))),
            screen_gradients=gradients(pullback, channel_names(((SCREEN, 9),))),
            screen_wanted=SCREEN in plan.wanted,
        )
    )


def _block(program: Program, prefix: str, names: dict[str, str], uniforms: set[str], language: str) -> Block:
    def number(value: float) -> str:
        return _NUMBER[language].format(repr(value) if math.isfinite(value) else f"float('{value}')")

    block = Block([], [], {})
    results: list[str] = []
    varies = program.depends_on(program.reads - uniforms)
    for index, (operation, arguments, detail) in enumerate(program.steps):
        values = [results[argument] for argument in arguments]
        results.append(f"{prefix}{index}")
        if operation == "input":
            results[-1] = names[str(detail)]
        elif operation == "constant":
            results[-1] = number(float(detail or 0))
        elif operation in ("lookup", "accumulate"):
            texture, channel = names[str(detail)].split(", ")
            table = f"texture{texture}" + ("" if operation == "lookup" else "_gradient")
            live = ", live" if (operation, language) == ("accumulate", "triton") else ""
            call = f"{operation}({table}, shape{texture}, {channel}, {', '.join(values)}{live})"
            block.varying.append(f"{results[-1]} = {call}" if operation == "lookup" else call)
        else:
            form = _FORMS.get(operation, f"{operation}({{all}})")
            expression = form.format(*values, all=", ".join(values), zero=number(0.0), one=number(1.0))
            (block.varying if varies[index] else block.uniform).append(f"{results[-1]} = {expression}")
    block.outputs.update({name: results[index] for name, index in program.outputs})
    return block


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(loader=loader, line_statement_prefix="%", undefined=jinja2.StrictUndefined)
