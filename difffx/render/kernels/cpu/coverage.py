"""What a mesh covers, as the spans of its triangles in each row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from difffx.errors import MAX_LAYERS
from difffx.render.job import Surface
from difffx.render.kernels.cpu import raster
from difffx.render.kernels.cpu.stacks import SPAN
from difffx.render.kernels.cpu.threads import in_parallel, workers_for
from difffx.render.kernels.launch import Fragments
from difffx.render.triangles import CULLED_SIGN, check_counts, check_faces

_TRIANGLE = 16  # pixels: what setting one up costs


class Spans:
    """`deepest` is at least the most layers that any pixel has."""

    def __init__(self, surface: Surface, size: tuple[int, int]) -> None:
        check_faces(surface.faces, surface.screen.shape[1])
        vertices, faces = surface.screen.detach().contiguous().numpy(), surface.faces.contiguous().numpy()
        view = (float(surface.near), float(surface.far), float(CULLED_SIGN[surface.cull]))
        self.size, self.rows = size, np.empty((len(vertices), size[0], 2), np.int64)
        self.workers = min(workers_for(len(vertices) * (math.prod(size) + _TRIANGLE * len(faces))), len(vertices))
        self.frames = self._for_each(
            lambda frame: raster.spans(vertices[frame], faces, view, size[1], self.rows[frame])
        )
        self.deepest = int(np.diff(self.rows).max())
        if self.deepest > MAX_LAYERS:
            self.deepest = int(self._layers().max())
            check_counts(0, self.deepest)

    def addresses(self) -> np.ndarray:
        """For each row, of its first span and of the end of its last."""
        return self.rows * SPAN.itemsize + np.array([spans.ctypes.data for spans in self.frames])[:, None, None]

    def fragments(self) -> Fragments:
        layers, area = self._layers(), math.prod(self.size)
        check_counts(int(layers.sum()), 0)
        start = np.zeros(layers.size + 1, np.int32)
        torch.cumsum(torch.from_numpy(layers).flatten(), 0, dtype=torch.int32, out=torch.from_numpy(start[1:]))
        face = np.empty(start[-1], np.int32)
        self._for_each(
            lambda n: raster.sort_layers(self.frames[n], self.rows[n], start[n * area : (n + 1) * area + 1], face)
        )
        return Fragments(torch.from_numpy(start), torch.from_numpy(face))

    def _layers(self) -> np.ndarray:
        layers = np.zeros((len(self.rows), *self.size), np.int32)
        self._for_each(lambda frame: raster.count_layers(self.frames[frame], self.rows[frame], layers[frame]))
        return layers

    def _for_each(self, function: Callable[[int], Any]) -> list[Any]:
        """Its result for each frame."""
        results: list[Any] = [None] * len(self.rows)

        def work(worker: int) -> None:
            results[worker :: self.workers] = map(function, range(worker, len(results), self.workers))

        in_parallel(work, self.workers)
        return results
