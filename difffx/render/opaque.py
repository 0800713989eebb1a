"""Integer-valued operations that PyTorch's transforms treat as one step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

# `torch.library.custom_op` would import the compiler on its first call, which takes longer than a small fit.
_LIBRARY = torch.library.Library("difffx", "DEF")

Function = Callable[..., tuple[Tensor, ...]]


def opaque(arguments: str, *lists: int) -> Callable[[Function], Function]:
    """Register a function whose results are int64 vectors, with lengths that depend on the data.

    Each of `lists` counts a run of results that share a length. Under `vmap` the results are padded with -1.
    """

    def register(function: Function) -> Function:
        name = function.__name__.strip("_")

        def fake(first: Tensor, *_: Any) -> tuple[Tensor, ...]:
            lengths = [torch.library.get_ctx().new_dynamic_size() for _ in lists]
            return tuple(first.new_empty(n, dtype=torch.int64) for n, run in zip(lengths, lists) for _ in range(run))

        def batched(info: Any, dims: tuple[int | None, ...], *args: Any) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
            samples = [
                operator(*[arg if dim is None else arg.select(dim, index) for arg, dim in zip(args, dims)])
                for index in range(info.batch_size)
            ]
            padded = tuple(pad_sequence(list(result), batch_first=True, padding_value=-1) for result in zip(*samples))
            return padded, (0,) * len(padded)

        def anywhere(first: Tensor, *others: Any) -> tuple[Tensor, ...]:
            if not first.is_mps:
                return function(first, *others)
            on_cpu = [arg.cpu() if isinstance(arg, Tensor) else arg for arg in (first, *others)]  # which has float64
            return tuple(result.to(first.device) for result in function(*on_cpu))

        _LIBRARY.define(f"{name}({arguments}) -> ({', '.join(['Tensor'] * sum(lists))})")
        _LIBRARY.impl(name, anywhere, "CompositeExplicitAutograd")
        torch.library.register_fake(f"difffx::{name}", fake, lib=_LIBRARY)
        torch.library.register_vmap(f"difffx::{name}", batched, lib=_LIBRARY)
        operator = getattr(torch.ops.difffx, name).default
        return operator

    return register
