"""A fit as users hold it: the outcome, with the ways to save, show and export it."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from difffx.effects.effect import Effect
from difffx.errors import InputError
from difffx.files.atomic import replacing_files
from difffx.files.results import own_files, read_result, write_result
from difffx.fitting import fit as fitting
from difffx.fitting.clip import Clip
from difffx.fitting.outcome import Outcome


class Result(Outcome):
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `fit.json` with its textures and mesh, `report.html`, `plot.png` and `comparison.gif`: all or none."""
        from difffx.report.write import write_report

        with replacing_files(folder, stale=own_files(Path(folder))) as staging:
            write_result(self, staging)
            write_report(self, staging)

    def export(
        self, path: str | os.PathLike[str], *, name: str | None = None, properties: Mapping[str, str] | None = None
    ) -> list[str]:
        """Write Unity assets, as a `.unitypackage` or into a folder, and return notes on how to use them."""
        from difffx.unity.export import export

        return export(self.effect, path, times=self.times, name=name, properties=properties)

    def _repr_html_(self) -> str:
        from difffx.report.page import notebook_html

        return notebook_html(self)


@functools.wraps(fitting.fit, assigned=("__doc__",))
def fit(effect: Effect, clip: Clip, **options: Any) -> Result:
    if not isinstance(effect, Effect) or not isinstance(clip, Clip):
        raise InputError("fit takes an effect, such as difffx.Burn(main, noise), and a clip from difffx.load_clip")
    return Result(**vars(fitting.fit(effect, clip, **options)))


def load_result(path: str | os.PathLike[str], effect: type[Effect] | None = None) -> Result:
    """Read a `fit.json`, or its folder.

    A user's own effect comes back as its stored exact shader; pass its class as `effect` to get the relaxed one too.
    """
    return Result(**vars(read_result(path, effect)))
