"""A network learns to read an effect's parameters off its frames, with no labels: its loss redraws the clip.

For several processes: torchrun --nproc-per-node 2 -m experiments.training
"""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import click
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, default_collate

import difffx
from difffx.effects.procedural import random_main, random_noise
from experiments.common import Row, Run, annealed, experiment, panels

# A young Web is small and has one crest, so it is seen through a narrower lens; by t = 4 it has many.
WEBS: dict[str, dict[str, Any]] = {
    "early-web": {"times": (0.8, 1.1, 1.4, 1.7), "fov": 35.0},
    "late-web": {"times": (1.0, 2.0, 3.0, 4.0)},
}
TASKS = ("burn", *WEBS)


class Settings(NamedTuple):
    clips: int = 2048
    held_out: int = 256
    steps: int = 1000
    batch: int = 32  # over all processes
    side: int = 48
    rate: float = 3e-3
    first_softness: float = 0.15
    last_softness: float = 0.01


QUICK = Settings(clips=96, held_out=32, steps=60, batch=16, side=16)


def make_dataset(task: str, length: int, side: int, seed: int) -> difffx.RandomEffects:
    """Every Burn has textures of its own, which the network never sees. All Webs share one pair."""
    if task == "burn":
        return difffx.RandomEffects(difffx.Burn, length, size=(side, side), seed=seed, ranges={"fade": (0, 1)})
    generator = torch.Generator().manual_seed(0)
    main, noise = random_main((64, 64), generator), random_noise((64, 64), generator)
    return difffx.RandomEffects(difffx.Web, length, size=(side, side), seed=seed, main=main, noise=noise, **WEBS[task])


class Reader(nn.Module):
    """From `(B, T, 4, H, W)` frames to parameters in their ranges: `(B, T)` if animated, and otherwise `(B, 1)`."""

    def __init__(self, dataset: difffx.RandomEffects) -> None:
        super().__init__()
        self.params, frames = dataset.params, len(dataset.times)
        self.widths = [frames if param.animated else 2 if param.periodic else 1 for param in self.params.values()]
        self.layers = nn.Sequential()
        for inputs, outputs in itertools.pairwise((4 * frames, 32, 32, 32)):
            # Unlike a batch norm, this treats a clip the same however the batch is split among processes.
            self.layers.extend([nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(1, outputs), nn.GELU()])
        features = 32 * math.prod(math.ceil(side / 8) for side in dataset.size)
        self.layers.extend([nn.Flatten(), nn.Linear(features, 64), nn.GELU(), nn.Linear(64, sum(self.widths))])
        # In float32 an output's last bit depends on the batch size, and an edge-on triangle's gradient magnifies that.
        self.double()

    def forward(self, frames: Tensor) -> dict[str, Tensor]:
        outputs = self.layers(frames.flatten(1, 2).double()).split(self.widths, 1)
        return {name: _in_range(output, param).float() for (name, param), output in zip(self.params.items(), outputs)}


def _in_range(output: Tensor, param: difffx.Param) -> Tensor:
    # An angle is read from a point in the plane, since a single number would have to jump where the range wraps.
    share = torch.atan2(*output.split(1, 1)) / math.tau + 0.5 if param.periodic else output.sigmoid()
    return param.low + param.span * share


def redrawn_error(kind: type[difffx.Effect], clips: dict[str, Any], values: dict[str, Any], **options: Any) -> Tensor:
    main, noise, times, frames = (clips[key] for key in ("main", "noise", "times", "frames"))
    return difffx.functional.mse(kind, main, noise, times, frames, backend="fused", **values, **options)


def unlabelled_batches(dataset: difffx.RandomEffects, batch: int, device: str) -> Iterator[dict[str, Tensor]]:
    """Without end. The processes' shares together are the batch that a single process would take."""
    rank, processes = _place()
    if batch % processes:
        raise difffx.InputError(f"the number of processes must divide the batch of {batch}, and {processes} does not")
    clips: Any = [{key: value for key, value in item.items() if key != "parameters"} for item in iter(dataset)]
    sampler: DistributedSampler = DistributedSampler(clips, processes, rank, seed=dataset.seed)
    for epoch in itertools.count():
        sampler.set_epoch(epoch)
        for share in DataLoader(clips, batch // processes, sampler=sampler):
            yield {key: value.to(device) for key, value in share.items()}


def train(dataset: difffx.RandomEffects, settings: Settings, device: str) -> tuple[Reader, dict[str, Tensor]]:
    """The trained network, and its gradients at the first step, by which a run can be checked against another."""
    torch.manual_seed(dataset.seed)
    reader = Reader(dataset).to(device)
    model = DistributedDataParallel(reader) if distributed.is_initialized() else reader
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, settings.rate, settings.steps, pct_start=0.1)
    for step, clips in zip(range(settings.steps), unlabelled_batches(dataset, settings.batch, device)):
        softness = annealed(settings.first_softness, settings.last_softness, step, settings.steps)
        optimizer.zero_grad()
        redrawn_error(dataset.kind, clips, model(clips["frames"]), softness=softness).backward()
        if step == 0:
            first_gradients = {name: w.grad.clone() for name, w in reader.named_parameters() if w.grad is not None}
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)  # edge-on triangles give rare, huge gradients
        optimizer.step()
        schedule.step()
    return reader, first_gradients


@torch.no_grad()
def score(task: str, reader: Reader, held_out: difffx.RandomEffects, plots: Any) -> list[Row]:
    """Against the best constant guess, which is given the held-out labels' own medians."""
    clips = default_collate(list(iter(held_out)))
    truth, predicted = clips["parameters"], reader.cpu()(clips["frames"])
    constant = {name: values.median() for name, values in truth.items()}
    rows: list[Row] = []
    for axes in plots[len(held_out.params) :]:
        axes.remove()
    for axes, (name, param) in zip(plots, held_out.params.items()):
        errors = [f"{_distance(guess[name], truth[name], param).mean():.3f}" for guess in (predicted, constant)]
        rows.append({"Task": task, "Error": name, "Network": errors[0], "Constant guess": errors[1]})
        axes.plot((param.low, param.high), (param.low, param.high), color="0.7", linewidth=1, zorder=0)
        axes.scatter(truth[name], predicted[name], 3)
        axes.set(title=f"{task}: {name}", xlabel="true", ylabel="predicted")
    errors = [f"{redrawn_error(held_out.kind, clips, guess, softness=0):.4f}" for guess in (predicted, constant)]
    return [*rows, {"Task": task, "Error": "frames (MSE)", "Network": errors[0], "Constant guess": errors[1]}]


def _distance(first: Tensor, second: Tensor, param: difffx.Param) -> Tensor:
    apart = (first - second).abs()
    return apart.minimum(param.span - apart) if param.periodic else apart


def _place() -> tuple[int, int]:
    """This process's rank, and the number of processes."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


@contextlib.contextmanager
def process_group(device: str) -> Iterator[None]:
    """Under `torchrun`, join the other processes, and take a GPU of one's own."""
    if "LOCAL_RANK" not in os.environ:
        yield
        return
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


@experiment("training", __doc__)
@click.option("--task", "tasks", type=click.Choice(TASKS), multiple=True, default=TASKS)
def main(run: Run, tasks: tuple[str, ...]) -> None:
    settings = QUICK if run.quick else Settings()
    with process_group(run.device):
        rank, processes = _place()
        datasets = {task: make_dataset(task, settings.clips, settings.side, run.seed) for task in tasks}
        trained = {task: train(dataset, settings, run.device) for task, dataset in datasets.items()}
    if rank > 0:
        return
    figure, grid = panels(len(tasks), max(len(dataset.params) for dataset in datasets.values()), 2.5, 2.2)
    rows = []
    for plots, (task, (reader, _)) in zip(grid, trained.items()):
        rows += score(task, reader, make_dataset(task, settings.held_out, settings.side, run.seed + 1), plots)
    run.save(settings._asdict() | {"tasks": tasks, "processes": processes}, [rows], figure)
    for task, (reader, gradients) in trained.items():
        torch.save({"weights": reader.state_dict(), "first_gradients": gradients}, run.out / f"{task}.pt")


if __name__ == "__main__":
    main()
