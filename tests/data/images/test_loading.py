import base64
import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from mwr import ImageError, MWRError, Predictor
from mwr.data.images.loading import MAX_PIXELS, load_image
from tests.support import mwr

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


def test_open_files_and_data_uris(tmp_path):
    content = saved(PICTURE, "PNG")
    (tmp_path / "a.png").write_bytes(content)
    just_written = io.BytesIO()
    just_written.write(content)
    with open(tmp_path / "a.png", "rb") as file, open(tmp_path / "a.png") as text:
        uri = "data:image/png;base64," + base64.b64encode(content).decode()
        for source in (file, file, io.BytesIO(content), just_written, uri):
            assert np.array_equal(load_image(source), PIXELS)
        with pytest.raises(ImageError, match="open as text"):
            load_image(text)
    with pytest.raises(ImageError, match="closed"):
        load_image(file)


def test_a_tensor_with_its_channels_first_or_last(model, pictures):
    torch = pytest.importorskip("torch")
    last = torch.from_numpy(np.stack([np.array(load_image(path)) for path in pictures[::10]]))
    first = last.permute(0, 3, 1, 2).contiguous()
    assert np.array_equal(load_image(first[0]), last[0])
    expected = model.predict_batch(pictures[::10])
    assert model.predict_batch(first) == model.predict_batch(list(last)) == expected
    with pytest.raises(ImageError, match="float32"):
        model.predict(first[0].float())


def test_a_generator_may_close_each_file(model, pictures):
    def files():
        for path in pictures:
            with path.open("rb") as file:
                yield file

    assert list(model.predict_stream(files())) == model.predict_batch(pictures)
    with pytest.raises(ImageError, match="got one"):
        model.predict_batch(io.BytesIO(b"an image"))


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize("start", ["", "data:image/png;base64,AAAA", "https://", "data:*"])
def test_no_message_gives_back_a_long_input(model, bundle, encode, start):
    text = start + encode(np.random.default_rng(0).bytes(12_000)).decode()
    calls = [model.predict, lambda text: model.predict_batch([text]), Predictor]
    for call in [*calls, lambda text: Predictor(bundle, precision=text.replace("\n", ""))]:
        with pytest.raises(MWRError) as caught:
            call(text)
        assert len(str(caught.value)) < 250
    assert len(mwr("predict", bundle, text, fails=True).output) < 500
    assert len(mwr("eval", bundle, text.replace("\n", ""), fails=True).output) < 500


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(options):
    content = saved(PICTURE, "JPEG", **options)
    for lost in (1, 2):
        assert load_image(content[:-lost]) == load_image(content)
    for lost in range(4, 90):
        with pytest.raises(ImageError, match="cut"):
            load_image(content[:-lost])


@pytest.mark.parametrize("brand", [b"avis", b"mif1"])
def test_avif_of_other_brands(brand):
    frames = {"save_all": True, "append_images": [PICTURE]} if brand == b"avis" else {}
    content = saved(Image.new("RGB", (32, 24), (200, 100, 50)), "AVIF", **frames)
    image = load_image(content[:8] + brand + content[12:])
    assert image.getpixel((9, 9)) == pytest.approx((200, 100, 50), abs=4)
