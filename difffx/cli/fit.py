"""`difffx fit`: from options to an effect, a clip and a saved result."""

import runpy
import traceback
from pathlib import Path
from typing import Any

import click
import torch
from tqdm import tqdm

import difffx
from difffx import Clip, Effect, InputError, Mesh, Result
from difffx.cli.options import numbers
from difffx.effects.binding import known_texture
from difffx.effects.catalogue import BUILT_IN
from difffx.engines.unity.load import Imported, load_for_fit
from difffx.files.guard import Guard
from difffx.files.suffixes import GRAPH_SUFFIX, SHADER_SUFFIXES
from difffx.fitting.request import expanded
from difffx.fitting.unknowns import BACKGROUND, START
from difffx.language.curve import Animation, component_keys
from difffx.language.tensors import is_live
from difffx.result import check_destination
from difffx.storage.manifest import possible_files

_SHAPES = {"sphere": difffx.sphere, "quad": difffx.quad, "plane": difffx.plane}
_OPTIONS = ("linear", "mipmaps", "wrap", "filter", "supersample")


def run(
    command: str,
    *,
    effect: str,
    clip: str,
    out: Path,
    overwrite: bool,
    frames: slice | None,
    crop: tuple[int, ...] | None,
    ignore: Path | None,
    free: list[list[str]],
    animate: list[list[str]],
    ranges: list[tuple[str, tuple[float, float]]],
    budget: float | None,
    seed: int,
    **rest: Any,
) -> Result:
    kind = _effect_type(effect, dict(rest["fix"]), list(rest.pop("keywords")), rest.pop("pass_"), bool(rest["linear"]))
    device = _device(rest.pop("device"))
    reference = difffx.load_clip(clip, **{name: rest.pop(name) for name in ("fps", "times", "grid")})
    files = {"main": rest.pop("main_tex"), "noise": rest.pop("noise_tex"), **dict(rest.pop("textures"))}
    named = [*files.values(), *(rest[name] for name in ("mesh", "background", "material", "curve"))]
    _check_destination(
        out, clip, kind, Guard(overwrite, [*reference.paths, *map(Path, filter(None, [*named, ignore]))])
    )
    options = {name: value for name in _OPTIONS if (value := rest.pop(name)) is not None}
    module = kind(
        textures={name: path and difffx.load_image(path) for name, path in files.items()},
        mesh=_mesh(rest.pop("mesh")),
        **options,
    )
    imported = load_for_fit(rest.pop("material"), rest.pop("curve"), kind, dict(rest.pop("properties")))
    values = _with_imported(_given_values(kind, reference.select(None, crop), **rest), imported)
    freed, animated = ([name for names in option for name in names] for option in (free, animate))
    starting = set(expanded(kind, freed + animated))
    if START in starting:
        values.pop(START, None)
    module.set(**{name: values.pop(name) for name in starting & values.keys() & kind.declared.keys()})

    with tqdm(desc="starting", unit=" steps", leave=False, disable=None) as bar:

        def progress(stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update()

        result = difffx.fit(
            module.to(device),
            reference,
            free=freed,
            fix=values,
            animate=animated,
            ranges=dict(ranges),
            frames=frames,
            crop=crop,
            ignore=None if ignore is None else difffx.load_image(ignore),
            budget=budget,
            seed=seed,
            progress=progress,
        )
        del module  # the result has its own copy of the textures, which may be huge
        progress("writing the report")
        result.command, result.notes = command, imported.notes + result.notes
        result.save(out, overwrite=overwrite)
    _summarise(result, out)
    return result


def _check_destination(out: Path, clip: str, kind: type[Effect], guard: Guard) -> None:
    source = Path(clip).resolve()
    as_glob = not source.exists() and any(
        (out.resolve() / name).match(str(source)) for name in possible_files(kind.declared_textures)
    )
    if as_glob or (source.is_dir() and out.resolve() == source):
        raise InputError(f"--out {out}: it is the clip's own folder, where the report's pictures would become frames")
    try:
        check_destination(out, kind, guard)
    except InputError as error:
        raise InputError(f"--out {error}") from error


def _effect_type(
    name: str, fixed: dict[str, Any], keywords: list[str], pass_: str | None, linear: bool
) -> type[Effect]:
    if name.lower().endswith((*SHADER_SUFFIXES, GRAPH_SUFFIX)):
        from difffx.engines.importing import imported  # its parsers take a while to load

        return imported(Path(name), fixed, keywords, pass_, linear)
    if keywords or pass_ is not None:
        raise InputError(f"{name}: only a Unity shader has keywords and passes")
    if name in BUILT_IN:
        return BUILT_IN[name]
    path, _, member = name.rpartition(":")
    if not path.endswith(".py"):
        files = f"a shader or a material ({', '.join(SHADER_SUFFIXES)})"
        raise InputError(f"{name}: the effect must be {', '.join(BUILT_IN)}, FILE.py:ClassName, or {files}")
    try:
        kind = runpy.run_path(path, run_name="difffx_user_effect").get(member)
        if not (isinstance(kind, type) and issubclass(kind, Effect)):
            raise InputError(f"it defines no subclass of difffx.Effect called {member!r}")
        kind()(size=(2, 2))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        raise InputError(f"{path}{f', line {lines[-1]}' if lines else ''}: {error}") from error
    return kind


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).add(1).cpu().new_empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"--device {name}: {str(error).splitlines()[0]}") from error


def _mesh(name: str | None) -> Mesh | None:
    if name is None:
        return None
    return _SHAPES[name]() if name in _SHAPES else difffx.load_mesh(name)


def _given_values(
    kind: type[Effect],
    cropped: Clip,
    *,
    fix: list[tuple[str, tuple[float, ...]]],
    background: str | None,
    rect: tuple[float, ...] | None,
    **named: Any,
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if background:
        try:
            values[BACKGROUND] = numbers(background)
        except ValueError:
            values[BACKGROUND] = difffx.load_image(background)[:3]
    if rect:
        x, y, width, height = cropped.crop
        named["rect"] = ((rect[0] - x) / width, (rect[1] - y) / height, rect[2] / width, rect[3] / height)
    # An option always means the stage's, or the texture's, even where the effect has a parameter of that name.
    values |= {START if name == "start" else _option_name(kind, name): x for name, x in named.items() if x is not None}
    constants = kind.origin.held if kind.origin else {}
    for name, value in ((expanded(kind, [name])[0], value) for name, value in fix if name not in constants):
        shape = kind.declared[name].shape if name in kind.declared else None
        if shape is not None and len(value) != (shape[0] if shape else 1):
            raise InputError(f"--fix {name}: it takes {shape[0] if shape else 1} value(s), not {len(value)}")
        values[name] = value[0] if len(value) == 1 else value
    return values


def _option_name(kind: type[Effect], option: str) -> str:
    source = Effect.sources[option]
    return kind.names[source if source.group == "stage" else source._replace(name=known_texture(kind, source.name))]


def _with_imported(given: dict[str, Any], imported: Imported) -> dict[str, Any]:
    for name in sorted(given.keys() & imported.keys()):
        if is_live(imported[name]):
            raise InputError(f"--fix {name}: --curve gives it a curve as well, and only one could take effect")
        imported.notes.append(f"{name} is as the command gives it, and not as imported")
    return imported | given


def _summarise(result: Result, out: Path) -> None:
    for note in result.notes:
        click.echo(f"found    {note}")
    for name, value in result.effect.values().items():
        if result.effect.is_free(name):
            spread = result.uncertainty.get(name)
            within = "" if spread is None else f" (within {torch.tensor(spread).max():.2g})"
            click.echo(f"fitted   {name}: {_shown(value)}{within}")
    for point in result.undetermined:
        click.echo(f"open     {point}")
    metrics = result.metrics
    click.echo(
        f"error    {metrics['psnr']:.1f} dB, and {metrics['blurred_psnr']:.1f} dB after a blur that removes dither"
    )
    click.echo(f"wrote    {out / 'fit.json'} and {out / 'report.html'}")
    click.echo(f"verdict  {result.verdict}. {result.cause}")
    if result.verdict == "poor":
        click.echo(f"difffx: the fit is poor. {result.cause}", err=True)


def _shown(value: torch.Tensor | Animation) -> str:
    if not isinstance(value, torch.Tensor):
        return f"a curve of {max(map(len, component_keys(value)))} keys"
    return ", ".join(f"{component:.4g}" for component in value.view(-1).tolist())
