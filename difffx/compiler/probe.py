"""The exact shader, run on a small fixed sample of its inputs, to learn the size of the numbers in it."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor

from difffx.compiler.operations import MARKED, PRIMITIVES
from difffx.compiler.program import Program, Step, needed_for
from difffx.language.declarations import Param
from difffx.language.intrinsics import DEFINITIONS
from difffx.language.soft import Soft
from difffx.language.stages import Source

# Every value broadcasts to (sizes of the frame, settings of the parameters, pixels).
SIZES = (256.0, 1024.0)
_SETTINGS, _PIXELS = 9, 256
AT_EACH_END = 3  # so many samples are exactly 0, and so many exactly 1, as in real textures
_SECONDS, _TEXTURE_SIZE, _CAMERA_DISTANCE = 4.0, 256.0, 10.0
_USUAL = {
    "world_x": (1, 0, 0, 0),
    "world_y": (0, 1, 0, 0),
    "world_z": (0, 0, 1, 0),
    "camera_x": (1, 0, 0, 0),
    "camera_y": (0, 1, 0, 1),
    "camera_z": (0, 0, 1, -_CAMERA_DISTANCE),
    "lens": (3**0.5, 0.3, 1000),
    "linear": (0,),
    "tiling": (1, 1),
    "offset": (0, 0),
    "size": (_TEXTURE_SIZE, _TEXTURE_SIZE),
}

Channels = list[Tensor]


class Probe:
    """For programs of scalars, whose only vectors are inputs, samples and joins. `known` are inputs' channels."""

    def __init__(self, params: Mapping[str, Param]) -> None:
        self.params, self._random = params, torch.Generator().manual_seed(0)
        self.known: dict[Source, Channels] = {}

    def run(self, program: Program, watched: Collection[int]) -> dict[int, Channels]:
        needed, seen = needed_for(program.steps, watched), {}
        results: dict[int, Channels] = {}
        for index, (step, spent) in enumerate(zip(program.steps, program.spent)):
            if index in needed:
                results[index] = self._step(step, [results[argument] for argument in step.arguments])
            if index in watched:
                seen[index] = results[index]
            for argument in spent:
                results.pop(argument, None)
        return seen

    def _step(self, step: Step, arguments: list[Channels]) -> Channels:
        match step.operation:
            case "constant":
                return [torch.tensor(step.detail)]
            case "input":
                if step.detail not in self.known:
                    self.known[step.detail] = self._input(step.detail, step.width)
                return self.known[step.detail]
            case "sample" | "sample_level":
                return [self._across() for _ in range(4)]
            case "ddx" | "ddy":
                return [arguments[0][0] / torch.tensor(SIZES)[:, None, None]]
            case "join":
                return [channel for argument in arguments for channel in argument]
            case "swizzle":
                return [arguments[0][channel] for channel in step.detail]
        return [_function(step.operation)(*(argument[0] for argument in arguments))]

    def _input(self, source: Source, width: int) -> Channels:
        if source.group == "value":
            return self._settings(self.params[source.name])
        if source.group == "time":
            return self._settings(Param(_SECONDS / 4, 0, _SECONDS))
        if usual := _USUAL.get(source.name if source.group == "scene" else source.group):
            return list(torch.tensor(usual, dtype=torch.float32))
        if source.group == "scene":
            return [torch.tensor(SIZES)[:, None, None]] * 2
        spread = torch.stack([self._across() for _ in range(width)])
        if source.name in ("normal", "view"):
            return list(torch.nn.functional.normalize(spread - 0.5, dim=0))
        return list(spread + {"position": -0.5, "depth": _CAMERA_DISTANCE - 0.5}.get(source.name, 0))

    def _across(self) -> Tensor:
        beyond = (AT_EACH_END - 0.5) / (_PIXELS - 2 * AT_EACH_END)
        return torch.linspace(-beyond, 1 + beyond, _PIXELS).clamp(0, 1)[torch.randperm(_PIXELS, generator=self._random)]

    def _settings(self, param: Param) -> Channels:
        """The lowest, the highest, and then the default or any value, by the toss of a coin."""
        default = torch.tensor(param.default, dtype=torch.float32).view(-1, 1)
        shares, toss = torch.rand(2, len(default), _SETTINGS, generator=self._random)
        shares[:, :2], toss[:, :2] = torch.tensor([0.0, 1.0]), 1
        values = torch.where(toss < 0.5, default, param.low + param.span * shares)
        return list((values.round() if param.choice else values)[..., None])


def _function(operation: str) -> Callable[..., Tensor]:
    if operation in MARKED:
        return getattr(Soft(0.0), MARKED[operation])
    if operation == "float":
        return Tensor.float
    if operation == "where":  # a constant may stand for its condition
        return lambda condition, a, b: torch.where(condition.bool(), a, b)
    return PRIMITIVES[operation].on_tensors if operation in PRIMITIVES else DEFINITIONS[operation]
