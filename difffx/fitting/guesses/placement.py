"""The tiling and offset of any texture, from how it shows in a frame of a flat effect."""

from difffx.fitting.guesses.layout import aspects, matcher_for, wrapped
from difffx.fitting.guesses.recovery import on_quad
from difffx.fitting.problem import Problem
from difffx.fitting.smoothing import pooled
from difffx.fitting.solvers.search import explore

_SHOWS = 0.3  # a correlation with a frame that the texture is only part of


def place_texture(problem: Problem, texture: str) -> None:
    """On a mesh, or where no frame is much like the texture, they are searched for by drawing."""
    names, image = problem.placing(texture), problem.effect.textures()[texture][:3].mean(0, keepdim=True).cpu()
    problem.values |= {name: problem.value(name).clone() for name in names}
    problem.found |= {*names}
    found = []
    for position in {0, len(problem.times) // 2, len(problem.times) - 1} if problem.effect.mesh is None else ():
        view = problem.view([position])
        frame = pooled(view.target[0, :3].mean(0, keepdim=True), 2).cpu()
        covered = pooled(view.coverage()[0, 0], 2).cpu() > 0.5
        if covered.sum() > 64 and frame[0][covered].std() > 0.01:
            found.append(
                matcher_for(problem, frame, covered, detrend=False).search(
                    image, aspects(problem, image), signed=False, thorough=False
                )
            )
    best = max(found, key=lambda alignment: abs(alignment.correlation), default=None)
    if best and abs(best.correlation) > _SHOWS:
        tiling, offset = on_quad(best.scale, best.shift, problem.value(problem.rect))
        problem.values |= dict(zip(names, (tiling, wrapped(offset))))
    else:
        explore(problem, [*names, *problem.scanned], patience=1)
