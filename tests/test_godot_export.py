"""Exports for Godot: played by the real engine, and imported back. Godot 4 is used where there is a `godot4`."""

import functools

import pytest
import torch
from exported import (
    MESH_TOLERANCE,
    SIZE,
    TIMES,
    WEB_TIMES,
    Sampler,
    burn,
    burning_ring,
    dissolve,
    eight_bit,
    rising,
    share_apart,
    start_of,
    web,
)
from outcomes import textures_of
from programs import program
from shaders import KitchenSink, clouds, coloured_sphere, fire_textures

import difffx
from difffx import Burn, Curve, InputError, State
from difffx.engines.exporting import export
from difffx.engines.godot.materials import PREFIXES
from difffx.scene.stage import CAMERA, POSE
from examples.fire import Fire
from examples.hologram import Hologram
from examples.shield import Shield
from reference import godot
from reference.cases import burn_case, dissolve_case

ENGINES = {3: "godot3", 4: "godot"}
BACKGROUND = (0.2, 0.4, 0.6)


def sink(blend=False, **keywords):
    kind = type("Blended", (KitchenSink,), {"state": State(blend, "back" if blend else "off", not blend)})
    moving = {"tint": (Curve([0, 2], [0.2, 1]), 0.5, 0.9), "cells_offset": Curve([0, 2], [[0, 0.4], [0.1, -0.3]])}
    swell = 0.01 if blend else 0.08  # an engine does not sort triangles
    return kind(
        textures=KitchenSink.images(), mesh=coloured_sphere(), scale=(8, 7, 8), swell=swell, **moving | keywords
    )


def blended(blend):
    return type("Blended", (Burn,), {"state": State(blend)})(*eight_bit(burn_case(2)), percent=rising())


def deep_mask():
    mask = 0.4 + 0.2 * textures_of(burn_case(2))[1][:1]
    return difffx.Dissolve(clouds(1), (mask * 65535).round() / 65535, percent=Curve([0, 1.6], [0.35, 0.55]))


def with_mipmaps():
    main, noise = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0)) / 255
    return Burn(main, noise, percent=rising(), noise_tiling=(5.9375, 4.6875), mipmaps=True, mip_bias=-1.0)


def moving_stage():
    turning = Curve([0, 5], [[0, 30], [10, 80], [-20, 40]])
    return web(rotation=turning, camera_position=(Curve([0, 5], [-1, 2]), 1.0, -30.0), camera_rotation=(2, -1, 15))


CASES = {
    "burn": (burn, {}),
    "burn_ui": (burn, {"target": "ui"}),
    "burn_linear_quad": (functools.partial(burn, linear=True), {"target": "mesh"}),
    "dissolve": (functools.partial(dissolve, sweep=0.4, feather=0.05), {}),
    "dissolve_linear": (functools.partial(dissolve, linear=True, feather=0.0), {"opaque": True}),
    "dissolve_quad": (functools.partial(dissolve, feather=0.0), {"target": "mesh", "opaque": True}),
    "ring": (burning_ring, {}),
    "mirror": (functools.partial(burn, wrap="mirror", noise_tiling=(2.2, 1.7)), {}),
    "transition": (lambda: dissolve().set(main=torch.ones(3, 2, 2)), {"recovered": ["main"]}),
    "deep_mask": (deep_mask, {}),
    "mipmaps": (with_mipmaps, {}),
    "hologram": (lambda: Hologram(*eight_bit(burn_case(5)), height=rising(), tint=(0.2, 0.6, 0.9)), {}),
    "fire": (lambda: Fire(textures=fire_textures()), {}),
    "every_operation": (lambda: Sampler(*eight_bit(dissolve_case(1)), tiling=(2, 1)), {}),
    **{blend: (functools.partial(blended, blend), {}) for blend in ("additive", "multiplied", "premultiplied")},
    "web": (web, {"times": WEB_TIMES}),
    "web_linear": (functools.partial(web, linear=True), {"times": WEB_TIMES}),
    "moving_stage": (moving_stage, {"times": WEB_TIMES}),
    "shield": (
        lambda: Shield(*eight_bit(burn_case(2)), height=Curve([0, 1.6], [0, 4]), scale=(7, 6, 8), linear=True),
        {},
    ),
    "sink": (sink, {}),
}


def exported(case, folder, version):
    """The effect, its times, and when its animation starts."""
    make, options = CASES[case]
    effect, times = make(), options.get("times", TIMES)
    if options.get("opaque"):  # it is blended in another space than it was fitted in
        effect.set(main=effect.main[:3])
    chosen = {name: options[name] for name in ("target", "recovered") if name in options}
    notes = export(effect, folder, times=times, size=SIZE, engine=ENGINES[version], **chosen)
    return effect, times, start_of(notes, times)


@pytest.fixture(scope="module", params=[3, 4])
def played(request, tmp_path_factory):
    """For each case, our frames and the engine's."""
    version, project = request.param, tmp_path_factory.mktemp("game")
    if version == 4 and not godot.is_installed(4):
        pytest.skip("there is no godot4")
    program(f"godot{version}")
    jobs, exact = {}, {}
    for case in CASES:
        effect, times, start = exported(case, project / "fx" / case, version)
        jobs[case] = {"scene": f"fx/{case}/{case}.tscn", "times": [max(time - start, 0) for time in times]}
        exact[case] = effect(times, size=SIZE, softness=0, background=BACKGROUND).detach().clamp(0, 1)
    jobs["tinted"] = jobs["burn"] | {"changes": {"modulate": "Color(1, 0.5, 0.25, 0.5)"}}
    tinted = burn()(TIMES, size=SIZE, softness=0).detach() * torch.tensor([1, 0.5, 0.25, 1])[:, None, None] / 2
    exact["tinted"] = difffx.over(tinted, BACKGROUND)
    atlas = torch.ones(4, 200, 400)
    atlas[:, 20:170, 100:290] = difffx.load_image(project / "fx" / "burn" / "burn_main.png")
    difffx.save_image(project / "fx" / "burn" / "atlas.png", atlas)
    scene = (project / "fx" / "burn" / "burn.tscn").read_text().replace("burn_main.png", "atlas.png")
    (project / "fx" / "burn" / "atlas.tscn").write_text(scene)
    region = {
        f"material:{PREFIXES[version]}region": f"{'Plane' if version == 3 else 'Vector4'}(0.25, 0.1, 0.475, 0.75)"
    }
    region |= {"region_enabled": "true", "region_rect": "Rect2(100, 20, 190, 150)"}
    jobs["atlas"], exact["atlas"] = jobs["burn"] | {"scene": "fx/burn/atlas.tscn", "changes": region}, exact["burn"]
    frames = godot.play(project, [job | {"size": SIZE, "background": BACKGROUND} for job in jobs.values()], version)
    settings = (project / "fx" / "burn" / "burn_noise.png.import").read_text()
    exported("burn", project / "fx" / "burn", version)  # what the editor added neither stops this nor is lost
    assert "dest_files" in settings == (project / "fx" / "burn" / "burn_noise.png.import").read_text()
    return {case: (exact[case], torch.from_numpy(drawn)) for case, drawn in zip(jobs, frames)}


@pytest.mark.xdist_group("godot")  # so that the engine starts once
@pytest.mark.parametrize("case", [*CASES, "tinted", "atlas"])
def test_the_engine_plays_our_frames(played, case):
    assert share_apart(*played[case], torch.tensor(BACKGROUND)[:, None, None], levels=3) <= MESH_TOLERANCE


@pytest.mark.slow(but=[*(f"{case}-4" for case in CASES), "burn-3", "mirror-3", "sink-3"])
@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("case", CASES)
def test_it_imports_back(tmp_path, case, version):
    effect, _, start = exported(case, tmp_path / "X", version)
    kind, sprite = difffx.load_shader(tmp_path / "X" / "X.tres"), tmp_path / "X" / "X_main.png"
    given = (
        {"textures": {"TEXTURE": difffx.load_image(sprite)}}
        if "TEXTURE" in kind.declared_textures and case != "transition"
        else {}
    )
    if effect.mesh:
        stage = effect.scene(start).stage
        given |= {"mesh": effect.mesh, "values": {name: getattr(stage, name) for name in (*POSE, *CAMERA)}}
    linear = effect.options.linear and "TEXTURE" not in kind.declared_textures
    again = kind(**given, linear=linear)(size=SIZE, softness=0, background=BACKGROUND).clamp(0, 1)
    ours = effect(start, size=SIZE, softness=0, background=BACKGROUND).clamp(0, 1)
    assert ((again - ours).abs().amax(0) > 2 / 255).float().mean() < 0.001


def test_only_our_own_files_are_replaced(tmp_path):
    export(burn(), tmp_path, times=TIMES, name="Card", engine="godot")
    assert {"Card.tscn", "Card.tres", "Card.gdshader"} <= {file.name for file in tmp_path.iterdir()}
    (tmp_path / "Card.gdshader").write_text("mine")
    with pytest.raises(InputError, match=r"Card\.gdshader: difffx did not write it"):
        export(burn(), tmp_path, times=TIMES, name="Card", engine="godot")


@pytest.mark.parametrize(
    ("effect", "options", "message"),
    [
        (burn, {"engine": "unreal"}, "engine must be one of unity, godot, godot3"),
        (burn, {"target": "decal"}, "target must be one of mesh, sprite, ui"),
        (web, {"target": "sprite"}, "only be for a mesh"),
        (lambda: Burn(offset=Curve([0, 1], [[0, 1], [0, 0]])), {}, "a sprite cannot play a curve of the tiling"),
        (burn, {"properties": {"percent": "mix"}}, "--property percent=NAME"),
        (functools.partial(sink, "premultiplied"), {"engine": "godot3"}, "no premultiplied blending"),
        (burn, {"path": "X.unitypackage"}, "written to a folder"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, effect, options, message):
    options = {"engine": "godot"} | options
    with pytest.raises(InputError, match=message):
        export(effect(), tmp_path / options.pop("path", "X"), times=TIMES, **options)
    assert not any(tmp_path.iterdir())
