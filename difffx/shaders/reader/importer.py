"""Parsed code as an `Effect` class, whatever its engine."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from difffx.compiler.marking import Decision, choose_relaxed
from difffx.compiler.shader import Shader
from difffx.effects.binding import Given, all_textures
from difffx.effects.effect import Effect
from difffx.effects.made import effect_class
from difffx.effects.origin import Engine, Origin, Relaxed, image_digest
from difffx.language.declarations import Param, State, Texture
from difffx.language.stages import Source
from difffx.language.tensors import plain_defaults
from difffx.language.vec import Vec
from difffx.media.images import load_image
from difffx.scene.mesh import Mesh
from difffx.shaders.reader.interface import Interface, Numbers
from difffx.shaders.reader.interpreter import Interpreter, NeedsConstants
from difffx.shaders.reader.linking import Link, Traced
from difffx.shaders.reader.refusal import Place, Unsupported
from difffx.shaders.reader.types import Typed
from difffx.shaders.reader.units import Parsed


@dataclasses.dataclass
class ProjectMaterial:
    """What a material says, or the caller in its place. `kept` is whatever else an export should hand back."""

    values: dict[str, Numbers] = dataclasses.field(default_factory=dict)
    changed: set[str] = dataclasses.field(default_factory=set)  # those of the values that are the caller's
    images: dict[str, Path] = dataclasses.field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # fields of each `Texture`
    keywords: list[str] | None = None
    is_linear: bool = False  # of its project
    left_out: dict[str, str] = dataclasses.field(default_factory=dict)  # of each texture
    kept: dict[str, Any] = dataclasses.field(default_factory=dict)


class Importer(Interface, ABC):
    """A subclass parses its `sources` and runs them. The first of its `main_textures` that is there comes first."""

    engine: Engine
    machine: Interpreter
    sources: tuple[Parsed, ...]
    main_textures: tuple[str, ...] = ()
    animated: str | None = None

    def __init__(self, place: Place, material: ProjectMaterial) -> None:
        super().__init__(material.values)
        self.place, self.material, self.state = place, material, State(blend=False, cull="off")
        self.reference: str | None = None
        self.passes: list[str] = []
        self.fixed: set[str] = set()
        self.mesh: Mesh | None = None
        self.stage: dict[str, Numbers] = {}

    @abstractmethod
    def draw(self, machine: Interpreter, link: Link) -> Typed:
        """Run both stages, set the `state`, and return straight RGBA, which has been `clamped`."""

    @plain_defaults()
    def effect(self, name: str) -> type[Effect]:
        machine, traced = self._traced()
        exact = Shader(*(stage and stage.program for stage in traced))  # type: ignore[arg-type]
        params, textures = self._params(exact), self._textures(exact)
        shader, decisions = choose_relaxed(exact, params)
        kind = effect_class(name, params, textures, {"state": self.state, "stored_shader": shader})
        images = {name: load_image(file) for name, file in self.material.images.items() if name in shader.textures}
        stage = {kind.names[Source("stage", name)]: value for name, value in self.stage.items()}
        kind.presets = Given(stage, images, self.mesh)
        stages = [stage for stage in traced if stage]
        counted = {index for stage in stages for index in stage.indices}
        notes = [text for text, about in self.notes if not about or any(part.index in counted for part in about)]
        notes += [f"{name} {what}" for name, what in self.material.left_out.items() if name in shader.textures]
        kind.origin = Origin(
            self.engine,
            self.reference,
            kinds={name: described.kind for name, described in self.properties.items() if not described.is_table},
            held={name: list(self.properties[name].default) for name in sorted(self.held)},
            digests={name: image_digest(image) for name, image in all_textures(kind, kind.presets).items()},
            kept=self.material.kept,
            left_out=list(dict.fromkeys(notes)),
            passes=self.passes,
            relaxed=_relaxed(machine.origins, stages, decisions),
        )
        return kind

    def declare_uniforms(self) -> None:
        """Those that are never read are still the material's. One that cannot be had matters only if it is read."""
        for name in (name for name, words in self.machine.unit.qualifiers.items() if "uniform" in words):
            with contextlib.suppress(Unsupported), self.machine.attempt():
                self.machine.value_of(name)

    def _traced(self) -> tuple[Interpreter, tuple[Traced | None, Traced]]:
        before = list(self.notes)
        while True:
            machine = Interpreter(self.sources, self.place, self.uniform, self.builtins)
            self.machine, self.scalars, self.notes, link = machine, machine.scalars, list(before), Link(machine)
            try:
                *rgb, alpha = self.draw(machine, link).parts
                traced = link.programs(Vec(*rgb), alpha if self.state.blend else self.scalars.one)
            except NeedsConstants as needed:
                if not needed.names <= self.properties.keys():
                    raise machine.place.refusal("a loop's length depends on the light") from None
                self.held |= needed.names
            except (Unsupported, RecursionError) as error:
                reason = error if isinstance(error, Unsupported) else "it is nested too deeply"
                raise machine.place.refusal(reason) from None
            else:
                machine.move_to(self.place)
                return machine, traced

    def _params(self, shader: Shader) -> dict[str, Param]:
        reads = shader.reads
        params = {
            name: described.param(free=Source("value", name) in reads and name not in self.fixed)
            for name, described in self.properties.items()
            if name not in self.held
        }
        # What reads no time can only be played by a parameter.
        scalars = [name for name, param in params.items() if param.free and not param.shape]
        animated = self.animated or (scalars[0] if len(scalars) == 1 and Source("time") not in reads else None)
        if animated in params:
            params[animated] = dataclasses.replace(params[animated], animated=True)
        return params | {name: param for name, param in self.lighting.items() if Source("value", name) in reads}

    def _textures(self, shader: Shader) -> dict[str, Texture]:
        """The main one, then the others that are read."""
        main = next((name for name in self.main_textures if name in self.slots), None)
        names = sorted(self.slots, key=lambda name: (name != main, name not in shader.textures))
        settings = self.material.settings
        textures = {name: _with_settings(self.slots[name].texture, settings.get(name, {})) for name in names}
        return textures or {"main": Texture()}  # which gives a frame its size and type


def _with_settings(texture: Texture, settings: Mapping[str, Any]) -> Texture:
    """What the code says of its wrap and filter goes before what the image's file does."""
    own = {name: value for name in ("wrap", "filter") if (value := getattr(texture, name))}
    return dataclasses.replace(texture, **dict(settings) | own)


def _relaxed(origins: list[Place], stages: list[Traced], decisions: list[dict[int, Decision]]) -> list[Relaxed]:
    found = {
        Relaxed(*origins[stage.indices[index]], decision._replace(has_ties=False)): None
        for stage, each in zip(stages, decisions)
        for index, decision in each.items()
    }
    return sorted(found, key=lambda relaxed: relaxed[:2])


def project_root(file: Path, marker: str) -> Path:
    """The nearest folder that holds `marker`, or else the file's own."""
    folders = file.resolve().parents
    return next((folder for folder in folders if (folder / marker).exists()), folders[0])
