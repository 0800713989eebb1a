"""The vertex stage: the tables from which a mesh's fragments read the corners of their triangles."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from difffx.compiler.program import Channel, Program, needed_for
from difffx.compiler.tracer import Tracer
from difffx.language.stages import ATTRIBUTES, Source
from difffx.render import tiers
from difffx.render.job import Feed, Job
from difffx.render.passes import run_vertices
from difffx.render.pipeline import Pass
from difffx.render.shading import SCREEN

_UV = Source("vertex", "uv")


class _Stage(NamedTuple):
    """`program` gives the `computed` tables side by side, each with its width and all that it reads."""

    program: Program
    computed: dict[Source, tuple[int, list[Source]]]
    passed_on: dict[Source, Source]  # just as they are in the mesh


def corners_of(vertex: Pass, feed: Feed, frames: int, language: str | None) -> dict[Source, Tensor]:
    """Each is `(B, V, K)`. The screen's has every frame."""
    count = feed.batched(_UV).shape[0]
    if language and isinstance(vertex, Program):
        return _fused(
            _stage(vertex), Job(_stage(vertex).program, feed, frames, points=count, of_vertices=True), language
        )
    tables = {}
    for name, channels in run_vertices(vertex, feed).items():
        table = torch.stack(torch.broadcast_tensors(*channels), -1)
        tables[Source("corner", name)] = feed.flattened(table.expand(*table.shape[:-2], count, -1), 2)
    return tables | {SCREEN: tables[SCREEN].expand(frames, -1, -1)}


def _fused(stage: _Stage, job: Job, language: str) -> dict[Source, Tensor]:
    feed, whole = job.feed, tiers.run(job, language)
    tables = {corner: feed.get(attribute) for corner, attribute in stage.passed_on.items()}
    if len(stage.computed) == 1:
        return tables | {SCREEN: whole}
    parts = whole.split([width for width, _ in stage.computed.values()], 2)
    for (corner, (_, read)), part in zip(stage.computed.items(), parts):
        is_wanted = any(feed.numbers(source) is None and feed.get(source).requires_grad for source in read)
        tables[corner] = (part if is_wanted else part.detach()).contiguous()
    return tables


@functools.lru_cache(maxsize=256)
def _stage(vertex: Program) -> _Stage:
    tracer, steps, outputs = Tracer(keeps_vectors=False), vertex.steps, dict[Source, list[int]]()
    for (name, _), index in vertex.outputs.items():
        outputs.setdefault(Source("corner", name), []).append(index)
    attributes = {tuple(Channel(Source("vertex", n), c) for c in range(width)): n for n, width in ATTRIBUTES.items()}
    passed_on, computed = {}, {}
    for corner, indices in outputs.items():
        if name := attributes.get(tuple(steps[index].detail for index in indices)):
            passed_on[corner] = Source("vertex", name)
        else:
            details = [steps[index].detail for index in needed_for(steps, indices)]
            computed[corner] = len(indices), list({each.source for each in details if isinstance(each, Channel)})
    results = tracer.replay(vertex)
    channels = [results[index] for corner in computed for index in outputs[corner]]
    return _Stage(tracer.program(dict(enumerate(channels))), computed, passed_on)
