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
from difffx.effects.effect import Effect
from difffx.effects.parameters import Param, State
from difffx.effects.traced import Traced, effect_from, trace
from difffx.errors import InputError
from difffx.files.images import load_image, save_image
from difffx.fitting.clip import check_limits
from difffx.fitting.outcome import Estimates, Outcome, Progress
from difffx.render.mesh import Mesh

FORMAT = 1
NAME = "fit.json"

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
_STORED_OPTIONS = ("mipmaps", "wrap", "linear", "supersample")
_MESH_FILE = "fit-mesh.npz"


def own_files(folder: Path) -> list[Path]:
    """What an earlier result may have left in a folder, and a new one may not replace."""
    images = [f"fit-{role}.{kind}" for role in ("main", "noise", "background") for kind in ("png", "npy")]
    return [folder / name for name in (*images, _MESH_FILE)]


def write_result(outcome: Outcome, folder: Path) -> None:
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
        "options": {name: value for name, value in effect.options.items() if name in _STORED_OPTIONS},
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
        "mesh": _MESH_FILE if effect.mesh else None,
        "estimates": {name: found._asdict() for name, found in outcome.estimates.items()},
        "history": [step._asdict() for step in outcome.history],
    }
    if type(effect) not in BUILT_IN.values():
        record["shader"] = _shader_record(type(effect))
    if effect.mesh:
        np.savez_compressed(folder / _MESH_FILE, **{n: t.detach().cpu().numpy() for n, t in vars(effect.mesh).items()})
    lines = [f"  {json.dumps(name)}: {_compact(value)}" for name, value in record.items()]
    (folder / NAME).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def read_result(path: str | os.PathLike[str], kind: type[Effect] | None = None) -> Outcome:
    """`path` is a `fit.json` or its folder."""
    path = Path(path) / NAME if Path(path).is_dir() else Path(path)
    try:
        record = json.loads(path.read_bytes(), parse_constant=_refuse)
        if record["format"] != FORMAT:
            raise InputError(f"its format is {record['format']!r}, and this version of difffx reads format {FORMAT}")
        outcome = _outcome(record, path.parent, kind)
        outcome.render(outcome.times[:1], (2, 2))  # whatever cannot be drawn is reported here, with the file's name
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from error
    except KeyError as error:
        raise InputError(f"{path}: it lacks {error}, so it is not a whole difffx result") from error
    except (ValueError, TypeError, AttributeError, IndexError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: it cannot be read as a difffx result: {error}") from error
    return outcome


def _outcome(record: dict[str, Any], folder: Path, kind: type[Effect] | None) -> Outcome:
    kind = kind or (_stored_effect(record) if "shader" in record else BUILT_IN[record["effect"]])
    mesh = None
    if record["mesh"]:
        with np.load(_beside(folder, record["mesh"]), allow_pickle=False) as parts:
            mesh = Mesh(**{name: torch.from_numpy(parts[name]) for name in parts})
    curves = {name: Curve.from_keys([_key(**key) for key in curve["keys"]]) for name, curve in record["curves"].items()}
    options = {name: record["options"][name] for name in _STORED_OPTIONS if name in record["options"]}
    effect = kind(_read_image(folder, record["main"]), _read_image(folder, record["noise"]), mesh=mesh, **options)
    effect.fix(**(record["parameters"] | curves)).free(*record["free"])
    effect.clip_planes = (float(record["clip_planes"][0]), float(record["clip_planes"][1]))
    background = record["background"]
    if background is not None:
        background = (
            _read_image(folder, background) if isinstance(background, dict) else torch.tensor(background).float()
        )
    x, y, width, height = map(int, record["crop"])
    check_limits("the fit", len(record["times"]), (height, width))
    return Outcome(
        effect=effect,
        frames=list(map(int, record["frames"])),
        times=list(map(float, record["times"])),
        crop=(x, y, width, height),
        background=background,
        estimates={name: Estimates(**found) for name, found in record["estimates"].items()},
        history=[Progress(**step) for step in record["history"]],
        **{name: record[name] for name in _PLAIN_FIELDS},
    )


def _write_image(image: Tensor, folder: Path, role: str) -> dict[str, Any]:
    """A PNG wherever one holds the image exactly."""
    image = image.detach().float().cpu()
    for bits in (8, 16) if len(image) == 1 else (8,):
        levels = 2**bits - 1
        if ((image.clamp(0, 1) * levels).round() / levels - image).abs().max() < 1e-6:
            save_image(folder / f"fit-{role}.png", image, bits=bits)
            return {"file": f"fit-{role}.png", "channels": len(image)}
    np.save(folder / f"fit-{role}.npy", image.numpy())
    return {"file": f"fit-{role}.npy", "channels": len(image)}


def _read_image(folder: Path, entry: dict[str, Any]) -> Tensor:
    path = _beside(folder, entry["file"])
    image = torch.from_numpy(np.load(path, allow_pickle=False)) if path.suffix == ".npy" else load_image(path)
    return image[: entry["channels"]]


def _beside(folder: Path, name: str) -> Path:
    if Path(name).name != name:
        raise InputError(f"{name!r} is not the name of a file beside {NAME}")
    return folder / name


def _key_record(key: Key) -> dict[str, Any]:
    # JSON has no infinity, which is the slope of a step.
    return {name: "Infinity" if math.isinf(x) else x for name, x in key._asdict().items() if x is not None}


def _key(**fields: Any) -> Key:
    return Key(**{name: float(value) for name, value in fields.items()})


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


def _stored_effect(record: dict[str, Any]) -> type[Effect]:
    shader = record["shader"]
    if shader is None:
        raise InputError(f"{record['effect']} could not be stored as data: pass its class to difffx.load_result")

    def program(stored: dict[str, Any]) -> Program:
        steps = tuple(Step(operation, tuple(arguments), detail) for operation, arguments, detail in stored["steps"])
        return Program(steps, tuple(map(tuple, stored["outputs"])))

    declared = {
        name: Param(**fields | ({"default": tuple(fields["default"])} if isinstance(fields["default"], list) else {}))
        for name, fields in shader["parameters"].items()
    }
    traced = Traced(shader["vertex"] and program(shader["vertex"]), program(shader["fragment"]))
    return effect_from(record["effect"], traced, declared, State(**shader["state"]), shader["noise_property"])


def _compact(value: Any) -> str:
    """One line for each entry of a table, so that a person can read and edit the file."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, allow_nan=False)
    entries = [f"    {json.dumps(name)}: {json.dumps(entry, allow_nan=False)}" for name, entry in value.items()]
    return "{\n" + ",\n".join(entries) + "\n  }"


def _refuse(constant: str) -> None:
    raise InputError(f"{constant} is not a number that it can hold")
