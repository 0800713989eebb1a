"""Several curves in one launch, which also gives the slope of each value to each key."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from difffx.compiler.derivatives import Gradient, adjoint
from difffx.compiler.program import Channel, Program
from difffx.compiler.tracer import Tracer
from difffx.language.curve import Curve
from difffx.language.playing import Columns, played
from difffx.language.stages import Source
from difffx.render.fused import is_differentiated, portable_gradients
from difffx.render.kernels.launch import Launch, runner_for
from difffx.render.kernels.plan import Signature, plans

_TIME = Source("time")
_MOST_SLOPES = 1024  # a kernel spells each out, and more would take long to compile


class _Form(NamedTuple):
    """All of a curve that shapes its code. Each column has 1 row, or one for each channel, or is absent with 0."""

    sign: int
    keys: int
    rows: tuple[int, ...]

    @property
    def channels(self) -> int:
        return max(self.rows)


def played_together(curves: Sequence[Curve], time: Tensor, language: str) -> list[Tensor] | None:
    """`(..., C)` for each curve of C channels, or None if a kernel could not play them."""
    forms, tensors = [], {_TIME: time.reshape(-1, 1)}
    for number, curve in enumerate(curves):
        columns = curve.columns(time.device)
        shapes = [() if column is None else column.shape for column in columns]
        if any(len(shape) > 2 for shape in shapes) or columns.values.dtype != torch.float32:
            return None
        forms.append(_Form(curve.sign, columns.times.shape[-1], tuple([math.prod(s[:-1]) if s else 0 for s in shapes])))
        tensors |= {_source(number, n): x.reshape(1, -1) for n, x in zip(Columns._fields, columns) if x is not None}
    wanted = tuple([source for source, x in tensors.items() if x.requires_grad] if torch.is_grad_enabled() else ())
    widths = [form.channels for form in forms]
    if sum(widths) * sum(x.shape[1] for x in tensors.values()) > _MOST_SLOPES or time.dtype != torch.float32:
        return None
    values = _Played.apply(tuple(forms), language, tuple(tensors), wanted, *tensors.values()).view(*time.shape, -1)
    return values.split(widths, -1) if len(curves) > 1 else [values]


class _Played(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, forms: tuple[_Form, ...], language: str, sources: Any, wanted: tuple[Source, ...], *given: Tensor
    ) -> Tensor:
        tensors, time, channels = dict(zip(sources, given)), given[0], sum(form.channels for form in forms)
        widths = tuple([(source, tensor.shape[1]) for source, tensor in tensors.items()])
        launch = Launch(plans(Signature(_program(forms, widths, wanted), widths)), len(time), (1, 1), time, tensors, [])
        table = launch.run(runner_for(language)).view(len(time), -1)
        ctx.save_for_backward(*given)
        ctx.state = forms, sources, wanted, table[:, channels:].view(len(time), channels, -1 if wanted else 0)
        return table[:, :channels]

    @staticmethod
    def backward(ctx: Any, seed: Tensor) -> tuple[Tensor | None, ...]:
        forms, sources, wanted, slopes = ctx.state
        tensors = dict(zip(sources, ctx.saved_tensors))
        if is_differentiated(seed):
            chosen = {source: tensors[source] for source in wanted}
            found = portable_gradients(lambda views: _portably(forms, tensors | views), chosen, seed)
        else:
            terms, widths = seed[..., None] * slopes, [tensors[source].shape[1] for source in wanted]
            found = dict(zip(wanted, terms.sum((0, 1))[None].split(widths, 1)))
            found |= {_TIME: terms[..., :1].sum(1)} if _TIME in wanted else {}
        return None, None, None, None, *[found.get(source) for source in sources]


def _source(number: int, column: str) -> Source:
    return Source("value", f"{number} {column}")


def _portably(forms: tuple[_Form, ...], tensors: dict[Source, Tensor]) -> Tensor:
    def columns(number: int, form: _Form) -> Columns:
        found = [tensors.get(_source(number, name)) for name in Columns._fields]
        return Columns(*[None if column is None else column.view(-1, form.keys) for column in found])

    return torch.cat([played(columns(n, form), form.sign, tensors[_TIME]) for n, form in enumerate(forms)], 1)


@functools.lru_cache(maxsize=64)
def _program(forms: tuple[_Form, ...], widths: tuple[tuple[Source, int], ...], wanted: tuple[Source, ...]) -> Program:
    """The values, and then for each its slope to every wanted number."""
    tracer, values, slopes = Tracer(keeps_vectors=False), [], []
    numbers = [Gradient(Channel(s, index)) for s, width in widths if s in wanted for index in range(width)]
    for number, form in enumerate(forms):
        for channel in range(form.channels):
            columns = [
                [tracer.input(Channel(_source(number, name), channel % rows * form.keys + k)) for k in range(form.keys)]
                if rows
                else None
                for name, rows in zip(Columns._fields, form.rows)
            ]
            values.append(played(Columns(*columns), form.sign, tracer.input(Channel(_TIME))))
            back = adjoint(tracer.program({0: values[-1]}), wanted, (), seeded=False, with_results=False)
            results = tracer.replay(back)
            slopes += [results[back.outputs[name]] if name in back.outputs else 0.0 for name in numbers]
    return tracer.program(dict(enumerate(values + slopes)))
