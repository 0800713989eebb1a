"""Simpler forms of an operation. Both tiers and the export get the same ones, so none can make them differ."""

import torch

from difffx.compiler.symbol import Symbol
from difffx.language.vec import Value


def simplified(operation: str, args: list[Symbol]) -> Value:
    """None where there is none."""
    by_constant = _by_constant(operation, args)
    return _as_logic(operation, args) if by_constant is None else by_constant


def _by_constant(operation: str, args: list[Symbol]) -> Value:
    first, last = args[0], args[-1]
    match operation, first.constant, last.constant:
        case ("add" | "sub", _, 0) | ("mul" | "div" | "pow", _, 1):
            return first
        case ("add", 0, _) | ("mul", 1, _):
            return last
        case "pow", _, 2:
            return first * first
        case "where", float(condition), _:
            return args[1] if condition else last
        case "and" | "or", float(condition), _:
            return last if bool(condition) == (operation == "and") else float(bool(condition))
        case "and" | "or", _, float():
            return _by_constant(operation, args[::-1])
    return None


def _as_logic(operation: str, args: list[Symbol]) -> Value:
    """Conditions that are exactly 0 or 1, as booleans. The side that is not taken can then let in no NaN."""
    first, last = _boolean(args[0]), _boolean(args[-1])
    if operation == "not" and args[0].step.operation == "not":
        return args[0].arguments[0]
    if operation == "not" and args[0].step.operation == "and" and args[0].arguments[1].step.operation == "not":
        return ~args[0].arguments[0] | ~args[0].arguments[1]
    if operation == "select" and first is not None:
        return torch.where(first, args[1], args[2])  # type: ignore[call-overload]
    if operation == "mul" and first is not None and last is not None:
        return (first & last).float()
    if operation == "mul" and (first is not None or last is not None):
        condition, value = (last, args[0]) if first is None else (first, args[1])
        return torch.where(condition, value, 0.0)  # type: ignore[call-overload]
    if operation == "sub" and last is not None and args[0].constant == 1:
        return (~last).float()
    if operation == "sub" and last is not None and (args[0].step.operation, last.step.operation) == ("add", "and"):
        terms, both = [_boolean(term) for term in args[0].arguments], last.arguments
        return (both[0] | both[1]).float() if all(a is b for a, b in zip(terms, both)) else None
    return None


def _boolean(number: Symbol) -> Value:
    return number.arguments[0] if number.step.operation == "float" else None
