"""Joining the channels that a trace keeps apart back into vector expressions."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from difffx.unity.expressions import Graph, Node, alike, needed_by

Channels = tuple[Node, ...]


def rejoin(graph: Graph, results: Sequence[Channels]) -> tuple[list[Node], dict[Node, str]]:
    """Each of `results` as one node, and the author's names for the nodes that they are computed from."""
    scalars = sorted(needed_by([node for channels in results for node in channels]), key=lambda node: node.height)
    used = set(scalars)
    named = {channels: name for channels, name in graph.names.items() if used.issuperset(channels)}
    seeds = [*sorted(named, key=len, reverse=True), *results, *(c for node in scalars for c in _operands(node))]
    groups = _find_groups(seeds, alone={channels[0] for channels in named if len(channels) == 1})

    joined: dict[Node, Node] = {}

    def vector(channels: Channels) -> Node:
        return _gather(graph, [joined[node] for node in channels])

    for node in scalars:
        if node in joined:
            continue
        group = groups.get(node, (node,))
        operands = [vector(column) for column in _operands(node) or _columns(group)]
        whole = graph.node(node.operation, *operands, detail=node.detail, width=max(len(group), node.width))
        for index, member in enumerate(group):
            joined[member] = graph.node("swizzle", whole, detail=(index,)) if len(group) > 1 else whole
    return [vector(channels) for channels in results], {vector(channels): name for channels, name in named.items()}


def _find_groups(seeds: list[Channels], alone: set[Node]) -> dict[Node, Channels]:
    """For each scalar that is best computed as a channel of a vector, that vector's channels.

    The channels of a group are equally high, so no group can depend on itself.
    """
    groups: dict[Node, Channels] = {}
    waiting = seeds[::-1]
    while waiting:
        for run in _runs(waiting.pop()):
            free = not any(node in groups or node in alone for node in run)
            if free and run[0].operation != "swizzle" and alike(run) and _saves_text(run):
                groups.update(dict.fromkeys(run, run))
                waiting += _columns(run)
    return groups


def _runs(channels: Channels) -> Iterator[Channels]:
    for length in range(len(channels), 1, -1):
        yield from (channels[start : start + length] for start in range(len(channels) - length + 1))


def _saves_text(channels: Channels) -> bool:
    """Whether at most one argument would have to be put together from unrelated expressions."""
    varied = [column for column in _columns(channels) if len(set(column)) > 1]
    return sum(not alike(column) and any(node.operation != "number" for node in column) for column in varied) <= 1


def _columns(channels: Channels) -> list[Channels]:
    """The channels' first arguments, their second arguments, and so on."""
    return list(zip(*(node.arguments for node in channels)))


def _operands(node: Node) -> list[Channels]:
    """The vectors that a reduction takes; a scalar graph lists their channels one by one."""
    return {"dot": [node.arguments[::2], node.arguments[1::2]], "length": [node.arguments]}.get(node.operation, [])


def _gather(graph: Graph, channels: list[Node]) -> Node:
    """Scalars as a swizzle or a constructor. One scalar in every channel is left for HLSL to broadcast."""
    if len(set(channels)) == 1:
        return channels[0]
    parts = []
    for source, run in groupby(channels, lambda node: node.arguments[0] if node.operation == "swizzle" else None):
        if source is None:
            parts += list(run)
            continue
        picked = tuple(node.detail[0] for node in run if isinstance(node.detail, tuple))
        whole = picked == tuple(range(source.width))
        parts.append(source if whole else graph.node("swizzle", source, detail=picked, width=len(picked)))
    return parts[0] if len(parts) == 1 else graph.node("join", *parts, width=len(channels))
