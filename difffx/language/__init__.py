"""What effects are written in. Nothing here knows of images."""

from difffx.language.declarations import Param
from difffx.language.intrinsics import select
from difffx.language.soft import Soft
from difffx.language.stages import Pixel, Values
from difffx.language.vec import Vec

__all__ = ["Param", "Pixel", "Soft", "Values", "Vec", "select"]
