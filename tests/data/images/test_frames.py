"""Files of several frames: each is ranked, or the file is refused. None is passed over."""

import struct

import numpy as np
import pytest
from PIL import Image

from mwr import Batcher, ImageError, load_image
from mwr.data.images import loading
from mwr.data.video.reading import is_stream, read_frames
from tests.clips import write_clip
from tests.data.images.test_loading import PICTURE, saved
from tests.support import evaluation, json_lines, mwr

PLAIN = [Image.new("RGB", (48, 32), (level,) * 3) for level in (0, 100, 200)]
JPEGS = [saved(each, "JPEG") for each in PLAIN]
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8))
LARGE = saved(NOISE, "JPEG", quality=98)
PART = b"--frame\r\nContent-Type: image/jpeg\r\n\r\n"


def with_segment(jpeg, marker, content):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content + jpeg[2:]


def animation(format):
    first, *others = (each.copy() for each in PLAIN)  # Pillow keeps an encoder's settings.
    return saved(first, format, save_all=True, append_images=others)


RUNS = {
    "in a row": b"".join(JPEGS),
    "padded": bytes(200_000).join(JPEGS),
    "from HTTP": b"".join(PART + each + b"\r\n" for each in JPEGS),
    "with thumbnails": b"".join(with_segment(each, 0xE1, JPEGS[2]) for each in JPEGS),
    "with no ends": b"".join(each[:-2] for each in JPEGS),
}


def levels(frames):
    return [round(frame.picture.image().getpixel((0, 0))[0], -1) for frame in frames]


@pytest.mark.parametrize("name", ["a.mjpeg", "a.MJPG", "a.bin"])
@pytest.mark.parametrize("kind", RUNS)
def test_a_run_of_jpegs(tmp_path, kind, name):
    (path := tmp_path / name).write_bytes(RUNS[kind])
    frames = list(read_frames(str(path)))
    assert is_stream(str(path)) and levels(frames) == [0, 100, 200]
    assert [(each.time, each.page) for each in frames] == [(n / 25, False) for n in range(3)]


def test_the_suffix_is_enough_whatever_lies_around_the_frames(tmp_path):
    small = saved(PLAIN[1].resize((8, 8)), "JPEG")
    (path := tmp_path / "a.mjpeg").write_bytes(b"\1\2\3".join([JPEGS[2][99:], JPEGS[0], small]))
    assert levels(read_frames(str(path))) == [0, 100]
    write_clip(tmp_path / "a.avi", PLAIN, codec="mpeg4").replace(path)
    assert [each.time for each in read_frames(str(path))] == [0, 0.1, 0.2]
    path.write_bytes(b"nothing")
    with pytest.raises(ImageError, match="no JPEG"):
        list(read_frames(str(path)))


def test_a_broken_frame_is_an_error_after_the_others(tmp_path):
    (path := tmp_path / "a.mjpeg").write_bytes(JPEGS[0] + LARGE[:9000] + JPEGS[2] + LARGE[:9000])
    frames = []
    with pytest.raises(ImageError, match="cut or damaged, at frame 1"):
        frames += read_frames(str(path))
    assert levels(frames) == [0, 200]


XMP = b"http://ns.adobe.com/xap/1.0/\0<Container:Directory/>"
PHOTOS = {
    "MPO": animation("MPO"),
    "motion photo": JPEGS[0] + b"\0\0\0\x18ftypmp42" + JPEGS[1],
    "portrait": with_segment(JPEGS[0], 0xE1, XMP) + JPEGS[1],
    "preview": JPEGS[0] + saved(PLAIN[1].resize((24, 16)), "JPEG"),
    "depth": JPEGS[0] + saved(PLAIN[1].convert("L"), "JPEG"),
    "thumbnail": with_segment(JPEGS[0], 0xE1, JPEGS[1]),
    "trailer": JPEGS[0] + b"\xff\xd8\xff\1\2\3",
}


@pytest.mark.parametrize("kind", PHOTOS)
def test_a_photo_that_carries_more_is_one_picture(tmp_path, model, kind):
    (path := tmp_path / "photo").write_bytes(PHOTOS[kind])
    assert not is_stream(str(path)) and model.predict(path) == model.predict(JPEGS[0])


SEVERAL = {format: animation(format) for format in ("TIFF", "GIF", "PNG", "WEBP", "AVIF")}
SEVERAL |= {kind: RUNS[kind] for kind in ("in a row", "padded")}
SEVERAL |= {"large": LARGE * 3}


@pytest.mark.parametrize("kind", SEVERAL)
def test_what_ranks_one_picture_refuses_several(model, kind):
    content = SEVERAL[kind]
    with Batcher(model) as batcher:
        for call in (
            model.predict,
            model.predict_faces,
            lambda each: model.predict_batch([each]),
            lambda each: model.embed([each]),
            lambda each: batcher.submit(each).result(),
        ):
            with pytest.raises(ImageError, match="predict_video"):
                call(content)
        assert len(batcher.submit_all([content], frames=True)[0].result()) == 3
    refused, ranked = model.predict_stream([content, load_image(content)])
    assert "predict_video" in str(refused) and ranked.rank in model.ranks


@pytest.mark.parametrize("draw", [False, True])
def test_the_command_ranks_each_frame_of_a_misnamed_file(bundle, tmp_path, draw):
    for name, content in {"a": SEVERAL["GIF"], "b": JPEGS[0], "c": RUNS["in a row"]}.items():
        (tmp_path / "7").mkdir(exist_ok=True)
        (tmp_path / "7" / f"{name}.jpg").write_bytes(content)
    options = ("--format", "jsonl", *(("--draw", tmp_path / ".drawn") * draw))
    rows = json_lines(mwr("predict", bundle, tmp_path / "7", *options).stdout)
    assert [row.get("frame") for row in rows] == [0, 1, 2, None, 0, 1, 2]
    assert evaluation(bundle, tmp_path)["count"] == 3  # A list has one label for each file.


def test_an_avif_that_only_repeats_its_picture_is_a_photo(model):
    content = saved(PLAIN[0], "AVIF", save_all=True, append_images=[PLAIN[0].copy()])
    assert model.predict(content) == model.predict(load_image(content))


def test_an_ordinary_photo_is_not_searched_for_frames(model, monkeypatch):
    photos = [LARGE, JPEGS[0], saved(PICTURE, "PNG")]
    expected = model.predict_batch(list(map(load_image, photos)))
    monkeypatch.delattr(loading, "_has_frames")
    assert model.predict_batch(photos) == expected
