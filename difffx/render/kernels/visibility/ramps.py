"""The pixels on either side of a soft edge, and the list of `entries` that draws each."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from difffx.render.entries import FIELDS, Role
from difffx.render.kernels.visibility.workspace import Workspace, face_of, key_of, packed

_SLACK = 1 / 16  # pixels: how far snapping may have moved a crossing that is square enough to matter
_ORDER_BITS = 20  # of a distance, by which the crossings between two pixels are put in order


class Crossing(NamedTuple):
    """An edge crosses a row or a column, whose number is `line`, at a `place` along it.

    What it brings in lies towards lower places if it runs `backwards`. It is drawn by the `entry`, and by a `second` if
    that is not 0, behind the fragments that exceed its `nearness`. The two lack what says where they are.
    """

    in_row: Any
    line: Any
    place: Any
    backwards: Any
    nearness: Any
    entry: Any
    second: Any


class _Ramp(NamedTuple):
    """One pixel beside a crossing. Those of a pixel are linked by `next`, which counts from 1."""

    next: Any
    pixel: Any
    outside: Any
    entry: Any
    second: Any
    key: Any
    order: Any
    shows: Any


def fields(**values: Any) -> Any:
    """Their part of an entry's word."""
    return sum(value * 2 ** (32 + FIELDS[name][0]) for name, value in values.items())


def add_ramps(space: Workspace, crossing: Crossing) -> None:
    code, in_row, reach = space.code, crossing.in_row, space.size("reach")
    length, inward = in_row.where(space.width, space.height), 1 - 2 * crossing.backwards.to("i64")
    before = crossing.place.ceil() - (~crossing.backwards).to("i64").to("double")
    with code.when((before >= 0) & (before < length.to("double"))):
        outside, distance = before.to("i64"), abs(crossing.place - before)

        def pixel_at(place: Any) -> Any:
            return in_row.where(crossing.line * space.width + place, place * space.width + crossing.line)

        order = packed((distance * 2**_ORDER_BITS).to("i64"), face_of(crossing.entry))
        with code.counting(1 - reach, reach + 1) as step:
            place = outside + step * inward
            with code.when((place >= 0) & (place < length)):
                row = space.take("ramps")
                with code.when(row < space.size("ramps")):
                    where = fields(in_row=in_row.to("i64"), backwards=crossing.backwards.to("i64"), step=step)
                    shows = abs(step.to("double") - distance) < code.number("edge_width", "double") * 0.5 + _SLACK
                    ramp = _Ramp(
                        space["last_ramps"].update("xchg", pixel_at(place), row + 1),
                        pixel_at(place),
                        pixel_at(outside),
                        crossing.entry + where,
                        crossing.second.equals(0).where(0, crossing.second + where),
                        key_of(crossing.nearness, space.integer(0)),
                        order,
                        shows.to("i64"),
                    )
                    space["ramps"].set_row(row, *ramp)


def list_entries(space: Workspace) -> None:
    """A pixel's last ramp makes it one of the `points`, with a group of entries for each ramp and one for itself."""
    code = space.code
    with code.items(space.taken("ramps")) as row:
        pixel = _Ramp(*space["ramps"].row(row)).pixel
        with code.when(space["last_ramps"][pixel].equals(row + 1)):
            most = code.variable(space.integer(0))
            with _ramps_of(space, pixel) as ramp:
                most.set(most.get() + ramp.shows * (space.stack(ramp.outside)[1] + 2))
            with code.when(most.get() > 0):
                _list_point(space, pixel, most.get() + space.stack(pixel)[1])


def _list_point(space: Workspace, pixel: Any, most: Any) -> None:
    code, first = space.code, space.take("entries", most)
    with code.when(first + most <= space.size("entries")):
        end = code.variable(first)
        with _ramps_of(space, pixel) as ramp, code.when(ramp.shows.differs(0)):
            end.set(_list_group(space, ramp, end.get()))
        own, layers = space.stack(pixel)
        with code.counting(0, layers) as layer:
            space["entries"][end.get() + layer] = _entry(space, own + layer) + fields(role=Role.OWN)
        space["points"].set_row(space.take("points"), pixel, first, end.get() + layers - first)
        space.report("longest", most)


def _list_group(space: Workspace, ramp: _Ramp, first: Any) -> Any:
    """The outside pixel's stack, with the edge in its place. It returns the group's end."""
    code, entries, (stack, layers) = space.code, space["entries"], space.stack(ramp.outside)
    is_pair, where = ramp.second.differs(0), _from_field("in_row", ramp.entry)
    earlier, earlier_key = _earlier(space, ramp)
    follows, earlier_is_nearer = earlier.differs(0), earlier_key > ramp.key
    own_place = code.variable(first + (follows & earlier_is_nearer).to("i64"))
    earlier_place = code.variable(first + (~earlier_is_nearer).to("i64"))
    with code.counting(0, layers) as layer:
        key = space["keys"][stack + layer]
        before_own, before_earlier = key > ramp.key, key > earlier_key
        place = first + layer + (~before_own).to("i64") + (follows & ~before_earlier).to("i64")
        entries[place] = _entry(space, stack + layer) + where + fields(role=Role.OUTSIDE)
        own_place.set(own_place.get() + before_own.to("i64"))
        earlier_place.set(earlier_place.get() + before_earlier.to("i64"))
    entries[own_place.get()] = ramp.entry
    with code.when(follows):
        entries[earlier_place.get()] = earlier + fields(role=Role.OUTSIDE - Role.SILHOUETTE)
    with code.when(is_pair):
        entries[own_place.get() + 1] = ramp.second
    # What lies behind two faces does not feel them change places.
    last = is_pair.where(own_place.get() + 1, first + layers + follows.to("i64"))
    entries[last] = entries[last] + fields(closes=1)
    return last + 1


def _earlier(space: Workspace, ramp: _Ramp) -> tuple[Any, Any]:
    """The entry and key of the silhouette just before this one, or 0. Its surface is what this one meets."""
    code = space.code
    entry, key, order = (code.variable(space.integer(0)) for _ in range(3))
    with code.when(ramp.second.equals(0)), _ramps_of(space, ramp.pixel) as other:
        is_alike = other.second.equals(0) & _from_field("in_row", other.entry ^ ramp.entry).equals(0)
        with code.when(is_alike & (other.order < ramp.order) & (other.order > order.get())):
            for variable, value in zip((entry, key, order), (other.entry, other.key, other.order)):
                variable.set(value)
    return entry.get(), key.get()


@contextmanager
def _ramps_of(space: Workspace, pixel: Any) -> Iterator[_Ramp]:
    link = space.code.variable(space["last_ramps"][pixel])
    with space.code.as_long_as(lambda: link.get() > 0):
        yield (ramp := _Ramp(*space["ramps"].row(link.get() - 1)))
        link.set(ramp.next)


def _entry(space: Workspace, fragment: Any) -> Any:
    return packed(space.integer(0), face_of(space["keys"][fragment]))


def _from_field(name: str, word: Any) -> Any:
    return word & -fields(**{name: 1})
