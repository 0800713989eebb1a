"""The order and the pace of a folder's frames, from their names, as a person would read them."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted, ns

from difffx.errors import InputError

# A dash is a minus sign only where it does not join the number to a word or to another number.
_SIGN = r"(?:(?<![^\W_])-)?"
_WHOLE, _DECIMAL = re.compile(rf"({_SIGN}\d+)"), re.compile(rf"({_SIGN}\d+(?:[.,]\d+)?)")
_SECONDS = re.compile(r"(?<![a-z])(t|time)[ _=-]?#(?![a-z])|#[ _]?(s|sec)(?![a-z])")
_JITTER = Decimal("0.3")  # of a step: rounded times, such as 0, 33, 67 and 100 ms, are still even


class Numbering(NamedTuple):
    """ticks: for each of `paths`, how many frames after the first it comes, counting those that are missing.
    seconds: its time, where the names give that. doubt: why the names cannot say when each frame is shown.
    """

    paths: list[Path]
    ticks: Sequence[int] | None = None
    seconds: Sequence[float] | None = None
    doubt: str = ""


class _Reading(NamedTuple):
    """The one number that differs between the names, in rising order. `label` is a name with "#" in its place."""

    label: str
    numbers: list[Decimal]
    paths: list[Path]

    @property
    def repeated(self) -> list[Path]:
        pairs = zip(pairwise(self.numbers), pairwise(self.paths))
        return next((list(paths) for (earlier, later), paths in pairs if earlier == later), [])

    @property
    def steps(self) -> list[Decimal]:
        return [later - earlier for earlier, later in pairwise(self.numbers)]

    @property
    def ticks(self) -> list[int] | None:
        """None unless the numbers keep to one step, but for a few that are missing."""
        steps = self.steps
        usual = statistics.median_low(steps)
        counts = [max(1, round(step / usual)) for step in steps]
        if any(abs(step - count * usual) > _JITTER * usual for step, count in zip(steps, counts)):
            return None
        return list(accumulate(counts, initial=0))


def without_companions(paths: Iterable[Path]) -> list[Path]:
    """Numbered frames often lie beside a "source.psd" or a "preview.jpg", which are of another format."""
    paths = natsorted(sorted(paths), alg=ns.PATH | ns.IGNORECASE)
    numbered = Counter(path.suffix.lower() for path in paths if _WHOLE.search(path.stem))
    if numbered.total() < 2:
        return paths
    return [path for path in paths if path.suffix.lower() in numbered]


def numbering(paths: list[Path]) -> Numbering:
    """Names that are not one numbered series stay in the natural order in which they come."""
    _refuse_strays(paths)
    whole, decimal = _reading(paths, _WHOLE), _reading(paths, _DECIMAL)
    if decimal and decimal.label != (whole and whole.label) and _is_decimal(decimal, paths):
        if _SECONDS.search(decimal.label):
            return Numbering(decimal.paths, decimal.ticks, [float(n - decimal.numbers[0]) for n in decimal.numbers])
        return _paced(decimal)
    if whole and whole.repeated:
        first, second = whole.repeated
        raise InputError(f"{second}: it has the same number as {first.name}; pick one series with a quoted glob")
    return _paced(whole) if whole else Numbering(paths)


def _reading(paths: list[Path], number: re.Pattern[str]) -> _Reading | None:
    split = [number.split(str(path.with_suffix("")).lower()) for path in paths]
    varying = [index for index, column in enumerate(zip(*split)) if len(set(column)) > 1]
    if len({len(parts) for parts in split}) > 1 or len(varying) != 1 or varying[0] % 2 == 0:
        return None
    (place,), parts = varying, split[0]
    numbers = [Decimal(parts[place].replace(",", ".")) for parts in split]
    if all(value.is_signed() for value in numbers):  # dashes after all, as in "shot -1"
        numbers = [-value for value in numbers]
    label = Path("".join([*parts[:place], "#", *parts[place + 1 :]])).name
    ordered = sorted(zip(numbers, paths))
    return _Reading(label, [value for value, _ in ordered], [path for _, path in ordered])


def _is_decimal(decimal: _Reading, natural: list[Path]) -> bool:
    """Whether "1.5" is one and a half, and not frame 5 of take 1."""
    if decimal.repeated:
        return False
    counted = _reading(natural, _WHOLE)
    if _SECONDS.search(decimal.label) or counted is None:
        return True
    if decimal.paths == counted.paths:
        return False  # the same order, and the same gaps
    even = [len(set(reading.steps)) == 1 for reading in (decimal, counted)]
    if even[0] == even[1]:
        first, second = next(pair for pair in zip(decimal.paths, counted.paths) if pair[0] != pair[1])
        raise InputError(
            f"{first}: the order is ambiguous, since it comes before {second.name} as a decimal, and after it as a "
            "count; number the frames with whole numbers"
        )
    return even[0]


def _paced(reading: _Reading) -> Numbering:
    if ticks := reading.ticks:
        return Numbering(reading.paths, ticks)
    listed = ", ".join(map(str, reading.numbers[:6])) + ", ..." * (len(reading.numbers) > 6)
    return Numbering(reading.paths, doubt=f"its frames are numbered unevenly ({listed}), so their times are ambiguous")


def _refuse_strays(paths: list[Path]) -> None:
    numbered = [path for path in paths if _WHOLE.search(path.stem)]
    for path in paths if len(numbered) > len(paths) / 2 and len({path.parent for path in paths}) == 1 else ():
        # Some programs leave the number off the first frame: "shot.png", "shot (2).png".
        if not _WHOLE.search(path.stem) and not numbered[0].stem.startswith(path.stem):
            raise InputError(f"{path}: it is not numbered as {numbered[0].name} is; pick the frames with a quoted glob")
