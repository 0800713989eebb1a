"""Burn: holes open where the noise is lowest, inside a band that the noise chars."""

from difffx.effects.effect import Effect
from difffx.language import Param, Pixel, Soft, Values, Vec, select


class Burn(Effect):
    """Gone where the noise's red is at most `percent`, and charred up to `band` times that."""

    noise_property = "_CrossTex"

    percent = Param(0.0, 0, 1, animated=True)
    band = Param(2.0, 1, 4, free=False)
    fade = Param(0.8, 0, 1, free=False)

    @staticmethod
    def fragment(pixel: Pixel, p: Values, soft: Soft) -> Vec:
        c, n = pixel.main, pixel.noise
        remains = soft.greater(n.r, p.percent)
        charred = soft.less_equal(n.r, p.band * p.percent)
        rgb = c.rgb * select(charred, n.rgb, 1.0)
        alpha = c.a * select(charred, 1 - p.fade * p.percent, 1.0)
        return Vec(rgb, alpha * remains)
