"""The effects as functions. Each returns premultiplied `(..., 4, H, W)`, with all leading dimensions broadcast.

Further keywords are `mesh`, `camera`, any other parameter of the effect, and the `Options` of drawing.
"""

from typing import Any

from torch import Tensor

from difffx.effects.burn import Burn
from difffx.effects.dissolve import Dissolve
from difffx.effects.drawing import Time, mse, render
from difffx.effects.web import Web

__all__ = ["burn", "dissolve", "mse", "render", "web"]

Scalar = Tensor | float


def burn(main: Tensor, noise: Tensor, percent: Scalar, **keywords: Any) -> Tensor:
    return render(Burn, main, noise, percent=percent, **keywords)


def dissolve(main: Tensor, noise: Tensor, percent: Scalar, **keywords: Any) -> Tensor:
    return render(Dissolve, main, noise, percent=percent, **keywords)


def web(
    main: Tensor,
    noise: Tensor,
    time: Time,
    k1: Scalar | None = None,
    k2: Scalar | None = None,
    b1: Scalar | None = None,
    **keywords: Any,
) -> Tensor:
    return render(Web, main, noise, time, k1=k1, k2=k2, b1=b1, **keywords)
