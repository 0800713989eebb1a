"""The one exception that means "the input is at fault", and the limits past which it is raised."""

MAX_FRAMES = 20_000
MAX_PIXELS = 8192 * 8192
MAX_TRIANGLES = 2_000_000
MAX_LAYERS = 4096


class InputError(ValueError):
    """A file, option or argument cannot be used. The message is one line that names it and the cause."""
