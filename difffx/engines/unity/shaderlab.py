"""The properties and the passes of a ShaderLab file."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from difffx.shaders.reader.preprocess import Text, read_text
from difffx.shaders.reader.refusal import Place

_COMMANDS = ("blend", "blendop", "cull", "zwrite", "ztest", "colormask", "name")
_FACTOR = re.compile(r"one|zero|(oneminus)?(src|dst)(color|alpha)\w*")

Item = Any  # a token, or a tree of items


class Declared(NamedTuple):
    """A property. `type` is in lower case, and `default` is numbers, or the name of a texture."""

    name: str
    type: str
    span: tuple[float, ...]
    default: tuple[float, ...] | str
    attributes: dict[str, list[str]]


class Pass(NamedTuple):
    """`commands` and `tags` are in lower case, but for a property's name in brackets. `texts` end with its program."""

    place: Place
    commands: dict[str, list[str]]
    tags: dict[str, str]
    texts: list[Text]
    language: str  # of the program: "CG", "HLSL" or "GLSL", or else what stands in place of one

    @property
    def name(self) -> str:
        return self.commands.get("name", [""])[0]


class ShaderLab(NamedTuple):
    name: str
    properties: list[Declared]
    subshaders: list[list[Pass]]


def read_shaderlab(file: Path) -> ShaderLab:
    text = read_text(file)
    try:
        items = _parser().parse(text).children
    except UnexpectedInput as error:
        raise Place(file, max(error.line, 1)).refusal(
            "its ShaderLab has a bracket or a quote that is not matched"
        ) from None
    match items:
        case [Token() as word, Token() as name, Tree(data="block") as body, *_] if word.lower() == "shader":
            lab = ShaderLab(name.strip('"'), [], [])
            _read(file, body.children, Pass(Place(file, 1), {}, {}, [], ""), lab)
            return lab
    raise Place(file, 1).refusal('it starts with neither `Shader "name" {` nor `shader_type`')


def _read(file: Path, items: list[Item], outer: Pass, lab: ShaderLab) -> Pass:
    """A block of any level, which inherits from the `outer` one. Those of its programs that stand alone are passes."""
    programs = [item for item in items if isinstance(item, Token) and item.type == "PROGRAM"]
    shared = [_text(file, program) for program in programs if re.match(r"\w*INCLUDE", program)]
    own = outer._replace(commands=dict(outer.commands), tags=dict(outer.tags), texts=[*outer.texts, *shared])
    for index, item in enumerate(items):
        if not isinstance(item, Token):
            continue
        word, place, rest = item.lower(), Place(file, item.line or 1), items[index + 1 :]
        block: list[Item] = rest[0].children if rest and getattr(rest[0], "data", "") == "block" else []
        if item.type == "PROGRAM" and (found := re.match(r"(\w+)PROGRAM", item)):
            drawn = own._replace(place=place, texts=[*own.texts, _text(file, item)], language=found[1])
            if outer.language == "Pass":
                own = drawn
            elif lab.subshaders:
                lab.subshaders[-1].append(drawn._replace(commands=dict(own.commands)))
        elif word in _COMMANDS:
            own.commands[word] = _arguments(word, rest)
        elif word == "tags":
            words = [part.strip('"').lower() for part in block]
            own.tags.update(zip(words[::2], words[1::2]))
        elif word == "stencil":
            own.commands[word] = []
        elif word == "properties":
            lab.properties.extend(_properties(block, file))
        elif word in ("subshader", "category"):
            lab.subshaders.extend([[]] * (word == "subshader"))
            _read(file, block, own, lab)
        elif word == "pass" and lab.subshaders:
            lab.subshaders[-1].append(_read(file, block, own._replace(place=place, language="Pass"), lab))
        elif word == "usepass" and lab.subshaders:
            lab.subshaders[-1].append(Pass(place, {"name": [rest[0].strip('"')]}, {}, [], "UsePass"))
    return own


def _arguments(command: str, items: list[Item]) -> list[str]:
    words = [f"[{item.children[0]}]" if isinstance(item, Tree) and item.children else str(item) for item in items[:3]]
    if command == "name":
        return [word.strip('"') for word in words[:1]]
    words = [word if word.startswith("[") else word.lower() for word in words]
    if command != "blend":
        return words[:1]
    words = words[1:] if words and words[0].isdigit() else words  # the number of a render target
    return words[:2] if words and (words[0].startswith("[") or _FACTOR.fullmatch(words[0])) else ["one", "zero"]


def _text(file: Path, program: Token) -> Text:
    return Text(file, re.sub(r"^\w+|END\w+$", "", program), program.line or 1)


def _properties(items: list[Item], file: Path) -> Iterator[Declared]:
    attributes: dict[str, list[str]] = {}
    while items:
        match items:
            case [Tree(data="bracket", children=[Token() as name, *arguments]), *items]:
                attributes[name.lower()] = [str(word) for group in arguments for word in getattr(group, "children", ())]
            case [Token() as name, Tree(data="group", children=[_, Token() as kind, *span]), default, *items]:
                try:
                    is_texture = getattr(default, "type", "") == "STRING"
                    value = default.strip('"').lower() if is_texture else _numbers(default)
                    yield Declared(str(name), kind.lower(), _numbers(span[0]) if span else (), value, attributes)
                except ValueError, AttributeError:
                    raise Place(file, name.line or 1).refusal(
                        f"the property {name} has no number where one belongs"
                    ) from None
                attributes = {}
            case [Token() as word, *_]:
                raise Place(file, word.line or 1).refusal(f"cannot read the property {word}")
            case [_, *items]:  # a texture's options
                pass


def _numbers(item: Item) -> tuple[float, ...]:
    return tuple(float(word.rstrip("fF")) for word in getattr(item, "children", [item]))


@functools.cache
def _parser() -> Lark:
    return Lark.open("shaderlab.lark", __file__, parser="lalr", lexer="basic")
