"""What stands for a tensor while a function is traced. It takes PyTorch's operators, methods and functions."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from difffx.compiler.program import Step
from difffx.compiler.spellings import COMPOSITES, OPERATIONS
from difffx.errors import InputError
from difffx.language.vec import Symbolic, Value, Vec, map_channels, tracer_of


class Untraceable(InputError):
    """A function used something that has no form in a shader or a kernel."""


def _call(name: str, *args: Value, **keywords: Any) -> Value:
    if any(isinstance(arg, Vec) for arg in args):
        return map_channels(functools.partial(_call, name, **keywords), *args)
    if name in OPERATIONS and not keywords:
        return tracer_of(args).apply(OPERATIONS[name], *args)
    try:
        return COMPOSITES[name](*args, **keywords)
    except KeyError, TypeError:
        raise Untraceable(f"the operation {name!r} has no form in a shader") from None


def _operator(name: str) -> Callable[..., Value]:
    return lambda *args: _call(name, *args)


def _reflected(name: str) -> Callable[..., Value]:
    return lambda right, left: _call(name, left, right)


def _refused(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any) -> NoReturn:
        raise Untraceable(message)

    return refuse


class Symbol(Symbolic):
    """The result of one step."""

    __array_ufunc__ = None  # a NumPy number leaves the operation to us

    def __init__(self, tracer: Any, index: int, step: Step) -> None:
        self.tracer, self.index, self.step = tracer, index, step

    @property
    def arguments(self) -> list[Symbol]:
        return [self.tracer.symbols[argument] for argument in self.step.arguments]

    @property
    def constant(self) -> float | None:
        return self.step.detail if self.step.operation == "constant" else None

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in OPERATIONS and name not in COMPOSITES:
            raise Untraceable(f"the operation {name!r} has no form in a shader")
        return functools.partial(_call, name, self)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Value:
        return _call(function.__name__, *args, **(kwargs or {}))

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("sub"), _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("div"), _reflected("div")
    __pow__, __rpow__ = _operator("pow"), _reflected("pow")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __neg__, __abs__, __invert__ = _operator("neg"), _operator("abs"), _operator("logical_not")
    __lt__, __gt__, __le__, __ge__ = _operator("lt"), _reflected("lt"), _operator("le"), _reflected("le")
    __eq__, __ne__, __hash__ = _operator("eq"), _operator("ne"), object.__hash__
    __bool__ = _refused("a Python 'if' on a tensor has no form in a shader: use select()")
    __float__ = __int__ = __index__ = _refused(
        "a tensor cannot become a Python number in a shader: use torch's functions"
    )
    __getitem__ = __len__ = __iter__ = __matmul__ = _refused("a tensor's shape has no form in a shader")
    __floordiv__ = __rfloordiv__ = __xor__ = __pos__ = _refused(
        "the operators //, ^ and unary + have no form in a shader"
    )
