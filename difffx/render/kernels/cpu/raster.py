"""Visibility on a CPU: the spans of a frame's triangles in each row, and for soft edges each pixel's stack."""

from typing import Any

from difffx.errors import MAX_LAYERS
from difffx.render.kernels.cpu.lanes import Code, Lanes
from difffx.render.kernels.visibility.room import EDGE_STAGES, EDGE_TABLES
from difffx.render.kernels.visibility.setup import Box, Triangle, drawn_triangles, snap
from difffx.render.kernels.visibility.workspace import COUNTS, TABLES, Workspace, key_of

# A span is a face, its first column, the one past its last, and its row. Its 1 / depth is a slope and a base.
FACE, START, STOP, ROW = range(4)


def written(features: frozenset[str], precision: str, soft: bool) -> Code:
    code = Code(features)
    with code.counting(code.number("first_frame"), code.number("frames"), code.number("workers")) as frame:
        space = Workspace(code, frame, precision)
        for name in ("tally", "rows", *(name for name in EDGE_TABLES if soft and TABLES[name].starts_empty)):
            _clear(space, name, 0, space.size(TABLES[name].rows))
        snap(space)
        _find_spans(space)
        _sort_by_row(space)
        with code.counting(0, space.height) as row:
            first, end = space["rows"].row(row)
            with code.when((end - first > MAX_LAYERS) | soft):
                _count_layers(space, row)
            # A pixel has no more layers than its row has spans.
            space.report("deepest", (end - first).at_most(MAX_LAYERS))
            if soft:
                _stack_up(space, row)
        for stage in EDGE_STAGES if soft else ():
            stage(space)
    return code


def _find_spans(space: Workspace) -> None:
    code = space.code
    with drawn_triangles(space) as triangle:
        box = triangle.bounds()
        # Most triangles of a fine mesh lie between the centres of the pixels.
        with code.when((box.left < box.right) & (box.top < box.bottom)):
            edges, nearness = triangle.edges(), triangle.nearness()
            with code.counting(box.top, box.bottom) as row:
                base = nearness.b * row.to("double") + nearness.c
                start, stop = _unclipped(triangle, *_between(edges, row.to("double"), box), nearness.a, base)
                with code.when(start < stop):
                    place = space.take("pieces")
                    with code.when(place < space.size("pieces")):
                        space["found_spans"].set_row(place, triangle.face, start.to("i64"), stop.to("i64"), row)
                        space["found_depths"].set_row(place, nearness.a, base)
                        space["rows"].update("add", (row, 0), 1)


def _between(edges: list[Any], row: Lanes, box: Box) -> tuple[Lanes, Lanes]:
    """Neighbours compute the same crossing, which starts the span of one and stops that of the other."""
    start, stop = box.left.to("double"), box.right.to("double")
    for a, b, c in edges:
        at_first_column = b * row + c
        crossing = (-at_first_column / a).ceil()
        is_outside = a.equals(0) & ((at_first_column < 0) | (at_first_column.equals(0) & (b <= 0)))
        start = (a > 0).where(crossing.at_least(start), start)
        stop = (a < 0).where(crossing.at_most(stop), is_outside.where(0.0, stop))
    return start, stop


def _unclipped(triangle: Triangle, first: Lanes, end: Lanes, slope: Lanes, base: Lanes) -> tuple[Lanes, Lanes]:
    code = first.code
    start, stop = code.variable(first), code.variable(end)

    def is_clipped(column: Lanes) -> Lanes:
        return (start.get() < stop.get()) & ~triangle.is_unclipped(slope * column + base)

    with code.as_long_as(lambda: is_clipped(start.get())):
        start.set(start.get() + 1)
    with code.as_long_as(lambda: is_clipped(stop.get() - 1)):
        stop.set(stop.get() - 1)
    return start.get(), stop.get()


def _sort_by_row(space: Workspace) -> None:
    """Each of `rows` turns from its number of spans into the place of its first and the end of its last."""
    code, rows = space.code, space["rows"]
    first = code.variable(space.integer(0))
    with code.counting(0, space.height) as row:
        end = first.get() + rows[row, 0]
        rows.set_row(row, first.get(), first.get())
        first.set(end)
    with code.counting(0, space.taken("pieces")) as found:
        span = space["found_spans"].row(found)
        place = rows.update("add", (span[ROW], 1), 1)
        space["spans"].set_row(place, *span)
        space["depths"].set_row(place, *space["found_depths"].row(found))


def _count_layers(space: Workspace, row: Lanes) -> None:
    """This row's `start`, which at first holds how the number of layers changes."""
    code, start, first = space.code, space["start"], row * space.width
    _clear(space, "start", first, space.width + 1)
    with code.counting(*space["rows"].row(row)) as span:
        for end, change in ((START, 1), (STOP, -1)):
            start.update("add", first + space["spans"][span, end], change)
    layers, deepest = (code.variable(space.integer(0)) for _ in range(2))
    total = code.variable(space["tally"][COUNTS.index("fragments")])
    with code.counting(first, first + space.width + 1) as pixel:
        layers.set(layers.get() + start[pixel])
        start[pixel] = total.get()
        total.set(total.get() + layers.get())
        deepest.set(deepest.get().at_least(layers.get()))
    space.report("fragments", total.get())
    space.report("deepest", deepest.get())


def _stack_up(space: Workspace, row: Lanes) -> None:
    code, pixel, end = space.code, row * space.width, space["tally"][COUNTS.index("fragments")]
    first = space["start"][pixel].at_least(0)
    _clear(space, "keys", first, end.at_most(space.size("fragments")) - first)
    with code.counting(*space["rows"].row(row)) as span:
        (face, start, stop, _), (slope, base) = space["spans"].row(span), space["depths"].row(span)
        with code.counting(start, stop) as column:
            space.insert(pixel + column, key_of(slope * column.to("double") + base, face))


def _clear(space: Workspace, name: str, first: Any, rows: Lanes) -> None:
    code: Any = space.code
    kind, count, address = TABLES[name].kind, rows * TABLES[name].width, space[name].at(first)
    with code.counting(0, count, code.width) as done:
        is_within = code.integers(range(code.width)).to("i64") < count - done
        address.at(done, kind).store(code.constant(0, kind), is_within)
