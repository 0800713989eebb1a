"""The built-in effects, by the names that the command line and `fit.json` use."""

from difffx.effects.burn import Burn
from difffx.effects.dissolve import Dissolve
from difffx.effects.effect import Effect
from difffx.effects.web import Web

BUILT_IN: dict[str, type[Effect]] = {"burn": Burn, "dissolve": Dissolve, "web": Web}


def name_of(kind: type[Effect]) -> str:
    return kind.__name__.lower() if kind in BUILT_IN.values() else kind.__name__
