"""A flame: noise rises through a flow that bends it, and a ramp turns the heat into colour."""

from difffx import Effect, Param, Pixel, Soft, Texture, Values, Vec


class Fire(Effect):
    flow = Texture(wrap="repeat", srgb=False, default=(0.5, 0.5, 0.5))
    ramp = Texture(wrap="clamp", mipmaps=False)

    rise = Param(0.5, 0, 1.5)
    bend = Param(0.15, 0, 0.5)
    reach = Param(0.8, 0.3, 1.2)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        drift = Vec(0.0, p.rise * p.time)
        warp = p.flow.sample(pixel.uv - 0.5 * drift).rg - 0.5
        fuel = p.noise.sample(p.noise.tiled(pixel.uv + p.bend * warp) - drift).r
        heat = 0.5 * fuel + 0.7 * (1 - pixel.uv.y / p.reach) - 1.4 * abs(pixel.uv.x - 0.5)
        return Vec(p.ramp.sample(Vec(heat, 0.5)).rgb, soft.greater(heat, 0.1))
