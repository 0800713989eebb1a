"""Reading materials and clips: our own, and those that Unity wrote."""

import math

import numpy as np
import pytest
import torch
from unity_player import evaluate, objects

from difffx import Burn, Curve, Dissolve, InputError, Key, Web
from difffx.effects.effect import PLACEMENT
from difffx.unity.export import export
from difffx.unity.load import load_curve, load_curves, load_material
from examples.hologram import Hologram

KEYS = [Key(0, 1e-7, 0, 2, None, 0.7), Key(0.4, 0.5, 1.5, math.inf, 0.1, None), Key(1, 0.7, math.inf, -1), Key(2, 0.25)]
CLIPS = ["DissolveCube", "AlphaCutoff", "ButtonPress_weighted", "LightBar_stepped", "M_Size_Eraser_0"]


@pytest.fixture
def exported(tmp_path):
    export(Burn(percent=Curve.from_keys(KEYS), fade=0.6), tmp_path, times=[0, 2])
    return tmp_path


@pytest.mark.parametrize(
    ("effect", "renames"),
    [
        (Burn(percent=Curve.from_keys(KEYS), tiling=(2, 1 / 3), fade=1e-7), {"_Percent": "_Amount", "noise": "_Map"}),
        (Burn(percent=Curve.from_keys(KEYS), noise_offset=(0.1, 0.2)), None),
        (Dissolve(percent=Curve([0, 2], [-0.1, 1]), feather=Curve([0, 2], [0, 0.1]), edge1=(2, 0.1, 0.3, 0.9)), None),
        (Hologram(height=Curve.from_keys(KEYS), tint=(0.1, 0.2, 0.3)), {"tint": "_Color"}),
        (Web(k1=0.123456789, b1=-2.9), None),
    ],
)
def test_export_imports_back(tmp_path, effect, renames):
    export(effect, tmp_path, times=[0, 2], name="X", properties=renames)
    values = load_material(tmp_path / "X.mat", type(effect), renames)
    curves = load_curves(tmp_path / "X.anim", type(effect), renames)
    again = type(effect)(**values | curves).values()
    assert again.keys() == effect.values().keys()
    for name, value in effect.values().items():
        assert again[name].keys() == value.keys() if isinstance(value, Curve) else torch.equal(again[name], value)
    assert not values.keys() & set(PLACEMENT)


def test_curves_return_to_the_effects_clock(tmp_path):
    threshold = Curve([0, 2, 5], [0.5, 0.8, 0.6], [0, 0, 0])
    export(Web(threshold=threshold), tmp_path, times=[1, 4])
    times = torch.linspace(1, 4, 20)
    assert torch.allclose(load_curves(tmp_path / "Web.anim", Web)["threshold"](times), threshold(times))


@pytest.mark.parametrize("name", CLIPS)
def test_every_curve_of_every_sample_plays_as_in_unity(shared, name):
    path = shared / "unity" / f"{name}.anim"
    tracks = objects(path)[0].m_FloatCurves
    assert tracks
    for track in tracks:
        curve = load_curve(path, f"{track['path'] or ''}:{track['attribute']}")
        times = np.linspace(-0.1, float(track["curve"]["m_Curve"][-1]["time"]) + 0.1, 61).tolist()
        assert curve(times).tolist() == pytest.approx([evaluate(track["curve"], time) for time in times], abs=1e-5)


def test_sample_materials(shared):
    untiled = {"tiling": (1, 1), "offset": (0, 0)}
    assert load_material(shared / "unity/Dissolve_urp.mat", Dissolve) == untiled | {"edge_width": 0.05}
    renames = {"_Percent": "_BurnAmount", "edge_width": "_LineWidth", "edge0": "_BurnFirstColor", "noise": "_BurnMap"}
    values = load_material(shared / "unity/Dissolve_builtin.mat", Dissolve, renames)
    noise = {f"noise_{name}": value for name, value in untiled.items()}
    assert values == untiled | noise | {"percent": 0, "edge_width": 0.1, "edge0": (1, 1, 1, 1)}


def test_choosing_among_sample_curves(shared):
    assert load_curves(shared / "unity/DissolveCube.anim", Burn)["percent"]([0.5, 1, 3]).tolist() == [0.5, 1, 0]
    button = shared / "unity/ButtonPress_weighted.anim"
    assert load_curves(button, Burn, {"percent": "m_LocalPosition.z"})["percent"](0.0) == -8
    with pytest.raises(InputError, match=r"animates 'Backglow:_Motion_', .* and not _Percent"):
        load_curves(button, Burn)
    with pytest.raises(InputError, match="name the attribute"):
        load_curve(button)


def test_one_property_on_two_objects_needs_a_path(tmp_path):
    export(Burn(percent=Curve([0], [0.25]), band=Curve([0], [3])), tmp_path, times=[0])
    clip = tmp_path / "Burn.anim"
    clip.write_text(clip.read_text().replace("_Band\n    path: ", "_Percent\n    path: Arm"))
    with pytest.raises(InputError, match="differently on several objects: name one of ':_Percent', 'Arm:_Percent'"):
        load_curves(clip, Burn)
    assert [load_curve(clip, name)(0.0) for name in (":_Percent", "Arm:_Percent")] == [0.25, 3]


def test_a_clips_only_curve_needs_no_name(exported):
    keys = Curve.from_keys(KEYS).keys()
    assert load_curve(exported / "Burn.anim").keys() == load_curve(exported / "Burn.anim", "_Percent").keys() == keys
    assert load_curves(exported / "Burn.anim", Hologram)["height"].keys() == keys
    with pytest.raises(InputError, match="and not _Typo"):
        load_curves(exported / "Burn.anim", Burn, {"percent": "_Typo"})
    with pytest.raises(InputError, match="no curve for '_Typo'"):
        load_curve(exported / "Burn.anim", "_Typo")


def test_crlf_and_a_byte_order_mark_change_nothing(exported):
    def read():
        return load_material(exported / "Burn.mat", Burn), load_curve(exported / "Burn.anim").keys()

    before = read()
    for path in exported / "Burn.mat", exported / "Burn.anim":
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read() == before


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("Burn.mat", lambda data: bytes(8) + b"\0\0\0\x16\x90" + b"2022.3.1f1\0", "Asset Serialization to Force Text"),
        ("Burn.mat", lambda data: b"", "holds no Unity Material"),
        ("Burn.mat", lambda data: data.replace(b"- _", b"- _Old"), "none of Burn's properties"),
        ("Burn.mat", lambda data: data.replace(b"0.6", b"0,6"), "malformed.*0,6"),
        ("Burn.mat", lambda data: data.replace(b"0.6", b"NaN"), "NaN is not a finite"),
        ("Burn.mat", lambda data: data.replace(b"0.6", b"{"), "malformed"),
        ("Burn.mat", lambda data: data[: data.index(b"0.6") + 2], "cut short"),
        ("Burn.anim", lambda data: data[: data.index(b"m_PPtrCurves")], "cut short"),
        ("Burn.anim", lambda data: data.replace(b"time: 0.4", b"time: 3"), "times must increase"),
    ],
)
def test_bad_files_are_named_in_one_line(exported, file, damage, message):
    path = exported / file
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{file}: .*{message}") as caught:
        (load_material if file.endswith(".mat") else load_curves)(path, Burn)
    assert "\n" not in str(caught.value)


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"none\.anim: cannot read it"):
        load_curve(tmp_path / "none.anim")
