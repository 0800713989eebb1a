"""What the parts of an effect are called in an export, whatever the engine."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.language.stages import VARYINGS, Group, Source
from difffx.shaders.languages import Language

TIME, MIP_BIAS = Source("time"), Source("stage", "mip_bias")
PLACING: tuple[Group, ...] = ("tiling", "offset")

Renames = Mapping[str, str] | None


def label(kind: type[Effect], source: Source) -> str:
    """Our own name."""
    return kind.names.get(source, source.name or "time")


def renamed(kind: type[Effect], defaults: Mapping[Source, str], old: str) -> Source:
    """What a rename means, by its default property or by difffx's name."""
    sources = {default: source for source, default in defaults.items()} | {label(kind, s): s for s in defaults}
    if old not in sources:
        raise InputError(
            f"property {old!r}: {kind.__name__} has no such property; it has {', '.join(defaults.values())}"
        )
    return sources[old]


def with_renames(kind: type[Effect], defaults: dict[Source, str], renames: Renames) -> dict[Source, str]:
    return defaults | {renamed(kind, defaults, old): new for old, new in (renames or {}).items()}


def check_names(
    kind: type[Effect], names: Mapping[Source, str], is_free: Callable[[str], bool], taken: Iterable[str] = ()
) -> None:
    uses = Counter([*names.values(), *taken])
    for source, name in names.items():
        if not is_free(name) or uses[name] > 1:
            hint = f"rename it with --property {label(kind, source)}=NAME"
            raise InputError(f"property {name!r}: it is taken, or is not a plain identifier; {hint}")


def variable_names(reads: Collection[Source], language: Language, uniforms: Mapping[Source, str]) -> dict[Source, str]:
    """Of what a fragment function reads of its pixel, and of what the vertex function passes to it."""
    variables = {source: source.name for source in reads if source.group == "pixel"}
    for source in (source for source in reads if source.group == "passed"):
        variables[source] = language.unused_name(source.name, {*VARYINGS, *variables.values(), *uniforms.values()})
    return variables
