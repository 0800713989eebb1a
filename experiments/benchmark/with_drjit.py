"""A flat step in Dr.Jit's LLVM backend, generated from the same program as ours, gradient included.

No other form has been timed, so a faster one may exist. Each frame is one launch, so that no image needs a gather and
what is summed stays in the cache. Textures are interleaved and read as packets, and the whole step is frozen.
Rearranging the target and the textures, and drawing the samples that stand still, are not timed.
"""

import ctypes.util
import operator
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import difffx
from difffx.compiler.derivatives import Gradient, adjoint
from difffx.compiler.loss import Pointwise, traced_loss
from difffx.compiler.program import Channel, Program
from difffx.render.draw import job_of
from difffx.render.pipeline import TARGET, Scoring, scoring_pass, whole_pass
from difffx.render.shading import PLACE

# LLVM 15 cannot compile its `minimum` of a `maximum`.
if library := next(filter(None, (ctypes.util.find_library(f"LLVM-{version}") for version in range(30, 16, -1))), None):
    os.environ.setdefault("DRJIT_LIBLLVM_PATH", library)

import drjit as dr
from drjit.llvm import ArrayXf, Float, UInt

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "lt", "le", "eq")},
    **{name: getattr(dr, name) for name in ("abs", "floor", "sqrt", "exp", "log", "sin", "cos", "atan2")},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "pow": dr.power,
    "max": dr.maximum,
    "min": dr.minimum,
    "where": dr.select,
    "float": lambda condition: dr.select(condition, Float(1), Float(0)),
    "saturate": lambda x: dr.minimum(dr.maximum(x, 0), 1),
    "logistic": lambda x: dr.rcp(1 + dr.exp2(dr.minimum(dr.maximum(-1.4426950408889634 * x, -40), 40))),
    "detach": lambda x: x,
    "frozen": lambda x: x,
}


def step(effect: difffx.Effect, loss: Pointwise, time: Tensor | float, target: Tensor) -> Callable[[], list[Tensor]]:
    """It returns the mean loss, and the gradient of each of the effect's parameters."""
    dr.set_thread_count(torch.get_num_threads())
    job, traced = (
        job_of(effect.scene(time), effect.options, target.shape[-2:], in_a_loop=True)[0],
        traced_loss(loss),
    )
    feed, (frames, _, height, width) = job.feed, target.shape
    feed.tensors |= {source: torch.full((1, 1), value) for source, value in traced.constants.items()} | {TARGET: target}
    moves_stills = any(source.group == "image" and feed.get(source).requires_grad for source in job.pixel.reads)
    code = scoring_pass(whole_pass(feed.recipe) if moves_stills else job.pixel, Scoring(traced.program, None, False))
    tensors = {source: feed.get(source) for source in code.reads if source != PLACE}
    uniforms = {source: x for source, x in tensors.items() if source.group not in ("image", "texture")}
    wanted = {source: x for source, x in uniforms.items() if x.requires_grad}
    code = adjoint(code, wanted, uniforms, seeded=False, with_results=True)
    channels = [channel for channel in code.inputs if channel.source in tensors and channel.source.group != "texture"]
    textures = {source: x[0].detach() for source, x in tensors.items() if source.group == "texture"}

    def planes(channel: Channel) -> list[Float]:
        own = [Float(plane.flatten().numpy()) for plane in tensors[channel.source].detach()[:, channel.channel]]
        dr.make_opaque(own)
        return own

    def packets(texture: Tensor) -> Float:
        return Float(torch.nn.functional.pad(texture.movedim(0, -1), (0, len(texture) == 3)).flatten().numpy())

    @dr.freeze
    def totals(inputs: list[list[Float]], tables: list[Float]) -> Float:
        pixel, sums = dr.arange(UInt, height * width), []
        place = {Channel(PLACE, 0): Float(pixel % width) + 0.5, Channel(PLACE, 1): Float(pixel // width) + 0.5}
        for frame in range(frames):
            known = place | {channel: own[frame % len(own)] for channel, own in zip(channels, inputs)}
            outputs = _run(code, known, {s: (table, textures[s].shape) for s, table in zip(textures, tables)})
            outputs = [x + dr.zeros(Float, height * width) for x in outputs]
            dr.eval(outputs)
            sums += map(dr.sum, outputs)
        return sums

    inputs, tables = [planes(channel) for channel in channels], [packets(texture) for texture in textures.values()]

    def work() -> list[Tensor]:
        sums = torch.tensor([total[0] for total in totals(inputs, tables)]).view(frames, -1) / target.numel()
        found = dict(zip(code.outputs, sums.T))
        slopes = [
            torch.stack([found.get(Gradient(Channel(source, c)), 0 * found[0]) for c in range(x.shape[1])], 1)
            for source, x in wanted.items()
        ]
        slopes = [slope.sum_to_size(x.shape) for slope, x in zip(slopes, wanted.values())]
        leaves = list(effect.parameters())
        gradients = torch.autograd.grad([*wanted.values()], leaves, slopes, retain_graph=True, materialize_grads=True)
        return [found[0].sum(), *gradients]

    return work


def _run(code: Program, known: dict[Channel, Float], tables: dict[Any, tuple[Float, torch.Size]]) -> list[Float]:
    results: list[Any] = []
    for operation, arguments, detail, _ in code.steps:
        given = [results[argument] for argument in arguments]
        if operation in ("input", "constant"):
            results.append(known[detail] if operation == "input" else Float(detail))
        elif operation == "texel":
            table, (channels, *sides) = tables[detail]
            row, column = (UInt(dr.minimum(dr.maximum(x, 0), side - 1)) for x, side in zip(given[1:], sides))
            index, length = row * sides[1] + column, channels + (channels == 3)
            read = {
                step.detail.channel
                for step in code.steps
                if step.operation == "lookup" and step.detail.source == detail
            }
            if len(read) > 1:
                results.append(dr.gather(ArrayXf, table, index, shape=(length, dr.width(index))))
            else:
                results.append({c: dr.gather(Float, table, index * length + c) for c in read})
        else:
            results.append(given[0][detail.channel] if operation == "lookup" else _FUNCTIONS[operation](*given))
    return [results[index] for index in code.outputs.values()]
