"""Pictures and videos whose files say how they are to be shown."""

import io
import struct
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin

from mwr import ImageError, load_image
from mwr.data.images.folders import images_under
from mwr.data.video.reading import is_stream, read_frames
from tests.clips import av, writes_rotation
from tests.data.images.test_loading import GREY, PICTURE, PIXELS, saved
from tests.support import portrait

SHOWN = np.asarray(portrait(128).crop((0, 0, 128, 96)))


def with_swapped_primaries():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_colour_profile_is_applied_once(mode):
    stored = Image.fromarray(PIXELS[..., ::-1])
    stored = stored.quantize() if mode == "P" else stored.convert(mode)
    content = saved(stored, "PNG", icc_profile=with_swapped_primaries())
    for image in (load_image(content), load_image(load_image(Image.open(io.BytesIO(content))))):
        assert np.abs(np.asarray(image, int) - PIXELS).max() <= 2


def test_a_broken_profile_is_ignored():
    assert np.array_equal(load_image(saved(PICTURE, "PNG", icc_profile=b"none")), PIXELS)


def with_tag(content, tag, value):
    at = content.index(struct.pack("<HH", tag, 3)) + 8
    return content[:at] + struct.pack("<H", value) + content[at + 2 :]


def test_a_tiff_whose_zero_is_white():
    content = saved(Image.fromarray(65535 - GREY.astype(np.uint16) * 257), "TIFF")
    assert np.array_equal(np.asarray(load_image(with_tag(content, 262, 0)))[..., 0], GREY)


@pytest.mark.parametrize("value", [-1000, 100_000])
def test_signed_and_wide_values_are_not_clipped(value):
    image = Image.fromarray(np.where(GREY, 30_000, value).astype(np.int32))
    for source in (image, saved(image, "TIFF")):
        with pytest.raises(ImageError, match=f"signed or 32-bit values.* {value}"):
            load_image(source)


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_mistyped_exif_tag(turn):
    exif = Image.Exif()
    exif[274], exif[305] = turn, "text"
    content = saved(PICTURE, "JPEG", exif=exif)
    mistyped = content.replace(b"\x01\x31\x00\x02", b"\x01\x1a\x00\x02")  # Now a resolution.
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert mistyped != content and np.array_equal(load_image(load_image(mistyped)), expected)


def floats():
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[339] = 3
    return saved(PICTURE, "TIFF", tiffinfo=tags)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xff\x0a" + bytes(99), "JPEG XL"),
        (b"%PDF-1.4" + bytes(99), "Portable"),
        (floats(), "floating"),
    ],
    ids=["jxl", "pdf", "floats"],
)
def test_a_format_that_cannot_be_read_is_named(content, cause):
    with pytest.raises(ImageError, match=cause) as caught:
        load_image(content)
    assert "damaged" not in str(caught.value)


def test_a_folder_gives_what_can_be_read_and_counts_the_rest(tmp_path, caplog):
    for name, kind in {"a.mpo": "MPO", "b.jp2": "JPEG2000", "c": "PNG", "d.bin": "JPEG"}.items():
        PICTURE.save(tmp_path / name, kind)
    for name in ("e.jxl", "f.txt", ".hidden"):
        (tmp_path / name).write_bytes(b"\xff\x0a")
    assert [load_image(path).size for path in images_under(tmp_path)] == [PICTURE.size] * 4
    assert "passed over 2 files, such as e.jxl" in caplog.text


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_every_frame(tmp_path, suffix):
    first, *others = (Image.new("L", (9, 9), level) for level in (0, 100, 200))
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=others, duration=40)
    first.save(still := tmp_path / f"still.{suffix}")
    assert is_stream(str(path)) and not is_stream(str(still))
    found = [(f.picture.image().getpixel((0, 0))[0], f.time) for f in read_frames(str(path))]
    step = 1 if suffix == "tif" else 0.04
    assert found == [(pytest.approx(100 * n, abs=2), n * step) for n in range(3)]


def frames_of(path, pictures, prepare=lambda stream: None, every=1, **options):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=25, options={"crf": "4", **options})
        stream.height, stream.width = pictures[0].shape[:2]
        prepare(stream)
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return [np.asarray(each.picture.image(), int) for each in read_frames(str(path), every)]


def test_pixels_that_are_not_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    narrow = np.asarray(Image.fromarray(SHOWN).resize((64, 96)))
    (found,) = frames_of(tmp_path / "a.mp4", [narrow], widen)
    assert np.abs(found - Image.fromarray(narrow).resize((128, 96))).mean() < 6


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turn", range(4))
@writes_rotation
def test_the_display_matrix(tmp_path, turn, mirror):
    stored = np.rot90(SHOWN[:, ::-1] if mirror else SHOWN, -turn)
    (found,) = frames_of(
        tmp_path / "a.mp4",
        [stored],
        lambda stream: stream.set_display_rotation(90 * turn, hflip=mirror),
    )
    assert np.abs(found - SHOWN).mean() < 4


def test_interlacing(tmp_path):
    fields = [np.roll(SHOWN, 6 * n, axis=1) for n in range(10)]
    woven = [
        np.where(np.arange(96)[:, None, None] % 2, *fields[n : n + 2][::-1])
        for n in range(0, 10, 2)
    ]
    found = frames_of(tmp_path / "a.mp4", woven, every=2, **{"x264-params": "bff=1"})
    errors = [np.abs(each - field).mean() for each, field in zip(found, fields[1::4], strict=True)]
    assert max(errors) < np.abs(woven[0].astype(int) - fields[0]).mean() / 2


@pytest.mark.parametrize("curve", [16, 18], ids=["PQ", "HLG"])
def test_hdr(tmp_path, curve):
    """White is at 203 nits, as BT.2408 has it."""
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    light = (SHOWN / 255) ** 2.4 @ np.transpose(to_2020)
    y, scene = (light * 0.0203) ** 0.1593, (light * 0.203) ** (1 / 1.2)
    pq = ((0.8359 + 18.8516 * y) / (1 + 18.6875 * y)) ** 78.84
    hlg = np.where(
        scene < 1 / 12,
        np.sqrt(3 * scene),
        0.1788 * np.log((12 * scene - 0.2847).clip(1e-6)) + 0.5599,
    )
    stored = np.uint8(255 * (pq if curve == 16 else hlg))

    def tag(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = curve, 9

    (found,) = frames_of(tmp_path / "a.mov", [stored], tag)
    assert np.abs(found - SHOWN).mean() < np.abs(stored.astype(int) - SHOWN).mean() / 2
