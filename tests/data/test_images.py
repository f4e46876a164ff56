import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from mwr import ImageError
from mwr.data.images import MAX_PIXELS, load_image

PIXELS = np.random.default_rng(0).integers(0, 4, (24, 32, 3), np.uint8) * 80
PICTURE = Image.fromarray(PIXELS)
GREY = PIXELS[..., 0]


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(PICTURE.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)


FORMS = {
    "array": lambda: PIXELS,
    "strided array": lambda: np.asfortranarray(PIXELS),
    "16-bit array": lambda: PIXELS.astype(np.uint16) * 257,
    "PIL": lambda: PICTURE,
    "PNG": lambda: saved(PICTURE, "PNG"),
    "BMP": lambda: saved(PICTURE, "BMP"),
    "TIFF": lambda: saved(PICTURE, "TIFF"),
    "WebP": lambda: saved(PICTURE, "WEBP", lossless=True),
    "palette": lambda: saved(PICTURE.quantize(), "PNG"),
    "alpha": lambda: saved(PICTURE.convert("RGBA"), "PNG"),
    "CMYK": lambda: saved(PICTURE.convert("CMYK"), "TIFF"),
    "EXIF": turned,
    "EXIF in PIL": lambda: Image.open(io.BytesIO(turned())),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_pixels_in_any_form(form):
    assert np.array_equal(load_image(FORMS[form]()), PIXELS)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("pixels", [GREY, GREY.astype(np.uint16) * 257])
def test_grey(pixels, format):
    assert np.array_equal(load_image(saved(Image.fromarray(pixels), format)), np.dstack([GREY] * 3))


def test_bgr_and_transparency():
    assert np.array_equal(load_image(PIXELS[..., ::-1], bgr=True), PIXELS)
    assert load_image(np.zeros((2, 2, 4), np.uint8)).getpixel((0, 0)) == (255, 255, 255)


def test_the_content_decides_and_not_the_name(tmp_path):
    path = tmp_path / "日本 [1].jpg"
    path.write_bytes(saved(PICTURE, "PNG"))
    assert np.array_equal(load_image(path), PIXELS)


def test_heic():
    pytest.importorskip("pillow_heif").register_heif_opener()
    image = load_image(saved(Image.new("RGB", (64, 48), (200, 100, 50)), "HEIF"))
    assert image.size == (64, 48)
    assert image.getpixel((9, 9)) == pytest.approx((200, 100, 50), abs=4)


def test_avif():
    image = load_image(saved(Image.new("RGB", (64, 48), (200, 100, 50)), "AVIF"))
    assert image.getpixel((9, 9)) == pytest.approx((200, 100, 50), abs=4)


def test_a_large_jpeg_can_be_read_smaller():
    assert load_image(saved(PICTURE.resize((1600, 1200)), "JPEG"), at_least=256).size == (400, 300)


def claiming(side):
    data = saved(PICTURE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (PIXELS / 255, "float64"),
        (PIXELS.transpose(2, 0, 1), "channels-first"),
        (PIXELS[:0], "empty"),
        (b"", "empty"),
        (saved(PICTURE, "JPEG")[:-200], "cut"),
        (b"hello, world!", "not an image"),
        (claiming(16_000), "limit"),
        (claiming(100_000), "limit"),
        ("nowhere.png", "No such file"),
        (None, "NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_images_name_their_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        load_image(source)


def test_a_200_megapixel_photo_is_within_the_limit():
    assert 16320 * 12240 < MAX_PIXELS <= Image.MAX_IMAGE_PIXELS
