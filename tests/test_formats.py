"""Files as studios' tools save them, written here without the libraries that read them where that is practical."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image
from test_clips import flat_colours, largest_error, pixels, speckle, write_animation, write_folder, write_video

from difffx import InputError, load_clip, load_image

LEVELS = np.random.default_rng(0).integers(0, 65536, (5, 7, 4))


def loaded(path):
    return load_image(path).permute(1, 2, 0).numpy()


def write_psd(path, samples):
    height, width, channels = samples.shape
    head = b"8BPS" + struct.pack(
        ">H6xHIIHH", 1, channels, height, width, 8 * samples.itemsize, 3 if channels > 2 else 1
    )
    path.write_bytes(head + bytes(14) + samples.transpose(2, 0, 1).astype(samples.dtype.newbyteorder(">")).tobytes())
    return path


def write_with_oiio(path, samples, **fields):
    spec = oiio.ImageSpec(samples.shape[1], samples.shape[0], samples.shape[2], samples.dtype.name.removesuffix("32"))
    for name, value in fields.items():
        setattr(spec, name, value)
    output = oiio.ImageOutput.create(str(path))
    assert output.open(str(path), spec) and output.write_image(samples) and output.close()
    return path


def decoded(srgb):
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


class TestStudioStills:
    @pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
    @pytest.mark.parametrize("suffix", [".tif", ".TIFF", ".dds"])
    def test_the_same_as_a_png(self, tmp_path, suffix, mode):
        image = Image.fromarray((LEVELS >> 8).astype(np.uint8)).convert(mode)
        image.save(tmp_path / f"火{suffix}")
        np.testing.assert_allclose(loaded(tmp_path / f"火{suffix}") * 255, image.convert("RGBA"), atol=1e-4)

    def test_a_compressed_dds(self, tmp_path):
        Image.fromarray(flat_colours(1, 4)[0]).save(tmp_path / "a.dds", pixel_format="DXT5")
        assert largest_error(load_clip(tmp_path / "a.dds"), flat_colours(1, 4)) <= 8

    @pytest.mark.parametrize("channels", [1, 3, 4])
    @pytest.mark.parametrize("depth", [np.uint8, np.uint16])
    def test_psd_at_its_full_depth(self, tmp_path, depth, channels):
        samples = LEVELS[..., :channels].astype(depth)
        image = loaded(write_psd(tmp_path / "a.psd", samples))
        np.testing.assert_array_equal((image[..., :channels] * np.iinfo(depth).max).round(), samples)

    def test_photoshops_white_is_taken_out_of_transparency(self, tmp_path):
        over_white = np.tile(np.uint8([173, 193, 213, 102]), (2, 2, 1))
        np.testing.assert_allclose(
            loaded(write_psd(tmp_path / "a.psd", over_white))[0, 0] * 255, [50, 100, 150, 102], 1e-5
        )

    def test_a_psd_without_its_merged_picture(self, tmp_path):
        data = write_psd(tmp_path / "a.psd", np.full((2, 2, 3), 255, np.uint8)).read_bytes()
        version = b"8BIM" + struct.pack(">HHII?IIIx", 1057, 0, 17, 1, False, 0, 0, 1)
        (tmp_path / "a.psd").write_bytes(data[:30] + struct.pack(">I", len(version)) + version + data[34:])
        with pytest.raises(InputError, match="Maximize Compatibility"):
            load_image(tmp_path / "a.psd")

    def test_a_deep_tiff_and_a_premultiplied_one(self, tmp_path):
        colour = LEVELS[..., :3].astype(np.uint16)
        np.testing.assert_array_equal(
            (loaded(write_with_oiio(tmp_path / "a.tif", colour))[..., :3] * 65535).round(), colour
        )
        premultiplied = np.tile(np.uint8([20, 40, 60, 102]), (2, 2, 1))
        image = loaded(write_with_oiio(tmp_path / "b.tif", premultiplied))
        np.testing.assert_allclose(image[0, 0] * 255, [50, 100, 150, 102], atol=1e-3)

    def test_an_exr_is_premultiplied_linear_light(self, tmp_path):
        straight = (LEVELS / 65535).astype(np.float32)
        stored = np.concatenate([decoded(straight[..., :3]) * straight[..., 3:], straight[..., 3:]], 2)
        stored[0, 0], straight[0, 0] = (7, 0, -1, 1), (1, 0, 0, 1)
        np.testing.assert_allclose(loaded(write_with_oiio(tmp_path / "a.exr", stored)), straight, atol=1e-5)

    def test_an_exr_that_stores_part_of_its_frame(self, tmp_path):
        path = write_with_oiio(
            tmp_path / "a.exr", np.ones((2, 3, 4), np.float32), x=1, y=2, full_width=6, full_height=5
        )
        np.testing.assert_array_equal(loaded(path)[..., 3], np.pad(np.ones((2, 3)), ((2, 1), (1, 2))))

    def test_frames_in_each_format_and_on_pages(self, tmp_path):
        frames = speckle(4)
        write_folder(tmp_path / "mixed", frames[:2], "{}.tif")
        write_psd(tmp_path / "mixed" / "3.psd", frames[2])
        write_with_oiio(tmp_path / "mixed" / "4.exr", decoded(frames[3] / 255).astype(np.float32))
        assert largest_error(load_clip(tmp_path / "mixed"), frames) == 0
        assert largest_error(load_clip(write_animation(tmp_path / "pages.tif", frames)), frames) == 0

    def test_what_cannot_be_read_says_why(self, tmp_path):
        Image.new("LAB", (4, 4)).save(tmp_path / "lab.tif")
        Image.fromarray(np.full((4, 4), 200, np.float32)).save(tmp_path / "heights.tif")
        write_with_oiio(tmp_path / "passes.exr", np.ones((2, 2, 2), np.float32), channelnames=("depth.Z", "mist.Z"))
        write_with_oiio(tmp_path / "nan.exr", np.full((2, 2, 3), np.nan, np.float32))
        for name, cause in {
            "lab.tif": "Lab",
            "heights.tif": "200",
            "passes.exr": "mist.Z",
            "nan.exr": "numbers",
        }.items():
            with pytest.raises(InputError, match=f"{name}.*{cause}"):
                load_image(tmp_path / name)

    @pytest.mark.parametrize("name", ["a.tif", "a.psd", "a.exr", "a.dds"])
    def test_one_cut_short(self, tmp_path, name, capfd):
        samples, path = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), tmp_path / name
        writers = {".psd": write_psd, ".exr": write_with_oiio}
        writers.get(path.suffix, lambda path, samples: Image.fromarray(samples).save(path))(path, samples)
        path.write_bytes(path.read_bytes()[:6000])
        with pytest.raises(InputError, match=name):
            load_image(path)
        assert capfd.readouterr() == ("", "")


class TestNames:
    def folder(self, tmp_path, names):
        for level, name in enumerate(names):
            Image.new("L", (2, 2), level).save(tmp_path / (name if name.endswith("jpg") else f"{name}.png"))
        return tmp_path

    @pytest.mark.parametrize(
        ("names", "fps", "times"),
        [
            (["t_0.0", "t_0.04", "t_0.08", "t_0.12", "t_0.16", "t_0.2"], 25, [0, 0.04, 0.08, 0.12, 0.16, 0.2]),
            (["t_0.04", "t_0.2", "t_1"], None, [0, 0.16, 0.96]),
            (["0,25s", "0,5s", "1,0s"], None, [0, 0.25, 0.75]),
            (["t_-0.5", "t_-0.25", "t_0", "t_0.25"], None, [0, 0.25, 0.5, 0.75]),
            (["burn 0.25", "burn 0.5", "burn 0.75"], 1, [0, 1, 2]),
            (["p0.9", "p1.0", "p1.1"], 1, [0, 1, 2]),
            (["take1.8", "take1.9", "take1.10", "take1.11"], 1, [0, 1, 2, 3]),
            ([f"v2.{n}" for n in range(1, 12)], 1, list(range(11))),
            (["shot.v1.0098", "shot.v1.0099", "shot.v1.0101"], 1, [0, 1, 3]),
            (["f-1", "f-2", "f-3", "f-7", "f-8"], 2, [0, 0.5, 1, 3, 3.5]),
            (["f -1", "f -2", "f -3"], 1, [0, 1, 2]),
            (["f_0", "f_10", "f_20", "f_40"], 1, [0, 1, 2, 4]),
            (["0ms", "33ms", "67ms", "100ms"], 1, [0, 1, 2, 3]),
            (["a1", "a2", "b1", "b10"], 1, [0, 1, 2, 3]),
            (["shot", "shot (2)", "shot (3)"], 1, [0, 1, 2]),
        ],
    )
    def test_order_and_pace(self, tmp_path, names, fps, times):
        clip = load_clip(self.folder(tmp_path, names), fps=fps)
        assert pixels(clip)[:, 0, 0, 0].tolist() == list(range(len(names)))
        assert clip.times == pytest.approx(times)

    def test_missing_frames_are_told_and_companions_passed_over(self, tmp_path):
        clip = load_clip(self.folder(tmp_path, ["f1", "f2", "f5", "f6", "preview.jpg"]))
        assert (len(clip), clip.notes) == (4, ["frames are missing (2 after f2.png), and the others keep their times"])

    @pytest.mark.parametrize(
        ("names", "message"),
        [
            (["k1.2", "k1.13", "k1.7"], "order is ambiguous"),
            (["f1", "f01", "f2"], "same number as"),
            (["f1", "f2", "f1.jpg"], "same number as"),
            (["f1", "f2", "noise"], "noise.png: it is not numbered"),
            (["k0", "k10", "k25"], r"unevenly \(0, 10, 25\).*--times"),
        ],
    )
    def test_an_ambiguity_is_named(self, tmp_path, names, message):
        with pytest.raises(InputError, match=message):
            load_clip(self.folder(tmp_path, names), fps=25)

    def test_given_times_settle_uneven_numbers(self, tmp_path):
        assert load_clip(self.folder(tmp_path, ["k0", "k10", "k25"]), times=[0, 1, 4]).times == (0, 1, 4)


def encode(path, frames, codec, pix_fmt="yuv420p", set_up=lambda stream: None, ticks=None, **options):
    """At 25 frames a second, which every container can hold."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = *frames.shape[1:3], pix_fmt
        set_up(stream)
        for tick, frame in zip(ticks or range(len(frames)), frames):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24").reformat(format=pix_fmt)
            picture.pts, picture.time_base = tick, Fraction(1, 25)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


class TestVideos:
    @pytest.mark.parametrize(
        ("name", "codec", "pix_fmt"),
        [
            ("a.avi", "libx264", "yuv420p"),
            ("a.AVI", "mpeg4", "yuv420p"),
            ("a.avi", "mjpeg", "yuvj420p"),
            ("a.avi", "rawvideo", "bgr24"),
            ("a.avi", "ffv1", "bgr0"),
            ("a.wmv", "wmv2", "yuv420p"),
            ("a.flv", "libx264", "yuv420p"),
            ("a.ts", "libx264", "yuv420p"),
            ("a.mpg", "mpeg2video", "yuv420p"),
            ("a.mxf", "mpeg2video", "yuv420p"),
            ("a.ogv", "libvpx", "yuv420p"),
            ("a.ivf", "libvpx-vp9", "yuv420p"),
            ("a.nut", "ffv1", "yuv420p"),
            ("a.y4m", "rawvideo", "yuv420p"),
        ],
    )
    def test_plain_containers(self, tmp_path, name, codec, pix_fmt):
        frames = flat_colours(40)
        options = {"crf": "4"} if "vpx" in codec else {"qmax": "3"}
        options |= {"bf": "2"} if codec in ("libx264", "mpeg4", "mpeg2video") else {}
        path = encode(tmp_path / name, frames, codec, pix_fmt, **options)
        assert largest_error(load_clip(path, frames=[33, 39]), frames[[33, 39]]) <= 6
        assert largest_error(load_clip(path), frames) <= 6
        assert load_clip(path).times == pytest.approx(np.arange(40) / 25)

    def test_an_avi_that_dropped_frames_keeps_its_times(self, tmp_path):
        path = encode(tmp_path / "a.avi", flat_colours(4), "mjpeg", "yuvj420p", ticks=[0, 1, 5, 6])
        assert load_clip(path).times == pytest.approx([0, 0.04, 0.2, 0.24])

    @pytest.mark.parametrize("kept", [0.5, 0.85])
    def test_an_avi_cut_short(self, tmp_path, kept):
        path = encode(tmp_path / "a.avi", flat_colours(30), "rawvideo", "bgr24")
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
        with pytest.raises(InputError, match="cut short"):
            load_clip(path)

    @pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
    def test_a_delay_of_ten_milliseconds_is_a_tenth(self, tmp_path, name):
        path = write_animation(tmp_path / name, speckle(), duration=[10, 20, 0, 10, 50])
        assert load_clip(path).times == pytest.approx([0, 0.1, 0.12, 0.22, 0.32])

    @pytest.mark.parametrize("turns", range(4))
    @pytest.mark.parametrize("flip", ["hflip", "vflip"])
    def test_a_mirrored_display_matrix(self, tmp_path, turns, flip):
        def set_up(stream):
            stream.set_display_rotation(90 * turns, **{flip: True})

        shown = np.flip(np.rot90(speckle(), turns, (1, 2)), 2 if flip == "hflip" else 1)
        assert largest_error(load_clip(encode(tmp_path / "a.mov", speckle(), "qtrle", "rgb24", set_up)), shown) == 0

    @pytest.mark.parametrize(("aspect", "width"), [(Fraction(2), 96), (Fraction(2, 3), 32)])
    @pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
    def test_pixels_that_are_not_square(self, tmp_path, name, aspect, width):
        def set_up(stream):
            stream.codec_context.sample_aspect_ratio = aspect

        frames = np.zeros((2, 32, 48, 3), np.uint8)
        frames[:, :, 12:24] = 255
        bright = pixels(load_clip(encode(tmp_path / name, frames, "libx264", set_up=set_up)))[0, ..., 0] > 127
        assert bright.shape == (32, width)
        assert np.flatnonzero(bright[5]).tolist() == list(range(width // 4, width // 2))

    @pytest.mark.parametrize("order", ["tff", "bff"])
    @pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
    def test_an_interlaced_frame_shows_its_first_field(self, tmp_path, name, order):
        moments = np.zeros((48, 32, 224, 3), np.uint8)
        for index, moment in enumerate(moments):
            moment[:, 4 * index : 4 * index + 24] = 255
        woven, later = moments[::2].copy(), slice(order == "tff", None, 2)
        woven[:, later] = moments[1::2, later]
        file = io.BytesIO()
        with av.open(file, "w", "mp4" if name == "a.mp4" else "mpegts") as container:
            stream = container.add_stream("libx264", 25, {"crf": "2", "flags": "+ildct"})
            stream.cctx.height, stream.cctx.width = 32, 224
            graph = av.filter.Graph()
            source = graph.add_buffer(width=224, height=32, format="rgb24", time_base=Fraction(1, 25))
            graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
            for frame in woven:
                graph.push(av.VideoFrame.from_ndarray(frame, "rgb24"))
                container.mux(stream.encode(graph.pull()))
            container.mux(stream.encode())
        (tmp_path / name).write_bytes(file.getvalue())
        for frames in slice(None), slice(20, 23):
            assert largest_error(load_clip(tmp_path / name, frames=frames), moments[::2][frames]) < 40

    @pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
    def test_hdr_is_refused_by_name(self, tmp_path, transfer, name):
        def set_up(stream):
            stream.codec_context.color_trc = transfer

        with pytest.raises(InputError, match=rf"HDR video \({name}\)"):
            load_clip(encode(tmp_path / "a.mp4", flat_colours(), "libx264", "yuv420p10le", set_up))

    @pytest.mark.parametrize("name", ["list.avi", "list.ts", "list.m3u8"])
    def test_a_playlist_is_refused_under_any_name(self, tmp_path, monkeypatch, name):
        monkeypatch.chdir(tmp_path)
        write_video(tmp_path / "real.ts", flat_colours())
        (tmp_path / name).write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n")
        with pytest.raises(InputError, match=name):
            load_clip(name)
