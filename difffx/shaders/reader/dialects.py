"""Where the shading languages differ."""

import re
from typing import NamedTuple

from difffx.shaders.reader.types import Numeric, Opaque, Type

_QUALIFIERS = frozenset(
    {"in", "out", "inout", "const", "uniform", "varying", "attribute", "flat", "smooth", "noperspective", "centroid"}
    | {"highp", "mediump", "lowp", "precise", "invariant", "instance", "global"}
    | {"static", "inline", "extern", "typedef", "unsigned", "volatile", "shared", "row_major", "column_major"}
    | {"nointerpolation", "linear", "sample", "point", "line", "triangle"}
)
_STATEMENTS = ("if", "else", "for", "while", "do", "switch", "case", "default", "break", "continue", "return")
_KEYWORDS = {word: f"_{word.upper()}" for word in ("struct", *_STATEMENTS)} | {"discard": "_DISCARD"}

_HLSL_NUMBER = re.compile(
    r"(bool|u?int|dword|half|fixed|real|float|double|min1[026](?:float|u?int))([1-4])?(?:x([1-4]))?"
)
_GLSL_NUMBER = re.compile(r"(bool|u?int|float|double)|([biud]?)vec([2-4])|d?mat([2-4])(?:x([2-4]))?")
_OPAQUE = re.compile(r"void|string|[iu]?sampler\w*|Sampler\w*State|(RW)?Texture(\dD|Cube)\w*|\w*(Buffer|Stream|Patch)")


class Dialect(NamedTuple):
    """In HLSL `*` multiplies matrices entry by entry, a vector is cut to fit, and any global may be a uniform."""

    is_hlsl: bool
    keywords: tuple[tuple[str, str], ...]
    qualifiers: frozenset[str] = _QUALIFIERS

    def built_in_type(self, name: str) -> Type | None:
        if self.is_hlsl and (found := _HLSL_NUMBER.fullmatch(name)):
            shape = tuple(int(size) for size in found.groups()[1:] if size)
            return Numeric(_base(found[1]), () if shape == (1,) else shape)
        if not self.is_hlsl and (found := _GLSL_NUMBER.fullmatch(name)):
            scalar, letter, size, columns, rows = found.groups()
            if columns:
                return Numeric("float", (int(columns), int(rows or columns)))
            kind = scalar or {"b": "bool", "i": "int", "u": "int"}.get(letter, "float")
            return Numeric(_base(kind), (int(size),) if size else ())
        return Opaque(name) if _OPAQUE.fullmatch(name) else None

    def is_type_word(self, name: str) -> bool:
        """Opaque types are left to be known by the name that follows them, since variables are called likewise."""
        return name == "void" or isinstance(self.built_in_type(name), Numeric)


def _base(name: str) -> str:
    return "bool" if name == "bool" else "int" if name.endswith(("int", "dword")) else "float"


def _with(**keywords: str) -> tuple[tuple[str, str], ...]:
    return tuple((_KEYWORDS | keywords).items())


HLSL = Dialect(True, _with(cbuffer="_BUFFER"))
GLSL = Dialect(False, _with(precision="SETTING", layout="_LAYOUT"))
GODOT = Dialect(False, _with(shader_type="SETTING", render_mode="SETTING", group_uniforms="SETTING", uniform="HINTED"))
