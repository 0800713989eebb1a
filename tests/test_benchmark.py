"""The benchmark's contenders do the same work. Its times are not tested."""

import pytest
import torch
from click.testing import CliRunner

from experiments.benchmark import steps
from experiments.benchmark.__main__ import main
from experiments.benchmark.row import Setting

COMPARED = [row for row in steps.ROWS if row.device == "cpu" and len(row.contenders) > 1 and "100,000" not in row.name]


@pytest.mark.parametrize("row", COMPARED, ids=lambda row: row.name)
def test_contenders_agree(row, tmp_path):
    contenders = [contender for label, contender in row.contenders.items() if "compiled" not in label]
    ours, *others = (contender(Setting("cpu", tmp_path, quick=True))() for contender in contenders)
    for other in others:
        torch.testing.assert_close(other, ours, atol=1e-4, rtol=1e-3)


def test_the_command_writes_a_table(tmp_path):
    done = CliRunner().invoke(main, ["--device", "cpu", "--quick", "--only", "Reading GIF", "--out", str(tmp_path)])
    assert done.exit_code == 0
    assert "agrees to 0e+00" in (tmp_path / "table.md").read_text(encoding="utf-8")
