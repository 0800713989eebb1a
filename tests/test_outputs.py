"""No command loses a file of the user's."""

import json
import os
import shutil
import stat
import tarfile
from pathlib import Path

import pytest
import torch
from PIL import Image

import difffx
from difffx.cli.main import execute

ROOT = Path(__file__).parents[1]
BURN = ROOT / "data" / "burn"
FIT = ("fit", "burn", BURN / "frames", "--frames", "4:12", "--main-tex", BURN / "main.png")
FIT += ("--noise-tex", BURN / "noise.png")


def run(*arguments):
    return execute([str(argument) for argument in arguments])


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def result(verdict="good", background=None):
    textures = torch.rand(2, 3, 6, 6, generator=torch.Generator().manual_seed(0)).mul(255).round() / 255
    effect = difffx.Burn(*textures, percent=difffx.Curve([0, 1], [0.1, 0.6]))
    return difffx.Result(effect, [0, 1, 2], [0.0, 0.5, 1.0], (0, 0, 8, 8), background, verdict, "Nothing matches.")


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result().save("result")


@pytest.fixture
def refused(capsys, monkeypatch):
    def check(*arguments, naming):
        before = contents()
        with monkeypatch.context() as patch:
            patch.setattr(difffx, "fit", lambda *_, **__: pytest.fail("the work began"))
            assert run(*arguments) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert naming in line
        assert contents() == before

    return check


@pytest.mark.parametrize(
    ("command", "out", "theirs"),
    [
        ("render", "clip.gif", "clip.gif"),
        ("render", "main.png", "main.png"),
        ("render", "clip.mp4", "clip.mp4"),
        ("render", ".", "frame_00001.png"),
        ("export", "Card.unitypackage", "Card.unitypackage"),
        ("export", "Card", "Card/Card.mat"),
    ],
)
def test_their_file_stays_until_overwrite_and_ours_is_replaced(refused, command, out, theirs):
    Path(theirs).parent.mkdir(exist_ok=True)
    Image.new("RGB", (4, 4)).save(theirs, "GIF" if theirs.endswith("gif") else "PNG")
    old = Path(theirs).read_bytes()
    refused(command, "result", "--out", out, naming="--overwrite")
    assert run(command, "result", "--out", out, "--overwrite") == 0
    assert Path(theirs).read_bytes() != old
    assert run(command, "result", "--out", out) == 0


@pytest.mark.parametrize("name", ["report.html", "comparison.gif", "plot.png", "fit.json", "fit-background.png"])
@pytest.mark.parametrize("folder", [".", "result"])
def test_a_fit_stops_at_their_file_before_it_begins(refused, folder, name):
    Path(folder, name).write_text('{"mine": 1}')
    refused(*FIT, "--out", folder, naming="--overwrite")
    with pytest.raises(difffx.InputError, match="did not write it"):
        result().save(folder)


def test_overwrite_replaces_what_is_in_the_way_and_deletes_nothing_else():
    for name in "report.html", "fit-background.png":
        Path(name).write_text("mine")
    assert run(*FIT, "--out", ".", "--overwrite") == 0
    assert (Path("report.html").read_text()[:9], Path("fit-background.png").read_text()) == ("<!doctype", "mine")


def test_the_demo_checks_both_folders_first(refused):
    Path("demo/web").mkdir(parents=True)
    Path("demo/web/plot.png").write_text("mine")
    refused("demo", "--out", "demo", naming="plot.png")


def test_a_second_fit_clears_only_what_the_first_left():
    result(background=torch.zeros(3, 8, 8)).save("result")
    Path("result/notes.txt").write_text("mine")
    assert Path("result/fit-background.png").exists()
    assert run(*FIT, "--out", "result") == 0
    assert not Path("result/fit-background.png").exists() and Path("result/notes.txt").exists()


def test_edits_are_the_users_work(refused):
    stored = Path("result/fit.json")
    stored.write_text(json.dumps(json.loads(stored.read_text()), indent=1), newline="\r\n")
    result().save("result")  # the same, laid out differently
    stored.write_text(stored.read_text().replace('"band": 2.0', '"band": 3.0'))
    refused(*FIT, "--out", "result", naming="changed since")
    difffx.load_result("result").save("result")
    assert difffx.load_result("result").parameters["band"] == 3

    assert run("export", "result", "--out", "Card") == 0
    with Path("Card/Card.shader").open("a") as shader:
        shader.write("// mine")
    refused("export", "result", "--out", "Card", naming="Card.shader")


def test_outputs_of_the_first_release_are_known():
    shutil.copytree(ROOT / "tests" / "format-1" / "dissolve", "old")
    result().save("old")
    assert {"expected.png", "report.html"} <= set(os.listdir("old")) and not Path("old/fit-background.png").exists()


@pytest.mark.parametrize("overwrite", [(), ("--overwrite",)])
def test_an_input_is_never_replaced(refused, overwrite):
    Path("link").symlink_to("result")
    for out in "result/fit-main.png", "link/../result/fit-noise.png":
        refused("render", "result/fit.json", "--out", out, *overwrite, naming="is an input")
    for option in "--noise-tex", "--ignore", "--background":
        refused(*FIT, option, "result/fit-noise.png", "--out", "link", *overwrite, naming="is an input")
    refused("fit", "dissolve", "result/comparison.gif", "--out", "result", *overwrite, naming="is an input")
    refused("fit", "dissolve", "result/*noise.png", "--out", "result", *overwrite, naming="--out")
    fitted = result()
    fitted.clip = difffx.load_clip("result/comparison.gif")
    with pytest.raises(difffx.InputError, match="is an input"):
        fitted.save("result", overwrite=bool(overwrite))


@pytest.mark.parametrize(
    ("command", "out"),
    [
        *[("render", f"a.{suffix}") for suffix in ("exr", "TIFF", "avi", "zip", "psd", "json", "unitypackage")],
        *[("export", f"e.{suffix}") for suffix in ("zip", "tar.gz", "tgz", "mat", "shader", "png", "fbx")],
    ],
)
def test_a_format_that_is_not_written_does_not_become_a_folder(refused, command, out):
    refused(command, "result", "--out", out, naming=f"not to {Path(out).suffix.lower()}")


def test_other_dots_may_be_in_a_folders_name(refused):
    refused(*FIT, "--out", "fit.json", naming="not to .json")
    for out in "take.2", "card.v2", "frames.final":
        assert run("render", "result", "--out", out) == 0 and Path(out).is_dir()


def test_exports_are_named_after_their_destination():
    def members(name):
        assert run("export", "result", "--out", f"{name}.unitypackage") == 0
        with tarfile.open(f"{name}.unitypackage") as archive:
            return {m.name: archive.extractfile(m).read().decode() for m in archive if m.name.endswith("pathname")}

    packages = [members(name) for name in ("Card", "Door", "a#b", "a&b")]
    assert "Assets/difffx/Card/Card.mat" in packages[0].values()
    assert len({part for package in packages for entry in package.items() for part in entry}) == 4 * 6 * 2
    result().export("Assets/Gate/")
    assert Path("Assets/Gate/Gate.mat").exists()


def test_exporting_a_poor_fit_says_so(capsys):
    assert not any("poor" in note for note in result().export("Good"))
    result("poor").save("result")
    assert run("export", "result", "--out", "Bad") == 0
    assert "This fit is poor" in capsys.readouterr().out


def test_outputs_and_their_staging_have_ordinary_permissions(monkeypatch):
    modes, replace = set(), os.replace

    def watched(source, destination):
        modes.update(stat.S_IMODE(path.stat().st_mode) for path in Path().rglob("*"))
        replace(source, destination)

    shutil.rmtree("result")
    monkeypatch.setattr(os, "replace", watched)
    earlier = os.umask(0o022)
    try:
        result().save("result")
        for command, out in ("render", "a.gif"), ("render", "frames"), ("export", "A.unitypackage"), ("export", "A"):
            assert run(command, "result", "--out", out) == 0
    finally:
        os.umask(earlier)
    assert modes == {0o644, 0o755}
