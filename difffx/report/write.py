"""The three files that show a fit."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from difffx.fitting.outcome import Outcome
from difffx.report.charts import charts
from difffx.report.page import page
from difffx.report.pictures import write_comparison, write_plot
from difffx.report.preview import preview


def write_report(outcome: Outcome, folder: str | os.PathLike[str]) -> None:
    """Write report.html, plot.png and comparison.gif into a folder that exists."""
    folder, frames, rows = Path(folder), preview(outcome), charts(outcome)
    with ThreadPoolExecutor() as pool:  # Pillow encodes without Python's lock
        comparison = pool.submit(write_comparison, folder / "comparison.gif", frames)
        (folder / "report.html").write_text(page(outcome, frames, rows), "utf-8", "replace")
        write_plot(folder / "plot.png", rows)
        comparison.result()
