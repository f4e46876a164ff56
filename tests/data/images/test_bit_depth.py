import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from mwr import ImageError, InputError, Predictor
from mwr.data.images.loading import load_image
from tests.conftest import SMALL
from tests.data.images.test_loading import saved
from tests.support import evaluation, mwr, needs_torch, refusal

COLOUR = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
GREY = COLOUR[..., 0]


def widened(pixels, bits):
    return (pixels.astype(np.uint16) << (bits - 8)) | (bits > 8)


def png(pixels, significant=None):
    content = cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()
    if not significant:
        return content
    chunk = b"sBIT" + bytes([significant] * np.atleast_3d(pixels).shape[2])
    whole = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return content[:33] + whole + content[33:]


def assert_shows(image, pixels):
    assert np.array_equal(image, np.broadcast_to(np.atleast_3d(pixels), COLOUR.shape))


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_significant_bits_come_from_the_file_or_from_the_user(pixels, bits):
    low = widened(pixels, bits)
    assert_shows(load_image(png(low, bits)), pixels)
    assert_shows(load_image(png(widened(pixels, 16), bits)), pixels)
    for silent in (png(low), low):
        assert_shows(load_image(silent, bits=bits), pixels)
        with pytest.raises(ImageError, match=f"nearly black.*--bits {bits}"):
            load_image(silent)
        assert np.max(load_image(silent, bits=16)) < 64


def test_tiff_and_pgm_state_their_range():
    low = widened(GREY, 12)
    assert_shows(load_image(saved(Image.fromarray(low), "TIFF", tiffinfo={281: 4095})), GREY)
    pgm = b"P5 32 24 4095\n" + low.astype(">u2").tobytes()
    for bits in (None, 12):
        assert_shows(load_image(pgm, bits=bits), GREY)


def test_what_fills_its_range_or_has_8_bits_is_left_alone():
    dark = GREY // 16
    assert_shows(load_image(png(dark.astype(np.uint16) * 257)), dark)
    assert_shows(load_image(png(dark), bits=12), dark)
    with pytest.raises(ImageError, match="uses 16 bits, more than --bits 12"):
        load_image(png(widened(GREY, 16)), bits=12)
    with pytest.raises(InputError, match="from 8 to 16"):
        load_image(GREY, bits=4)


@needs_torch
def test_a_bundle_reads_as_its_training_did(glasses, tmp_path):
    for path in (glasses / "few").glob("*/*.png"):
        (folder := tmp_path / "scans" / path.parent.name).mkdir(parents=True, exist_ok=True)
        grey = np.asarray(Image.open(path).convert("L"))
        (folder / path.name).write_bytes(png(widened(grey, 12)))
    train = ("train", tmp_path / "scans", "--out", tmp_path / "run", *SMALL, "--epochs", 1)
    assert "--bits 12" in refusal(*train)
    mwr(*train, "--bits", 12)
    mwr("export", tmp_path / "run", "--out", tmp_path / "b.mwr", "--precision", "fp32")
    with Predictor(tmp_path / "b.mwr", "cpu") as model:
        assert model.predict(folder / path.name) == model.predict(grey)
    assert evaluation(tmp_path / "b.mwr", tmp_path / "scans")["count"] == 30


def test_the_option_of_a_prediction(bundle, model):
    with Predictor(bundle, "cpu", precision="fp32", bits=12) as wide:
        assert wide.predict(png(widened(GREY, 12))) == model.predict(GREY)
