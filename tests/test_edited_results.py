"""A `fit.json` that someone has edited: the edit takes effect, or is named."""

import json
import shutil
from pathlib import Path

import pytest

import difffx
from difffx.cli.main import execute


@pytest.fixture
def edit(tmp_path):
    path = shutil.copytree(Path(__file__).parent / "format-1" / "dissolve", tmp_path / "result") / "fit.json"

    def apply(place, value):
        record = inner = json.loads(path.read_text())
        *outer, last = [int(part) if part.lstrip("-").isdigit() else part for part in place.split(".")]
        for part in outer:
            inner = inner[part]
        inner[last] = value
        path.write_text(json.dumps(record, indent=1))
        return path

    return apply


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("parameters.feather", "0.1", 'parameters.feather cannot be "0.1": expected a number, not text'),
        ("parameters.feather", True, "expected a number, not true or false"),
        ("parameters.feather", None, "expected a number, not null"),
        ("parameters.feather", [0.1, 0.2], "expected a number, not a list"),
        ("parameters.edge0", [1, 0, 0], "parameters.edge0 cannot be [1, 0, 0]: expected a list of length 4"),
        ("parameters.Feather", 0.1, "no parameter 'Feather'; did you mean 'feather'?"),
        ("parameters.percent", 0.5, "parameters.percent has no effect while curves.percent overrides it"),
        ("parameters.scale", [2, 2, 2], "parameters.scale has no effect"),
        ("Parameters", {}, "no field 'Parameters'; did you mean 'parameters'?"),
        ("effect", "Dissolve", "did you mean 'dissolve'?"),
        ("format", "1", 'format cannot be "1": expected a whole number'),
        ("verdict", "Good", '"good"'),
        ("options.wrap", "Clamp", 'options.wrap cannot be "Clamp": expected one of "repeat", "clamp", "mirror"'),
        ("options.linear", "false", "options.linear cannot be"),
        ("options.Linear", True, "did you mean 'linear'?"),
        ("options.softness", 0.1, "no field 'softness'"),
        ("curves.percent.keys.0.inSlope", 1, "curves.percent.keys[0] has no field 'inSlope'; did you mean 'in_slope'?"),
        ("curves.percent.keys.0.out_slope", "infinity", 'expected a number, or one of "Infinity"'),
        ("curves.percent.keys.0", {"time": 0}, "curves.percent.keys[0] lacks 'value'"),
        ("curves.percent.keys.0.time", 99, "curves.percent: times must increase"),
        ("curves.percent", 0.5, "curves.percent cannot be 0.5: expected a table"),
        ("background", [49, 77, 121], "expected a number <= 1"),
        ("background", "black", "background cannot be"),
        ("free", "percent", "expected a list, not text"),
        ("crop", [0, 0, 10.5, 10], "expected a whole number"),
    ],
)
def test_a_slip_gets_a_plain_message(edit, place, value, message):
    with pytest.raises(difffx.InputError) as refusal:
        difffx.load_result(edit(place, value))
    assert message in str(refusal.value) and "fit.json: " in str(refusal.value) and "`" not in str(refusal.value)


@pytest.mark.parametrize(
    ("new", "message"),
    [('"sweep": 1, "sweep"', "'sweep' is given twice"), (', "sweep"', r"line \d+ is not valid JSON")],
)
def test_slips_of_the_text(edit, new, message):
    path = edit("free", [])
    path.write_text(path.read_text().replace('"sweep"', new))
    with pytest.raises(difffx.InputError, match=message):
        difffx.load_result(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_edit_takes_effect_however_it_is_saved(edit, encoding):
    path = edit("parameters.feather", 1)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert difffx.load_result(path).parameters["feather"] == 1


@pytest.mark.parametrize("command", ["export", "render"])
def test_a_key_past_the_end_is_told_and_more_times_reach_it(edit, tmp_path, capsys, command):
    def told(path):
        assert execute([command, str(path), "--out", str(tmp_path / "Card")]) == 0
        return "keys of percent at 9 s are not reached" in capsys.readouterr().out

    assert not told(edit("cause", ""))
    assert told(edit("curves.percent.keys.-1.time", 9))
    assert not told(edit("times.-1", 9))
