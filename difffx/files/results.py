"""A fit as a folder: `fit.json`, and the textures and the mesh beside it. All of it is data; none of it is run."""

import dataclasses
import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from difffx.core.curve import Curve, Key
from difffx.core.program import Program, Step
from difffx.core.tracing import Untraceable
from difffx.effects.catalogue import BUILT_IN, name_of
from difffx.effects.effect import MESH_PLACEMENT, Effect
from difffx.effects.parameters import Param, State
from difffx.effects.traced import Traced, effect_from, trace
from difffx.errors import InputError
from difffx.files.images import load_image, save_image
from difffx.files.manifest import MESH_FILE, NAME, manifest, named_files
from difffx.files.record import (
    FORMAT,
    Colour,
    Record,
    StoredCurve,
    StoredImage,
    StoredOptions,
    check_names,
    checked,
    parse,
)
from difffx.fitting.clip import check_limits
from difffx.fitting.outcome import Outcome
from difffx.render.colour import holds_exactly
from difffx.render.mesh import Mesh

_PLAIN_FIELDS = (
    "verdict",
    "cause",
    "metrics",
    "uncertainty",
    "undetermined",
    "notes",
    "stopped",
    "command",
    "frame_psnr",
)


def write_result(outcome: Outcome, folder: Path) -> None:
    """Into a folder that holds nothing else but this result's report."""
    effect, background = outcome.effect, outcome.background
    record: dict[str, Any] = {
        "format": FORMAT,
        "effect": name_of(type(effect)),
        **{name: getattr(outcome, name) for name in _PLAIN_FIELDS},
        "parameters": outcome.parameters,
        "curves": {
            name: {"keys": [_key_record(key) for key in curve.keys()]} for name, curve in outcome.curves.items()
        },
        "free": [name for name in effect.values() if effect.is_free(name)],
        "options": {name: value for name, value in effect.options.items() if name in StoredOptions._fields},
        "clip_planes": effect.clip_planes,
        "crop": outcome.crop,
        "frames": outcome.frames,
        "times": outcome.times,
        "main": _write_image(effect.main, folder, "main"),
        "noise": _write_image(effect.noise, folder, "noise"),
        "background": None
        if background is None
        else background.tolist()
        if background.ndim == 1
        else _write_image(background, folder, "background"),
        "mesh": MESH_FILE if effect.mesh else None,
        "estimates": {name: found._asdict() for name, found in outcome.estimates.items()},
        "history": [step._asdict() for step in outcome.history],
    }
    if type(effect) not in BUILT_IN.values():
        record["shader"] = _shader_record(type(effect))
    if effect.mesh:
        np.savez_compressed(folder / MESH_FILE, **{n: t.detach().cpu().numpy() for n, t in vars(effect.mesh).items()})
    record["files"] = manifest(record, folder)
    lines = [f"  {json.dumps(name)}: {_compact(value)}" for name, value in record.items()]
    (folder / NAME).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_result(path: str | os.PathLike[str], kind: type[Effect] | None = None) -> Outcome:
    """`path` is a `fit.json` or its folder."""
    path = Path(path) / NAME if Path(path).is_dir() else Path(path)
    try:
        table = checked(parse(path.read_bytes()), dict)
        if checked(table.get("format", FORMAT), int, "format") != FORMAT:
            raise InputError(f"its format is {table['format']}, and this version of difffx reads format {FORMAT}")
        outcome = _outcome(checked(table, Record), path.parent, kind)
        outcome.sources = tuple(path.absolute().with_name(name) for name in (path.name, *named_files(table)))
        outcome.render(outcome.times[:1], (2, 2))  # whatever cannot be drawn is reported here, with the file's name
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f"{path}: it lacks {error}, so it is not a whole difffx result") from error
    except (ValueError, TypeError, AttributeError, IndexError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: it cannot be read as a difffx result: {error}") from error
    return outcome


def _outcome(record: Record, folder: Path, kind: type[Effect] | None) -> Outcome:
    if kind is None and record.shader is False:
        check_names([record.effect], BUILT_IN, "there is no effect")
        kind = BUILT_IN[record.effect]
    kind = kind or _stored_effect(record)
    mesh = None
    if record.mesh:
        with np.load(_beside(folder, record.mesh), allow_pickle=False) as parts:
            mesh = Mesh(**{name: torch.from_numpy(parts[name]) for name in parts})
    options = {name: value for name, value in record.options._asdict().items() if value is not None}
    effect = kind(_read_image(folder, record.main), _read_image(folder, record.noise), mesh=mesh, **options)
    check_names(record.free, [*kind.declared, "main", "noise"], f"free: {record.effect} has no parameter")
    effect.fix(**_values(record, effect)).free(*record.free)
    effect.clip_planes = record.clip_planes
    background = None
    if isinstance(record.background, dict):
        background = _read_image(folder, checked(record.background, StoredImage, "background"))
    elif record.background is not None:
        background = torch.tensor(checked(record.background, Colour, "background"))
    check_limits("times and crop", len(record.times), (record.crop[3], record.crop[2]))
    fields = (*_PLAIN_FIELDS, "frames", "times", "crop", "estimates", "history")
    return Outcome(effect=effect, background=background, **{name: getattr(record, name) for name in fields})


def _values(record: Record, effect: Effect) -> dict[str, Any]:
    """The parameters and the curves, of which each must be able to take effect."""
    values: dict[str, Any] = {}
    for section, entries in (("parameters", record.parameters), ("curves", record.curves)):
        check_names(entries, effect.declared, f"{section}: {record.effect} has no parameter")
        for name, entry in entries.items():
            where, shape = f"{section}.{name}", effect.declared[name].shape
            if name in values:
                raise InputError(f"parameters.{name} has no effect while curves.{name} overrides it: remove one")
            if name in MESH_PLACEMENT and effect.mesh is None and section == "parameters":
                raise InputError(f"{where} has no effect, since this result is drawn flat, at parameters.rect")
            if isinstance(entry, StoredCurve):
                values[name] = _curve(entry, where)
            else:
                values[name] = checked(entry, tuple[(float,) * shape[0]] if shape else float, where)  # type: ignore[misc]
    return values


def _curve(stored: StoredCurve, where: str) -> Curve:
    keys = [Key(*key[:2], float(key.in_slope), float(key.out_slope), *key[4:]) for key in stored.keys]
    try:
        return Curve.from_keys(keys)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _write_image(image: Tensor, folder: Path, role: str) -> dict[str, Any]:
    """A PNG wherever one holds the image exactly."""
    image = image.detach().float().cpu()
    for bits in (8, 16) if len(image) == 1 else (8,):
        if holds_exactly(image, bits):
            save_image(folder / f"fit-{role}.png", image, bits=bits)
            return {"file": f"fit-{role}.png", "channels": len(image)}
    np.save(folder / f"fit-{role}.npy", image.numpy())
    return {"file": f"fit-{role}.npy", "channels": len(image)}


def _read_image(folder: Path, entry: StoredImage) -> Tensor:
    path = _beside(folder, entry.file)
    image = torch.from_numpy(np.load(path, allow_pickle=False)) if path.suffix == ".npy" else load_image(path)
    return image[: entry.channels]


def _beside(folder: Path, name: str) -> Path:
    if Path(name).name != name:
        raise InputError(f"{name!r} is not the name of a file beside {NAME}")
    return folder / name


def _key_record(key: Key) -> dict[str, Any]:
    # JSON has no infinity, which is the slope of a step.
    return {name: "Infinity" if math.isinf(x) else x for name, x in key._asdict().items() if x is not None}


def _shader_record(kind: type[Effect]) -> dict[str, Any] | None:
    try:
        traced = trace(kind)
    except Untraceable:
        return None
    return {
        "parameters": {name: dataclasses.asdict(param) for name, param in kind.declared.items()},
        "state": dataclasses.asdict(kind.state),
        "noise_property": kind.noise_property,
        **{stage: program and dataclasses.asdict(program) for stage, program in traced._asdict().items()},
    }


def _stored_effect(record: Record) -> type[Effect]:
    shader = record.shader
    if shader is None:
        raise InputError(f"{record.effect} could not be stored as data: pass its class to difffx.load_result")

    def program(stored: dict[str, Any]) -> Program:
        steps = tuple(Step(operation, tuple(arguments), detail) for operation, arguments, detail in stored["steps"])
        return Program(steps, tuple(map(tuple, stored["outputs"])))

    declared = {
        name: Param(**fields | ({"default": tuple(fields["default"])} if isinstance(fields["default"], list) else {}))
        for name, fields in shader["parameters"].items()
    }
    traced = Traced(shader["vertex"] and program(shader["vertex"]), program(shader["fragment"]))
    return effect_from(record.effect, traced, declared, State(**shader["state"]), shader["noise_property"])


def _compact(value: Any) -> str:
    """One line for each entry of a table, so that a person can read and edit the file."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, allow_nan=False)
    entries = [f"    {json.dumps(name)}: {json.dumps(entry, allow_nan=False)}" for name, entry in value.items()]
    return "{\n" + ",\n".join(entries) + "\n  }"
