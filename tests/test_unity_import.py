"""Reading materials and clips: our own, and those that Unity wrote."""

import math

import numpy as np
import pytest
import torch
from unity_player import evaluate, objects

from difffx import Burn, Curve, Dissolve, InputError, Key, Web, load_curve
from difffx.engines.exporting import export
from difffx.engines.unity.load import load_curves, load_for_fit, load_material
from difffx.scene.stage import STAGE_PARAMS
from examples.hologram import Hologram

KEYS = [Key(0, 1e-7, 0, 2, None, 0.7), Key(0.4, 0.5, 1.5, math.inf, 0.1, None), Key(1, 0.7, math.inf, -1), Key(2, 0.25)]
CLIPS = ["DissolveCube", "AlphaCutoff", "ButtonPress_weighted", "LightBar_stepped", "M_Size_Eraser_0"]


@pytest.fixture
def exported(tmp_path):
    export(Burn(percent=Curve.from_keys(KEYS), fade=0.6), tmp_path, times=[0, 2], name="Burn")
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
    assert not values.keys() & set(STAGE_PARAMS)


def test_curves_return_to_the_effects_clock(tmp_path):
    threshold = Curve([0, 2, 5], [0.5, 0.8, 0.6], [0, 0, 0])
    export(Web(threshold=threshold), tmp_path, times=[1, 4], name="Web")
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
    export(Burn(percent=Curve([0], [0.25]), band=Curve([0], [3])), tmp_path, times=[0], name="Burn")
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


def material(path, floats, parent=None):
    link = f"{{fileID: 2100000, guid: {parent}, type: 2}}" if parent else "{fileID: 0}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"--- !u!21 &2100000\nMaterial:\n  m_Parent: {link}\n  m_SavedProperties:\n    m_TexEnvs:\n"
        "    - _MainTex:\n        m_Scale: {x: 2, y: 1}\n        m_Offset: {x: 0, y: 0}\n"
        f"    m_Floats:\n{floats}\n    m_Colors: []\n"
    )
    path.with_suffix(".mat.meta").write_text(f"guid: {path.stem.encode().hex():0<32}\n")
    return path


def test_a_material_says_what_it_gave(tmp_path):
    path = material(tmp_path / "A.mat", "    - _Band: 3\n    - _Percent: 0.5\n    - _Glossiness: 1")
    imported = load_for_fit(path, None, Burn, None)
    assert imported == {"tiling": (2, 1), "offset": (0, 0), "band": 3}
    assert imported.notes == [
        "A.mat: imported: tiling and offset from _MainTex, band from _Band",
        "A.mat: not imported, being one moment of a curve: _Percent",
        "A.mat: not imported, since the file has none: _CrossTex, _Fade",
        "A.mat: not imported, since Burn has none: _Glossiness",
    ]
    assert load_material(path, Burn)["percent"] == 0.5


def test_the_main_texture_alone_is_no_match(tmp_path):
    with pytest.raises(InputError, match="none of Burn's properties"):
        load_material(material(tmp_path / "A.mat", "    - _Glossiness: 1"), Burn)


def test_a_mistyped_property_is_an_error(exported):
    mat, anim = exported / "Burn.mat", exported / "Burn.anim"
    for files in (mat, anim), (mat, None), (None, anim), (None, None):
        with pytest.raises(InputError, match="band=_Bnad: there is no '_Bnad'"):
            load_for_fit(*files, Burn, {"band": "_Bnad"})
    with pytest.raises(InputError, match="no '_MainTex' of its type"):
        load_material(mat, Burn, {"_Fade": "_MainTex"})


@pytest.mark.parametrize("floats", ["    - first:\n", "      data:\n        first:\n"], ids=["Unity 5.5", "Unity 4"])
def test_older_materials(tmp_path, floats):
    indent = " " * (floats.rindex("first") - floats[:-1].rfind("\n") - 1)
    entries = [f"{floats}{indent}  name: {name}\n{indent}second: {x}" for name, x in (("_Band", 3), ("_Fade", 0.5))]
    values = load_material(material(tmp_path / "A.mat", "\n".join(entries)), Burn)
    assert (values["band"], values["fade"]) == (3, 0.5)


def test_a_variant_takes_its_ancestors_values(tmp_path):
    base = material(tmp_path / "Assets/Base/A.mat", "    - _Band: 3\n    - _Fade: 0.1\n    - _Percent: 0.2")
    material(tmp_path / "Assets/B.mat", "    - _Fade: 0.5", parent=f"{'41':0<32}")
    variant = material(tmp_path / "Assets/Cards/C.mat", "    - _Percent: 0.7", parent=f"{'42':0<32}")
    assert [load_material(variant, Burn)[name] for name in ("band", "fade", "percent")] == [3, 0.5, 0.7]
    material(base, "      []", parent=f"{'42':0<32}")
    with pytest.raises(InputError, match="descends from itself"):
        load_material(variant, Burn)
    base.with_suffix(".mat.meta").unlink()
    with pytest.raises(InputError, match=r"B\.mat: it is a Material Variant, and its parent \(GUID 410"):
        load_material(variant, Burn)


def test_no_curve_is_dropped(tmp_path):
    export(Web(threshold=Curve([0, 2], [0.5, 0.8])), tmp_path, times=[0, 2], name="X", properties={"threshold": "_Cut"})
    clip = tmp_path / "X.anim"
    text = clip.read_text()
    assert load_curves(clip, Web)["threshold"](2.0) == 0.8, "it is the only one beside the clock"
    assert (
        "not imported, since Web has none: '_EffectTime'"
        in load_curves(clip, Web, {"time": "_T", "k1": "_Cut"}).notes[1]
    )
    clip.write_text(text.replace("value: 2\n", "value: 4\n"))
    with pytest.raises(InputError, match="_EffectTime does not run at one second a second"):
        load_curves(clip, Web)
    clip.write_text(text.replace("_Cut", "_MainTex_ST.z"))
    assert Web(**load_curves(clip, Web)).offset(torch.tensor(2.0)).tolist() == pytest.approx([0.8, 0])
