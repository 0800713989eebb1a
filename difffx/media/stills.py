"""What the readers of still images share."""

from pathlib import Path
from typing import NamedTuple

from difffx.errors import MAX_PIXELS, InputError

# For each EXIF orientation: whether to mirror left and right, and then how many quarter turns anticlockwise.
_ORIENTATIONS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


class Header(NamedTuple):
    format: str
    stored_size: tuple[int, int]  # (H, W)
    channels: int
    frames: int
    exif_orientation: int
    deep_colour: bool = False

    @property
    def orientation(self) -> tuple[bool, int]:
        return _ORIENTATIONS.get(self.exif_orientation, (False, 0))

    @property
    def size(self) -> tuple[int, int]:
        """`(H, W)`, upright."""
        return self.stored_size[::-1] if self.orientation[1] % 2 else self.stored_size


def rgba_order(colours: int, channels: int) -> list[int]:
    """Which channels are red, green, blue and any alpha. As in Unity, that is the first past the 1 or 3 `colours`."""
    return ([0, 0, 0] if colours == 1 else [0, 1, 2]) + [colours] * (channels > colours)


def unreadable(path: Path, cause: object) -> InputError:
    return InputError(f"{path}: it is cut short or cannot be read ({' '.join(str(cause).split())[:200]})")


def too_large(path: Path) -> InputError:
    return InputError(f"{path}: it has more than the limit of {MAX_PIXELS:,} pixels")
