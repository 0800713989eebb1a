import pickle
import struct
import subprocess
import sys
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from PIL import Image, ImageOps

from difffx.errors import MAX_FRAMES, InputError
from difffx.media import clip as clip_module, video
from difffx.media.clip import Clip
from difffx.media.clips import load_clip
from difffx.media.images import load_image, save_image
from reference import cases, saving

TIMES = [0, 0.04, 0.14, 0.17, 0.37]
DELAYS = [40, 100, 30, 200, 50]


def speckle(count=5, channels=3, size=(12, 16)):
    """Few enough colours for a GIF to be exact."""
    return (np.random.default_rng(0).integers(1, 4, (count, *size, channels)) * 85).astype(np.uint8)


def flat_colours(count=5, channels=3):
    """Each frame is one colour, so that chroma subsampling loses nothing."""
    colours = np.random.default_rng(1).integers(20, 236, (count, 1, 1, channels), dtype=np.uint8)
    return np.tile(colours, (1, 32, 48, 1))


def pixels(clip):
    return clip.read().permute(0, 2, 3, 1).numpy()


def largest_error(clip, frames):
    assert pixels(clip).shape == frames.shape
    return np.abs(pixels(clip).astype(int) - frames).max()


def write_folder(folder, frames, pattern="frame_{}.png"):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(frames, 1):
        Image.fromarray(frame).save(folder / pattern.format(number))
    return folder


def write_animation(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, **{"duration": DELAYS, "lossless": True} | options)
    return path


def write_video(path, frames, codec="libx264", pix_fmt="yuv420p", times=None, colour=None, rotation=0, **options):
    movflags = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=movflags) as container:
        stream = container.add_stream(codec, 25, options or {"crf": "4"})
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *frames.shape[1:3], pix_fmt
        stream.codec_context.time_base = Fraction(1, 1000)
        conversion = {"interpolation": Interpolation.BILINEAR | Interpolation.ACCURATE_RND}
        if colour:
            matrix, stream.codec_context.colorspace, stream.codec_context.color_range = colour
            conversion |= {"dst_colorspace": matrix, "dst_color_range": colour[2]}
        if rotation:
            stream.set_display_rotation(rotation)
        for index, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24" if frame.shape[2] == 3 else "rgba")
            picture = VideoReformatter().reformat(picture, format=pix_fmt, **conversion)
            picture.pts, picture.time_base = round(1000 * times[index]) if times else 40 * index, Fraction(1, 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def write_png(path, width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b""))
    return path


@pytest.fixture
def uncached(monkeypatch):
    monkeypatch.setattr(clip_module, "CACHE_BYTES", 0)
    monkeypatch.setattr(clip_module, "CHUNK_PIXELS", 5000)


class TestClip:
    @pytest.mark.parametrize(
        "convert",
        [
            lambda x: x,
            lambda x: x / 255,
            lambda x: x.transpose(0, 3, 1, 2),
            lambda x: x[:, ::-1].copy()[:, ::-1],
            lambda x: torch.from_numpy(x),
            lambda x: (torch.from_numpy(x).permute(0, 3, 1, 2) / 255).requires_grad_(),
        ],
    )
    def test_layouts_and_types(self, convert):
        clip = load_clip(convert(speckle()))
        assert largest_error(clip, speckle()) == 0
        assert (len(clip), clip.size, clip.channels, clip.times[3]) == (5, (12, 16), 3, 0.1)

    def test_an_ambiguous_shape_follows_its_type(self):
        frames = np.zeros((2, 3, 5, 3), np.uint8)
        assert Clip.from_frames(frames).size == (3, 5)
        assert Clip.from_frames(torch.from_numpy(frames)).size == (5, 3)

    def test_grey_opaque_and_premultiplied(self):
        assert largest_error(Clip.from_frames(speckle(channels=1)), speckle(channels=1).repeat(3, -1)) == 0
        assert Clip.from_frames(torch.ones(2, 4, 5, 5)).channels == 3
        straight = speckle(channels=4)
        drawn = straight / 255
        drawn[..., :3] *= drawn[..., 3:]
        assert largest_error(Clip.from_frames(drawn, premultiplied=True), straight) == 0

    def test_selections_compose_and_keep_their_times(self):
        clip = Clip.from_frames(speckle(), fps=10, start=1).select(range(1, 5), (2, 1, 12, 10))
        clip = clip.select([3, 0, 3], (1, 2, 7, 5))
        assert (clip.indices, clip.times, clip.crop, clip.size) == ((4, 1, 4), (1.4, 1.1, 1.4), (3, 3, 7, 5), (5, 7))
        np.testing.assert_array_equal(clip.read(2).permute(0, 2, 3, 1), speckle()[[4, 1, 4], 3:8:2, 3:10:2])

    def test_chunks_are_bounded_and_cover_the_clip(self, uncached):
        clip = Clip.from_frames(flat_colours(8))
        assert [positions for positions, _ in clip.chunks()] == [slice(0, 3), slice(3, 6), slice(6, 8)]
        assert largest_error(clip, flat_colours(8)) == 0

    def test_what_is_read_is_a_copy(self):
        frames = speckle()
        clip = Clip.from_frames(frames)
        frames[:] = 0
        next(clip.chunks())[1].zero_()
        assert largest_error(clip, speckle()) == 0

    def test_selections_share_one_decoding(self, tmp_path):
        clip = load_clip(write_folder(tmp_path / "frames", speckle()))
        clip.read()
        for path in (tmp_path / "frames").iterdir():
            path.unlink()
        assert largest_error(clip.select(slice(2, None)), speckle()[2:]) == 0

    def test_readers_can_interleave(self, tmp_path, monkeypatch):
        monkeypatch.setattr(clip_module, "CHUNK_PIXELS", 1)
        clip = load_clip(write_folder(tmp_path, speckle()))
        slow = clip.chunks()
        first = next(slow)[1]
        clip.select([1, 2]).read()
        assert torch.equal(torch.cat([first, *(chunk for _, chunk in slow)]), Clip.from_frames(speckle()).read())

    @pytest.mark.parametrize("name", ["a.gif", "a.webp", "folder"])
    def test_pickles_without_its_pixels(self, tmp_path, name):
        frames = speckle(size=(64, 64))
        clip = load_clip((write_animation if "." in name else write_folder)(tmp_path / name, frames), frames=[1, 3])
        clip.read()
        assert len(pickle.dumps(clip)) < 4000
        assert largest_error(pickle.loads(pickle.dumps(clip)), frames[[1, 3]]) == 0

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"frames": slice(0, 6)}, "frames 0:6.*0:5"),
            ({"frames": range(-1, 3)}, "frames -1:3"),
            ({"frames": range(3, 3)}, "selects no frame"),
            ({"frames": [0, 7]}, r"frames \[7\]"),
            ({"crop": (10, 0, 7, 5)}, "crop 10,0,7,5.*16 x 12"),
            ({"crop": (-1, 0, 7, 5)}, "crop -1"),
            ({"crop": (0, 0, 0, 5)}, "at least 1"),
            ({"crop": (0, 0, 2.5, 5)}, "whole numbers"),
            ({"fps": 0}, "fps"),
            ({"fps": float("nan")}, "fps"),
            ({"start": float("inf")}, "start"),
            ({"fps": 5, "times": TIMES}, "one or the other"),
            ({"times": [0, 1]}, "2 were given for the 5"),
            ({"times": [0, 1, 3, 2, 4]}, "2 follows 3"),
            ({"grid": (2, 2)}, "grid"),
        ],
    )
    def test_bad_options(self, options, message):
        with pytest.raises(InputError, match=message):
            load_clip(speckle(), **options)

    @pytest.mark.parametrize(
        ("frames", "message"),
        [
            (np.zeros((5, 8, 8)), "shape"),
            (np.zeros((0, 8, 8, 3)), "no frames"),
            (np.zeros((1, 8, 8, 3), int), "uint8"),
            (np.full((1, 8, 8, 3), 255.0), r"\[0, 1\]"),
            (np.full((1, 8, 8, 3), np.nan), r"\[0, 1\]"),
            (np.zeros((MAX_FRAMES + 1, 1, 1, 3)), "limit"),
            ([1, 2], "not list"),
        ],
    )
    def test_bad_arrays(self, frames, message):
        with pytest.raises(InputError, match=message):
            load_clip(frames)


class TestStills:
    @pytest.mark.parametrize("pattern", ["frame_{}.png", "Кадр 帧 ({}).PNG", "{}.tga"])
    def test_natural_order_among_strays(self, tmp_path, pattern):
        frames = speckle(12, 4)
        folder = write_folder(tmp_path / "燃える [1]", frames, pattern)
        for stray in ".DS_Store", "._frame_1.png", "Thumbs.db", "frame_1.png.meta":
            (folder / stray).write_bytes(b"\0\5\26\7")
        (folder / "old.png").mkdir()
        assert largest_error(load_clip(folder), frames) == 0

    def test_glob(self, tmp_path):
        write_folder(tmp_path, speckle(11))
        Image.new("RGB", (4, 4)).save(tmp_path / "noise.png")
        assert largest_error(load_clip(tmp_path / "frame_*.png"), speckle(11)) == 0
        with pytest.raises(InputError, match=r"noise\.png: it is 4 x 4, but frame_1\.png is 16 x 12"):
            load_clip(tmp_path)

    def test_jpeg(self, tmp_path):
        assert largest_error(load_clip(write_folder(tmp_path, flat_colours(), "{}.JPG")), flat_colours()) <= 2

    def test_every_mode_gives_the_same_grey(self, tmp_path):
        grey = speckle(1, 1)[0, ..., 0]
        variants = [Image.fromarray(grey).convert(mode) for mode in ("L", "LA", "P", "RGB", "RGBA")]
        for number, image in enumerate([*variants, Image.fromarray(grey.astype(np.uint16) * 257)]):
            image.save(tmp_path / f"{number}.png")
        write_png(tmp_path / "6.png", 16, 12, 16, 2, (grey[..., None].repeat(3, -1) * np.uint16(257)).astype(">u2"))
        assert largest_error(load_clip(tmp_path), np.broadcast_to(grey[..., None], (7, 12, 16, 3))) == 0
        for path in tmp_path.iterdir():
            np.testing.assert_allclose(load_image(path), [grey / 255] * 3 + [np.ones_like(grey)], atol=1e-7)

    def test_alpha_in_only_the_last_frame(self, tmp_path):
        write_folder(tmp_path, speckle())
        Image.new("P", (16, 12)).save(tmp_path / "frame_6.png", transparency=0)
        assert pixels(load_clip(tmp_path))[:, 0, 0, 3].tolist() == [255] * 5 + [0]

    @pytest.mark.parametrize("orientation", range(1, 9))
    @pytest.mark.parametrize("suffix", [".png", ".jpg"])
    def test_exif_orientation(self, tmp_path, orientation, suffix):
        exif, path = Image.Exif(), tmp_path / f"a{suffix}"
        exif[0x0112] = orientation
        Image.fromarray(speckle()[0]).save(path, exif=exif)
        upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
        assert largest_error(load_clip(tmp_path), upright[None]) == 0
        np.testing.assert_allclose(load_image(path)[:3].permute(1, 2, 0), upright / 255, atol=1e-7)

    def test_sheet(self, tmp_path):
        frames = speckle(6, 4)
        Image.fromarray(np.vstack([np.hstack(frames[:3]), np.hstack(frames[3:])])).save(tmp_path / "sheet.png")
        assert largest_error(load_clip(tmp_path / "sheet.png", grid=(3, 2)), frames) == 0
        with pytest.raises(InputError, match=r"grid 5x2.*48 x 24"):
            load_clip(tmp_path / "sheet.png", grid=(5, 2))

    def test_folders_do_without_ffmpeg(self, tmp_path):
        code = (
            "import sys; from difffx.media.clips import load_clip; from difffx.media.images import load_image; "
            "load_clip(sys.argv[1]).read(); load_image(sys.argv[1] + '/frame_1.png'); sys.exit('av' in sys.modules)"
        )
        assert subprocess.run([sys.executable, "-c", code, write_folder(tmp_path, speckle())]).returncode == 0

    @pytest.mark.parametrize(
        ("colour_type", "channels"), [(0, [0, 0, 0]), (4, [0, 0, 0, 1]), (2, [0, 1, 2]), (6, [0, 1, 2, 3])]
    )
    def test_textures_keep_16_bits(self, tmp_path, colour_type, channels):
        levels = np.random.default_rng(0).integers(0, 65536, (5, 7, max(channels) + 1))
        image = load_image(write_png(tmp_path / "deep.png", 7, 5, 16, colour_type, levels.astype(">u2")))
        assert (image.shape, image.dtype) == ((4, 5, 7), torch.float32)
        np.testing.assert_array_equal((image[: len(channels)] * 65535).round().permute(1, 2, 0), levels[..., channels])

    @pytest.mark.parametrize(("channels", "bits"), [(1, 8), (3, 8), (4, 8), (1, 16)])
    def test_saved_images_load_back(self, tmp_path, channels, bits):
        image = torch.rand(channels, 6, 1, generator=torch.Generator().manual_seed(0))
        save_image(tmp_path / "new/a.png", image, bits=bits)
        assert (load_image(tmp_path / "new/a.png")[:channels] - image).abs().max() <= 0.51 / (2**bits - 1)

    @pytest.mark.parametrize(
        ("name", "channels", "bits"), [("a.png", 2, 8), ("a.png", 3, 16), ("a.txt", 3, 8), ("a.jpg", 4, 8)]
    )
    def test_images_that_cannot_be_saved(self, tmp_path, name, channels, bits):
        with pytest.raises(InputError, match=name):
            save_image(tmp_path / name, torch.zeros(channels, 2, 2), bits=bits)
        assert not list(tmp_path.iterdir())


class TestAnimations:
    @pytest.mark.parametrize(
        ("name", "channels"), [("a.GIF", 3), ("a.png", 3), ("a.apng", 4), ("ж 火.webp", 3), ("a.webp", 4)]
    )
    def test_pixels_and_uneven_delays(self, tmp_path, name, channels, uncached):
        frames = speckle(channels=channels)
        clip = load_clip(write_animation(tmp_path / name, frames))
        assert largest_error(clip, frames) == 0
        assert largest_error(clip.select([4, 2]), frames[[4, 2]]) == 0
        assert clip.times == pytest.approx(TIMES)

    def test_given_times_win(self, tmp_path):
        path = write_animation(tmp_path / "a.gif", speckle())
        assert load_clip(path, fps=2, start=1).times == (1, 1.5, 2, 2.5, 3)
        assert load_clip(path, times=[1, 2, 4, 8, 16], frames=slice(3, 5)).times == (8, 16)

    @pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
    def test_delays_of_zero_are_a_tenth(self, tmp_path, name):
        assert load_clip(write_animation(tmp_path / name, speckle(3), duration=0)).times == pytest.approx([0, 0.1, 0.2])

    def test_an_apngs_poster_is_not_a_frame(self, tmp_path):
        clip = load_clip(write_animation(tmp_path / "a.png", speckle(6), default_image=True))
        assert largest_error(clip, speckle(6)[1:]) == 0

    @pytest.mark.parametrize(
        ("name", "codec", "pix_fmt", "channels"),
        [
            ("ж: 火.MP4", "libx264", "yuv420p", 3),
            ("a.mp4", "libx264", "yuv420p10le", 3),
            ("a.webm", "libvpx-vp9", "yuv420p", 3),
            ("a.webm", "libvpx-vp9", "yuva420p", 4),
            ("a.mov", "prores_ks", "yuva444p10le", 4),
            ("a.mov", "qtrle", "argb", 4),
        ],
    )
    def test_videos(self, tmp_path, name, codec, pix_fmt, channels):
        frames = flat_colours(channels=channels)
        clip = load_clip(write_video(tmp_path / name, frames, codec, pix_fmt, [time + 2 for time in TIMES]))
        assert largest_error(clip, frames) <= 3
        assert clip.times == pytest.approx(TIMES)

    @pytest.mark.parametrize(
        ("matrix", "red", "blue"),
        [
            ((Colorspace.ITU601, 6), 0.299, 0.114),
            ((Colorspace.ITU709, 1), 0.2126, 0.0722),
            ((Colorspace.BT2020, 9), 0.2627, 0.0593),
        ],
    )
    @pytest.mark.parametrize(
        ("colour_range", "black", "spans"), [(ColorRange.MPEG, 16, (219, 224, 224)), (ColorRange.JPEG, 0, 255)]
    )
    def test_colour_is_the_standards_formula_rounded(self, tmp_path, matrix, red, blue, colour_range, black, spans):
        frames = flat_colours(20)
        path = write_video(tmp_path / "a.mp4", frames, colour=(*matrix, colour_range), qp="0")
        with av.open(path) as container:
            stored = [[bytes(plane)[0] for plane in frame.planes] for frame in container.decode(video=0)]
        y, u, v = (np.subtract(stored, (black, 128, 128)) * 255 / spans).T
        r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
        expected = np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], 1)
        assert np.abs(pixels(load_clip(path)) - expected[:, None, None]).max() < 0.55
        assert largest_error(load_clip(path), frames) <= 2

    @pytest.mark.parametrize("turns", [1, 2, 3])
    def test_rotation(self, tmp_path, turns):
        stored = np.ascontiguousarray(np.rot90(speckle(), -turns, (1, 2)))
        path = write_video(tmp_path / "a.mov", stored, "qtrle", "rgb24", rotation=90 * turns)
        assert largest_error(load_clip(path), speckle()) == 0

    @pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.webm", "libvpx-vp9")])
    def test_seeking_finds_the_same_frames(self, tmp_path, name, codec, uncached):
        options = {"g": "7", "x264-params": "open-gop=1:b-adapt=0:scenecut=0"}
        clip = load_clip(write_video(tmp_path / name, flat_colours(50), codec, **options))
        whole = pixels(clip)
        assert largest_error(clip.select(slice(None, None, -1)), whole[::-1]) == 0
        assert largest_error(clip.select(range(33, 45, 2)), whole[33:45:2]) == 0

    @pytest.mark.parametrize(("name", "save"), [("a.gif", saving.save_gif), ("a.mp4", saving.save_h264)])
    def test_the_references_recordings(self, gl, tmp_path, name, save):
        case = cases.burn_case(0, frames=8, size=(64, 64))
        frames = case.draw(gl, percent=np.linspace(0.2, 0.6, 8))
        save(tmp_path / name, frames, case.fps)
        clip = load_clip(tmp_path / name)
        assert clip.times == pytest.approx(case.times)
        assert np.abs(pixels(clip).astype(int) - saving.to_pixels(frames, saving.UNITY_BLUE)).mean() < 8

    @pytest.mark.parametrize(
        ("name", "count"),
        [("defold-logo", 54), ("godot-blend", 60), ("cocos-ablation", 40), ("godot-ablaze", 201), ("unity-sphere", 40)],
    )
    def test_public_recordings(self, shared, name, count):
        assert load_clip(shared / "recordings" / name / "recording.gif").read(8).shape[:2] == (count, 3)


class TestRefusals:
    @pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.mp4", "a.mov", "a.webm"])
    @pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.85])
    def test_a_file_cut_short(self, tmp_path, name, kept):
        path, frames = tmp_path / name, speckle(30, size=(32, 32))
        if path.suffix in (".gif", ".png", ".webp"):
            write_animation(path, frames, duration=40)
        else:
            write_video(path, frames, "libvpx-vp9" if name == "a.webm" else "libx264")
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        with pytest.raises(InputError, match=name) as refusal:
            load_clip(path).read()
        assert "\n" not in str(refusal.value)

    def test_a_video_with_a_hole(self, tmp_path):
        path = write_video(tmp_path / "a.mp4", speckle(30, size=(32, 32)))
        data = bytearray(path.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
        path.write_bytes(data)
        with pytest.raises(InputError, match=r"a\.mp4.*corrupt"):
            load_clip(path).read()

    def test_a_frame_cut_short(self, tmp_path):
        frame = write_folder(tmp_path, speckle()) / "frame_3.png"
        frame.write_bytes(frame.read_bytes()[:100])
        with pytest.raises(InputError, match=r"frame_3\.png.*truncated"):
            load_clip(tmp_path).read()

    @pytest.mark.parametrize(
        ("name", "message"),
        [("gone.gif", "no such file"), ("*.png", "no images"), ("", "no images"), ("a.txt", "end in")],
    )
    def test_no_clip_there(self, tmp_path, name, message):
        (tmp_path / "a.txt").touch()
        with pytest.raises(InputError, match=message):
            load_clip(tmp_path / name)

    @pytest.mark.parametrize(
        "script",
        [
            "ffconcat version 1.0\nfile real.mp4\n",
            "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n#EXT-X-ENDLIST\n",
        ],
    )
    def test_a_playlist_opens_no_other_file(self, tmp_path, monkeypatch, script):
        monkeypatch.chdir(tmp_path)
        write_video(tmp_path / "real.mp4", flat_colours())
        (tmp_path / "list.mp4").write_text(script)
        with pytest.raises(InputError, match=r"list\.mp4.*not a GIF"):
            load_clip(tmp_path / "list.mp4")

    @pytest.mark.parametrize("side", [8200, 10_000, 60_000])
    @pytest.mark.filterwarnings("error")
    def test_too_many_pixels_by_the_header_alone(self, tmp_path, side):
        png = write_png(tmp_path / "huge.png", side, side, 8, 2, [])
        gif = write_animation(tmp_path / "huge.gif", speckle())
        gif.write_bytes(b"GIF89a" + struct.pack("<HH", side, side) + gif.read_bytes()[10:])
        for load, path in (load_image, png), (load_clip, tmp_path), (load_clip, gif):
            with pytest.raises(InputError, match=r"huge.*limit"):
                load(path)

    @pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.webm", "folder"])
    def test_too_many_frames(self, tmp_path, monkeypatch, name):
        path = tmp_path / name
        if name == "a.webm":
            write_video(path, speckle(), "libvpx-vp9")
        else:
            (write_animation if path.suffix else write_folder)(path, speckle())
        for module in clip_module, video:
            monkeypatch.setattr(module, "MAX_FRAMES", 2)
        with pytest.raises(InputError, match="limit of 2 frames"):
            load_clip(path)
