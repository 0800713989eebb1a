"""The report's charts as a PNG, and its frames as a GIF."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from difffx.report.axes import INK, MUTED, Chart
from difffx.report.charts import WIDTH
from difffx.report.drawing import Text, to_image
from difffx.report.preview import Preview

_CAPTION_HEIGHT = 26
_NARROWEST_PANEL = 120
_SHORTEST_DELAY = 20  # milliseconds; players stretch a shorter delay to 100
_LONGEST_DELAY = 5000


def write_plot(path: Path, rows: list[list[Chart]]) -> None:
    nothing = [Text((WIDTH / 2, 30), "This fit has no curve and took no steps.", MUTED, "middle", 15)]
    sheet = Image.new("RGB", (WIDTH, sum(row[0].height for row in rows))) if rows else to_image(nothing, WIDTH, 60)
    top = 0
    for row in rows:
        for column, chart in enumerate(row):
            sheet.paste(to_image(chart.shapes, chart.width, chart.height), (column * chart.width, top))
        top += row[0].height
    sheet.save(path, compress_level=1)


def write_comparison(path: Path, preview: Preview) -> None:
    zoom = math.ceil(_NARROWEST_PANEL * len(preview.panels) / preview.strips.shape[2])
    zoom = min(zoom, max(1, 4 * _NARROWEST_PANEL // preview.strips.shape[1]))
    height, width = (side * zoom for side in preview.strips.shape[1:3])
    panel = width / len(preview.panels)
    labels = [Text(((i + 0.5) * panel, 13), name, INK, "middle", 13) for i, name in enumerate(preview.panels)]
    canvas = to_image(labels, width, _CAPTION_HEIGHT).crop((0, 0, width, _CAPTION_HEIGHT + height))
    frames = []
    for strip in preview.strips:
        canvas.paste(Image.fromarray(strip).resize((width, height), Image.Resampling.NEAREST), (0, _CAPTION_HEIGHT))
        # `write_frames` chooses better palettes, but takes longer than many a fit.
        frames.append(canvas.quantize(method=Image.Quantize.FASTOCTREE))
    delays = np.diff(np.round(preview.times, 2) * 1000).round().clip(_SHORTEST_DELAY, _LONGEST_DELAY).tolist() or [100]
    durations = [*delays, delays[-1]] if len(frames) > 1 else delays[0]
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=durations, loop=0, optimize=False)
