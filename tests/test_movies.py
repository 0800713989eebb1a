import os

import av
import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from difffx.errors import InputError
from difffx.files import atomic
from difffx.media.clips import load_clip
from difffx.media.movies import write_frames
from reference.make_data import DATA

TIMES = [1, 1.04, 1.14, 1.17, 1.37, 1.42]
OUTPUTS = ["a.gif", "a.mp4", "a.png", "folder"]


def speckle(count=6, channels=3):
    return torch.randint(0, 4, (count, channels, 9, 15), generator=torch.Generator().manual_seed(0)).byte() * 85


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_gif_keeps_few_colours_equal_frames_and_uneven_delays(tmp_path):
    frames = speckle()[[0, 1, 1, 2, 3, 4]]
    write_frames(tmp_path / "a.GIF", frames.split(4), TIMES)
    assert torch.equal(load_clip(tmp_path / "a.GIF").read(), frames)
    with Image.open(tmp_path / "a.GIF") as image:
        assert image.info["loop"] == 0
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(image)] == [40, 100, 30, 200, 50, 50]


def test_gif_holes_do_not_show_earlier_frames(tmp_path):
    frames = speckle(channels=4)
    write_frames(tmp_path / "a.gif", [frames], TIMES)
    read, opaque = load_clip(tmp_path / "a.gif").read(), frames[:, 3:] >= 128
    assert torch.equal(read[:, 3:] == 255, opaque)
    assert torch.equal(read[:, :3] * opaque, frames[:, :3] * opaque)


@pytest.mark.parametrize("fps", [24, 60, 240])
def test_gif_lasts_as_long_as_the_frames(tmp_path, fps):
    write_frames(tmp_path / "a.gif", [speckle(fps)], np.arange(fps) / fps)
    with Image.open(tmp_path / "a.gif") as image:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
    assert min(delays) >= 20
    assert sum(delays) == pytest.approx(1000, abs=20)


@pytest.mark.parametrize(("name", "decibels"), [("a.gif", 38), ("a.mp4", 30)])
def test_a_real_picture_survives(tmp_path, name, decibels):
    clip = load_clip(DATA / "burn/frames", frames=range(2, 8))
    write_frames(tmp_path / name, [clip.read()], clip.times)
    error = (load_clip(tmp_path / name).read() / 255 - clip.read() / 255).square().mean()
    assert -10 * error.log10() > decibels


def test_mp4_is_even_tagged_timed_and_over_black(tmp_path):
    frames = torch.tensor([200, 40, 90, 255], dtype=torch.uint8).view(1, 4, 1, 1).repeat(6, 1, 33, 47)
    frames[3:, 3] = 128
    write_frames(tmp_path / "a.mp4", frames.split(4), TIMES)
    clip = load_clip(tmp_path / "a.mp4", start=1)
    assert clip.size == (34, 48)
    assert clip.times == pytest.approx(TIMES)
    assert (clip.read()[..., :33, :47] - frames[:, :3] * (frames[:, 3:] / 255)).abs().max() <= 2.5
    with av.open(tmp_path / "a.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.colorspace, codec.color_range) == ("h264", "yuv420p", 1, 1)
        assert container.duration == pytest.approx(0.47 * av.time_base)


@pytest.mark.parametrize(
    ("count", "asked", "grid"), [(6, None, (3, 2)), (40, None, (8, 5)), (7, None, (3, 3)), (6, (2, 4), (2, 4))]
)
def test_sheet(tmp_path, count, asked, grid):
    frames = speckle(count, 4)
    assert write_frames(tmp_path / "a.png", frames.split(4), range(count), grid=asked) == grid
    read = load_clip(tmp_path / "a.png", grid=grid).read()
    assert torch.equal(read[:count], frames)
    assert not read[count:].any()


@pytest.mark.parametrize("name", OUTPUTS)
def test_one_grey_frame(tmp_path, name):
    write_frames(tmp_path / "new" / name, [torch.full((1, 1, 2, 2), 99, dtype=torch.uint8)], [0])
    read = load_clip(tmp_path / "new" / name).read()
    assert read.shape == (1, 3, 2, 2)
    assert (read.int() - 99).abs().max() <= 1


def test_a_shorter_render_removes_only_our_stale_frames(tmp_path):
    write_frames(tmp_path, [speckle(12)], range(12))
    theirs = ["frame_00099.png", "notes.png"]
    for name in theirs:
        Image.new("RGB", (2, 2)).save(tmp_path / name)
    write_frames(tmp_path, [speckle(2, 4)], range(2))
    assert sorted(os.listdir(tmp_path)) == ["frame_00000.png", "frame_00001.png", *theirs]
    assert torch.equal(load_clip(tmp_path / "frame_0000?.png").read(), speckle(2, 4))


def test_a_recordings_frames_are_not_overwritten(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "frame_00001.png")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"frame_00001\.png"):
        write_frames(tmp_path, [speckle()], TIMES)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("earlier", [False, True])
def test_an_interrupted_render_changes_nothing(tmp_path, name, earlier):
    def interrupted():
        yield 255 - speckle(3)
        raise KeyboardInterrupt

    if earlier:
        write_frames(tmp_path / "out" / name, [speckle()], TIMES)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_frames(tmp_path / "out" / name, interrupted(), TIMES)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize(
    "chunks", [[], [speckle(5)], [speckle(6), speckle(1)], [speckle() / 255], [speckle(3), speckle(3, 4)]]
)
def test_frames_that_do_not_match(tmp_path, name, chunks):
    with pytest.raises(InputError, match=name):
        write_frames(tmp_path / name, chunks, TIMES)
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("name", "grid", "message"),
    [
        ("a.webm", None, "not to .webm"),
        ("a.gif", (3, 2), "grid"),
        ("a.png", (2, 2), "too few cells"),
        ("a.png", (1000, 1000), "limit"),
        ("file", None, "is a file"),
        ("file/a.gif", None, "is a file"),
        ("folder.gif", None, "is a folder"),
    ],
)
def test_bad_destinations(tmp_path, name, grid, message):
    (tmp_path / "file").touch()
    (tmp_path / "folder.gif").mkdir()
    with pytest.raises(InputError, match=message):
        write_frames(tmp_path / name, [speckle()], TIMES, grid=grid)


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failed_rename_is_rolled_back(tmp_path, monkeypatch, failing_move):
    for name in "a", "b", "stale", "theirs":
        (tmp_path / name).write_text("old")
    before, calls, replace = contents(tmp_path), iter(range(99)), os.replace

    def flaky(source, destination):
        if next(calls) == failing_move:
            raise PermissionError(13, "in use")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", flaky)
    with pytest.raises(InputError, match="in use"), atomic.replacing_files(tmp_path, [tmp_path / "stale"]) as staging:
        (staging / "deep").mkdir()
        for name in "a", "b", "deep/c":
            (staging / name).write_text("new")
    assert contents(tmp_path) == before
