"""The Web step by nvdiffrast, which its licence keeps an optional import of this one file. It has not yet been run."""

from collections.abc import Callable

import nvdiffrast.torch as dr
import torch
from torch import Tensor

import difffx
from experiments.benchmark.plain import web_clip_positions

LAYERS = 2  # in its favour: ours draws every layer, and folds add more


def web_loss(
    main: Tensor, noise: Tensor, mesh: difffx.Mesh, times: Tensor, target: Tensor, softness: float, edges: bool
) -> Callable[[Tensor], Tensor]:
    """Depth peeling, with everything between its primitives compiled."""
    context, faces = dr.RasterizeCudaContext(), mesh.faces.int()
    texture = torch.cat([main[:3], noise[:1]]).flip(1).permute(1, 2, 0)[None].contiguous()
    target = target.permute(0, 2, 3, 1).contiguous()
    positions = torch.compile(web_clip_positions)

    @torch.compile
    def composite(samples: list[Tensor], rasters: list[Tensor]) -> Tensor:
        image = torch.zeros_like(target)
        for sample, raster in zip(samples, rasters):
            alpha = torch.sigmoid((sample[..., 3:] - 0.7 - times[:, None, None, None] / 20) / softness) * (
                raster[..., 3:] > 0
            )
            image = image + (1 - image[..., 3:]) * torch.cat([sample[..., :3] * alpha, alpha], -1)
        return image

    def error(image: Tensor) -> Tensor:
        return (image - target).square().mean()

    whole, last = torch.compile(lambda *layers: error(composite(*layers))), torch.compile(error)

    def loss(jitter: Tensor) -> Tensor:
        clip = positions(mesh.vertices, mesh.normals, times, jitter).contiguous()
        with dr.DepthPeeler(context, clip, faces, list(target.shape[1:3])) as peeler:
            rasters = [peeler.rasterize_next_layer()[0] for _ in range(LAYERS)]
        samples = [
            dr.texture(texture, dr.interpolate(mesh.uv[None], r, faces)[0], filter_mode="linear") for r in rasters
        ]
        return (
            last(dr.antialias(composite(samples, rasters), rasters[0], clip, faces))
            if edges
            else whole(samples, rasters)
        )

    return loss
