"""Macros, conditions and includes, by pcpp. Each line that comes out knows the place that it came from."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pcpp

from difffx.errors import InputError
from difffx.shaders.reader.refusal import Place

MOST_BYTES = 2**22  # of one file
MOST_INCLUDES, DEEPEST_INCLUDE = 256, 32
MOST_TOKENS = 2**21  # that macros may handle: a few nested ones can stand for billions

COMMENT = r"//[^\n]*|/\*.*?\*/"

# pcpp splits a float up, and would take the letters of "1e5" or ".5f" for macros. In HLSL, "1.xx" is a swizzle.
_FLOAT = re.compile(
    r'"[^"\n]*"|(?<![\w.])(?=\.?\d)(?P<whole>\d*)(?=\.(?![xr][xr]*\b)|[eEfFh])'
    r"\.?(?P<part>\d*)(?P<power>[eE][+-]?\d+)?(?:[lL]?[fF]|[hHlL])?(?!\w)"
)


class Text(NamedTuple):
    """A part of a file, from its first `line`."""

    file: Path
    text: str
    line: int = 1


class Project(NamedTuple):
    """No include leaves `root`. Those that `is_built_in` are the engine's, for which a prelude stands."""

    root: Path
    is_built_in: Callable[[str], Any] = lambda name: False


class Code(NamedTuple):
    lines: list[str]
    places: list[Place]
    macros: dict[str, Any]


def read_text(path: Path) -> str:
    """Only comments and labels go beyond ASCII, so whatever an old editor's code page makes of them does no harm."""
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from error
    if len(text) > MOST_BYTES:
        raise InputError(f"{path}: it is past the limit of {MOST_BYTES:,} characters")
    if "\0" in text:
        raise InputError(f"{path}: it is binary, or UTF-16; save it as UTF-8 text")
    # Unity's own upgrader writes a second byte-order mark, and code from a web page has spaces that do not break.
    return text.replace("\ufeff", "").replace("\xa0", " ")


def preprocess(texts: Iterable[Text], project: Project, macros: Mapping[str, Any], defines: Iterable[str] = ()) -> Code:
    """`macros` are those of earlier `Code`, and `defines` further names, which stand for 1."""
    preprocessor, code = _Preprocessor(project), Code([], [], {})
    preprocessor.macros |= macros
    for name in defines:
        preprocessor.define(f"{name} 1")
    for file, text, line in texts:
        preprocessor.place = Place(file, line)
        preprocessor.parse("\n" * (line - 1) + _plain(text), str(file))
        try:
            tokens = list(iter(preprocessor.token, None))
        except (LookupError, AttributeError, RecursionError) as error:
            raise preprocessor.place.refusal("a directive or a macro here is malformed") from error
        for place, run in groupby(tokens, lambda token: Place(Path(token.source), token.lineno)):
            # A space keeps "-" apart from a macro's "-1".
            spelt = "".join(f"{token.value} " if token.value in ("+", "-") else token.value for token in run)
            if line_text := " ".join(spelt.split()):
                code.lines.append(line_text)
                code.places.append(place)
    code.macros.update(preprocessor.macros)
    return code


def _plain(text: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        if found["whole"] is None:
            return found[0]
        number = float(f"0{found['whole']}.{found['part']}{found['power'] or ''}")
        return np.format_float_positional(min(number, sys.float_info.max), trim="0")

    return _FLOAT.sub(spelt, text).replace("#include_with_pragmas", "#include") + "\n"


class _Preprocessor(pcpp.Preprocessor):
    place: Place

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.project, self.includes, self.tokens = project, 0, 0

    def on_error(self, file: str, line: int, message: str) -> None:
        raise Place(Path(file or self.place.file), line).refusal(message)

    def on_directive_handle(self, directive: Any, *_: Any) -> bool:
        self.place = Place(Path(directive.source), directive.lineno)
        return True

    def on_directive_unknown(self, directive: Any, tokens: list[Any], *_: Any) -> bool:
        if directive.value not in ("pragma", "version", "extension", "line", "warning"):
            raise self.place.refusal(f"#{directive.value} {''.join(token.value for token in tokens)}")
        return True

    def expand_macros(self, tokens: list[Any], *others: Any, **named: Any) -> list[Any]:
        expanded = super().expand_macros(tokens, *others, **named)
        self.tokens += len(expanded)
        if self.tokens > MOST_TOKENS:
            raise self.place.refusal(f"its macros expand past the limit of {MOST_TOKENS:,} tokens")
        return expanded

    def include(self, tokens: list[Any], line: list[Any]) -> Any:
        name = "".join(token.value for token in tokens).strip('"<>').replace("\\", "/")
        if self.project.is_built_in(name):
            return
        self.includes += 1
        if self.includes > MOST_INCLUDES or self.include_depth > DEEPEST_INCLUDE:
            raise self.place.refusal(f"it is past the limit of {MOST_INCLUDES} includes, {DEEPEST_INCLUDE} deep")
        path = self._found(name)
        if str(path) not in self.include_once:
            yield from self.parsegen(_plain(read_text(path)), name, str(path))

    def _found(self, name: str) -> Path:
        root = self.project.root.resolve()
        paths = [(folder / name.removeprefix("res://")).resolve() for folder in (self.place.file.parent, root)]
        if not (inside := [path for path in paths if path.is_relative_to(root)]):
            raise self.place.refusal(f"the include {name} is outside the shader's project, {self.project.root}")
        for path in inside:
            if path.is_file():
                return path
        raise self.place.refusal(f"the include {name} is not in the shader's project, {self.project.root}")
