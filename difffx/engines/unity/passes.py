"""Which pass of a ShaderLab file is drawn, with which keywords, and how it reaches the screen."""

import re
from collections.abc import Iterable, Mapping, Sequence

from difffx.engines.unity.shaderlab import Declared, Pass, ShaderLab
from difffx.language.declarations import State
from difffx.language.vec import Value
from difffx.shaders.reader.interface import Numbers
from difffx.shaders.reader.operators import clamped
from difffx.shaders.reader.preprocess import COMMENT
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.types import Typed, vector

# Shadows, depth, further lights, and what other renderers than the forward one draw.
_NOT_COLOUR = re.compile(
    r"shadow\w*|depth\w*|meta|forwardadd|deferred|\w*gbuffer|prepass\w*|motionvectors|scene\w*|picking|normals\w*|universal2d"
)
# Unity's enumerations, for a command that takes its word from a property.
_FACTORS = (
    *("zero", "one", "dstcolor", "srccolor", "oneminusdstcolor", "srcalpha", "oneminussrccolor", "dstalpha"),
    *("oneminusdstalpha", "srcalphasaturate", "oneminussrcalpha"),
)
_PLAIN_FACTORS = ("zero", "one", "srccolor", "srcalpha", "oneminussrccolor", "oneminussrcalpha")
_NUMBERED = {
    "blend": _FACTORS,
    "blendop": ("add", "sub", "revsub", "min", "max"),
    "cull": ("off", "front", "back"),
    "zwrite": ("off", "on"),
    "ztest": ("off", "never", "less", "equal", "lequal", "greater", "notequal", "gequal", "always"),
    "colormask": tuple("".join(c for c, bit in zip("rgba", (8, 4, 2, 1)) if n & bit) or "0" for n in range(16)),
}


class Commands:
    """A pass's, with the values of the properties that they name. Those that are `used` cannot vary."""

    def __init__(self, of: Pass, values: Mapping[str, Numbers]) -> None:
        self._commands, self._values = of.commands, values
        self.used: set[str] = set()

    def words(self, command: str, *otherwise: str) -> list[str]:
        words = []
        for word in self._commands.get(command) or otherwise:
            if (name := word.strip("[]")) == word:
                words.append(word)
            elif name in self._values and 0 <= (number := int(self._values[name][0])) < len(_NUMBERED[command]):
                self.used.add(name)
                words.append(_NUMBERED[command][number])
            else:  # the engine's own, such as unity_GUIZTestMode
                return list(otherwise)
        return words


def chosen_pass(
    lab: ShaderLab, asked: int | str | None, values: Mapping[str, Numbers], start: Place
) -> tuple[Pass, list[str]]:
    """With a line on each pass of its SubShader: the first that has a program."""
    passes = next(
        (each for each in lab.subshaders if any(one.texts for one in each)), max(lab.subshaders, default=[], key=len)
    )
    drawing = [one for one in passes if _draws(one, values)]
    if asked is not None:
        named = [one for number, one in enumerate(passes) if str(asked).lower() in (str(number), one.name.lower())]
        if not named:
            raise start.refusal(f"it has no pass {asked}; they are numbered from 0 to {len(passes) - 1}")
        drawing = named + [one for one in drawing if one is not named[0]]
    elif not drawing:
        raise start.refusal("it has no pass that draws colour")
    else:  # an outline's hull, or the inside of a glass, often comes first
        drawing.sort(
            key=lambda one: (
                one.language not in ("CG", "HLSL"),
                Commands(one, values).words("cull", "back") == ["front"],
            )
        )
    if drawing[0].language not in ("CG", "HLSL"):
        what = {"Pass": "a fixed-function pass", "GLSL": "a GLSLPROGRAM"}.get(drawing[0].language, "a UsePass")
        raise drawing[0].place.refusal(f"{what} cannot be imported")

    def fate(one: Pass) -> str:
        return "imported" if one is drawing[0] else "left out" if any(one is other for other in drawing) else "skipped"

    labels = [" ".join(filter(None, (str(number), one.name))) for number, one in enumerate(passes)]
    return drawing[0], [f"{label}, at line {one.place.line}: {fate(one)}" for label, one in zip(labels, passes)]


def pragmas_of(drawn: Pass) -> list[list[str]]:
    bare = re.sub(COMMENT, " ", "\n".join(text.text for text in drawn.texts), flags=re.DOTALL)
    return [
        line.split()
        for line in re.findall(r"^[ \t]*#[ \t]*pragma[ \t]+(\S.*)", bare.replace("\\\n", " "), re.MULTILINE)
    ]


def toggles(properties: Iterable[Declared], values: Mapping[str, Numbers]) -> dict[str, dict[str, bool]]:
    """For each property that switches keywords, whether it has each of them on, as the inspector would."""
    switched = {}
    for declared in (declared for declared in properties if declared.name in values):
        stem, value = declared.name.upper(), values[declared.name][0]
        for attribute, words in declared.attributes.items():
            if attribute in ("toggle", "materialtoggle"):
                switched[declared.name] = dict.fromkeys(words or [f"{stem}_ON"], bool(value))
            elif attribute == "toggleoff":
                switched[declared.name] = dict.fromkeys(words or [f"{stem}_OFF"], not value)
            elif attribute == "keywordenum":
                switched[declared.name] = {f"{stem}_{word.upper()}": n == value for n, word in enumerate(words)}
    return switched


def variant(pragmas: list[list[str]], wanted: Sequence[str]) -> tuple[list[str], set[str]]:
    """The keywords that are defined, and all that could be. Of a set, that is the first `wanted`, or else its first."""
    defined, offered = [], set()
    for name, *keywords in pragmas:
        if re.fullmatch(r"(multi_compile|shader_feature)(_local)?(_vertex|_fragment)?", name) and keywords:
            keywords = ["_", *keywords] if len(keywords) == 1 and name.startswith("shader") else keywords
            defined.append(next((keyword for keyword in wanted if keyword in keywords), keywords[0]))
            offered.update(keywords)
    return [keyword for keyword in defined if keyword.strip("_")], {word for word in offered if word.strip("_")}


def blended(commands: Commands, colour: Typed, factors: tuple[str, str]) -> tuple[State, Typed]:
    """The state, and the colour with whatever of the blending it has no name for. `factors` are the default."""
    (operation,), (mask,) = commands.words("blendop", "add"), commands.words("colormask", "rgba")
    (cull,), (test,) = commands.words("cull", "back"), commands.words("ztest", "lequal")
    for wrong, what in (
        (operation != "add", f"BlendOp {operation}"),
        (not set("rgb") <= set(mask), f"ColorMask {mask}"),
        (test in ("never", "equal", "greater", "gequal"), f"ZTest {test}, which needs another object,"),
    ):
        if wrong:
            raise Unsupported(f"{what} cannot be imported")
    source, behind = commands.words("blend", *factors)
    *rgb, alpha = clamped(colour).parts
    one = alpha.tracer.one
    plain = {source, behind} <= {*_PLAIN_FACTORS, "dstcolor"} and behind != "dstcolor"
    blend: bool | str
    if (source, behind) in (("one", "zero"), ("srcalpha", "oneminussrcalpha")):
        blend = source != "one"
    elif plain and source in ("zero", "dstcolor"):
        blend, rgb, alpha = "multiplied", [c * (source == "dstcolor") + _factor(behind, c, alpha) for c in rgb], one
    elif plain and "color" not in behind:
        rgb = [c * _factor(source, c, alpha) for c in rgb]
        blend, alpha = ("additive", one) if behind == "one" else ("premultiplied", 1 - _factor(behind, one, alpha))
    else:
        raise Unsupported(f"Blend {source} {behind} cannot be imported")
    depth_write = commands.words("zwrite", "on" if factors == ("one", "zero") else "off")[0] in ("on", "true")
    return State(blend, {"false": "off"}.get(cull, cull), depth_write), vector([*rgb, alpha])  # type: ignore[arg-type]


def _factor(name: str, channel: Value, alpha: Value) -> Value:
    plain = {"zero": 0.0, "one": 1.0, "srccolor": channel, "srcalpha": alpha}
    return plain[name] if name in plain else 1 - plain[name.removeprefix("oneminus")]


def _draws(one: Pass, values: Mapping[str, Numbers]) -> bool:
    is_hidden = Commands(one, values).words("colormask", "rgba")[0] in ("0", "a")
    mode = one.name.rpartition("/")[2].lower() if one.language == "UsePass" else one.tags.get("lightmode", "")
    return not is_hidden and not _NOT_COLOUR.fullmatch(mode)
