import io
import sys
import traceback

import numpy as np
import pytest
from PIL import Image

from mwr import Batcher, ImageError, load_image
from mwr.data.images import dicom as module
from mwr.data.images.folders import images_under
from mwr.data.video.reading import is_stream, read_frames
from tests.data.images.test_loading import PICTURE, PIXELS, saved
from tests.support import evaluation, json_lines, listed, mwr

pydicom = pytest.importorskip("pydicom")

PATIENT = "Doe^Jane"
GREY = np.arange(256).reshape(8, 32)
TWELVE = np.uint16(np.round(GREY * 4095 / 255))


def item(**tags):
    data = pydicom.Dataset()
    data.update(tags)
    return data


def dataset(pixels, kind="MONOCHROME2", bits=12, **tags):
    data = item(PatientName=PATIENT, SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    data.set_pixel_data(np.ascontiguousarray(pixels), kind, min(bits, 8 * pixels.itemsize))
    data.update(tags)
    return data


def written(data, syntax=None):
    data.file_meta.TransferSyntaxUID = syntax or data.file_meta.TransferSyntaxUID
    data.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def dicom(*arguments, **tags):
    return written(dataset(*arguments, **tags))


def table(first, bits, values):
    data = item()
    data.add_new("LUTDescriptor", "US", [len(values), first, bits])
    data.add_new("LUTData", "OW", np.uint16(values).tobytes())
    return [data]


def bare(implicit):
    data = dataset(TWELVE)
    del data.file_meta
    data.save_as(file := io.BytesIO(), implicit_vr=implicit, little_endian=True)
    return file.getvalue()


def compressed():
    (data := dataset(TWELVE)).compress(pydicom.uid.RLELossless)
    return written(data)


def encapsulated(syntax, content):
    data = dataset(np.uint8(GREY), PixelData=pydicom.encaps.encapsulate([content]))
    return written(data, syntax)


WINDOW = {"WindowCenter": 1128, "WindowWidth": 256}
RESCALE = {"RescaleSlope": 0.5, "RescaleIntercept": -1000}
WINDOWED, RESCALED = np.uint16(GREY + 1000), np.uint16(2 * GREY + 4000)
SIGMOID = 2000 - 200 * np.log(255 / GREY.clip(0.3, 254.7) - 1)
FORMS = {
    "12 bits": lambda: dicom(TWELVE),
    "8 bits": lambda: dicom(np.uint8(GREY)),
    "inverted": lambda: dicom(4095 - TWELVE, "MONOCHROME1"),
    "said twice": lambda: dicom(4095 - TWELVE, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "inverse shape": lambda: dicom(4095 - TWELVE, PresentationLUTShape="INVERSE"),
    "12 of 16 bits": lambda: dicom(TWELVE, bits=16),
    "signed": lambda: dicom(np.int16(TWELVE) - 2048),
    "falling": lambda: dicom(4095 - TWELVE, RescaleSlope=-1, RescaleIntercept=0),
    "empty window": lambda: dicom(TWELVE, WindowCenter=None, WindowWidth=None),
    "windows": lambda: dicom(WINDOWED, WindowCenter=[1128, 9], WindowWidth=[256, 9]),
    "inverted window": lambda: dicom(2255 - WINDOWED, "MONOCHROME1", **WINDOW),
    "rescaled": lambda: dicom(RESCALED, bits=16, **RESCALE, **WINDOW),
    "sigmoid": lambda: dicom(
        np.uint16(SIGMOID), WindowCenter=2000, WindowWidth=800, VOILUTFunction="SIGMOID"
    ),
    "table": lambda: dicom(2255 - WINDOWED, VOILUTSequence=table(1000, 12, TWELVE.ravel()[::-1])),
    "modality's table": lambda: dicom(
        np.uint8(255 - GREY), ModalityLUTSequence=table(0, 16, range(1255, 999, -1)), **WINDOW
    ),
    "enhanced": lambda: dicom(
        RESCALED // 2,
        SharedFunctionalGroupsSequence=[
            item(PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1000)])
        ],
        PerFrameFunctionalGroupsSequence=[item(FrameVOILUTSequence=[item(**WINDOW)])],
    ),
    "no preamble": lambda: dicom(TWELVE)[132:],
    "bare, implicit": lambda: bare(True),
    "bare, explicit": lambda: bare(False),
    "also a TIFF": lambda: b"II*\0" + dicom(TWELVE)[4:],
    "deflated": lambda: written(dataset(TWELVE), pydicom.uid.DeflatedExplicitVRLittleEndian),
    "RLE": compressed,
    "JPEG 2000": lambda: encapsulated(
        pydicom.uid.JPEG2000Lossless, saved(Image.fromarray(np.uint8(GREY)), "JPEG2000")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_grey_in_any_form(form):
    assert np.abs(np.asarray(load_image(FORMS[form]()), int) - GREY[..., None]).max() <= 1


def test_a_window_cuts_off_and_a_dull_picture_stays_dull():
    narrow = np.asarray(load_image(dicom(WINDOWED, WindowCenter=1128, WindowWidth=2)))
    assert np.array_equal(narrow[..., 0], 255 * (GREY >= 128))
    assert load_image(dicom(TWELVE.clip(803, 3212))).getextrema()[0] == (50, 200)


def palette():
    indexed, tags = PICTURE.quantize(), {}
    data = dataset(np.asarray(indexed), "PALETTE COLOR")
    for at, name in enumerate(("Red", "Green", "Blue")):
        levels = 257 * np.uint16(indexed.getpalette()[at::3])
        data.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [len(levels), 0, 16])
        tags[f"{name}PaletteColorLookupTableData"] = levels.tobytes()
    data.update(tags)
    return written(data)


COLOURS = {
    "RGB": lambda: dicom(PIXELS, "RGB"),
    "16 bits": lambda: dicom(257 * np.uint16(PIXELS), "RGB", 16),
    "YBR": lambda: dicom(np.asarray(PICTURE.convert("YCbCr")), "YBR_FULL"),
    "palette": palette,
}


@pytest.mark.parametrize("form", COLOURS)
def test_colours(form):
    assert np.abs(np.asarray(load_image(COLOURS[form]()), int) - PIXELS).max() <= 3


@pytest.mark.parametrize("name", ["a.dcm", "IM0001", "1.2.840.77"])
def test_frames_are_pages(tmp_path, name, model):
    (path := tmp_path / name).write_bytes(dicom(np.stack([TWELVE, 4095 - TWELVE])))
    assert is_stream(str(path)) and load_image(path).getpixel((0, 0)) == (0, 0, 0)
    found = [(f.picture.image().getpixel((0, 0))[0], f.page) for f in read_frames(str(path))]
    assert found == [(0, True), (255, True)]
    with pytest.raises(ImageError, match="predict_video"):
        model.predict(path)
    with Batcher(model) as batcher:
        assert len(batcher.submit_all([path.read_bytes()], frames=True)[0].result()) == 2


def test_commands_take_it_with_or_without_a_suffix(bundle, pictures, tmp_path):
    for path, name in zip(pictures[::13], ("a.DCM", "b", "c.ima", "d.1"), strict=True):
        (folder := tmp_path / "all" / path.parent.name).mkdir(parents=True)
        (folder / name).write_bytes(dicom(np.asarray(load_image(path)), "RGB"))
    (folder / "DICOMDIR").write_bytes(dicom(TWELVE, Rows=None))
    said = mwr("predict", bundle, tmp_path / "all", *pictures[::13], "--format", "jsonl")
    values = [row["value"] for row in json_lines(said.stdout)]
    assert values[:4] == pytest.approx(values[4:], abs=1e-3) and "DICOMDIR" in said.stderr
    assert "Doe" not in said.output
    labels = listed(tmp_path / "a.csv", tmp_path / "all", lambda p: p.parent.name, "*/[a-d]*")
    assert evaluation(bundle, labels)["mae"] == evaluation(bundle, tmp_path / "all")["mae"] < 1


def misplaced():
    return dicom(TWELVE, WindowCenter="12345678", WindowWidth=9).replace(b"12345678", b"Doe^Jane")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: dicom(TWELVE)[:-99], "cut or damaged"),
        (misplaced, "cut or damaged"),
        (lambda: dicom(TWELVE, Rows=None), "no picture"),
        (lambda: dicom(TWELVE, Rows=60_000, Columns=60_000), "limit"),
        (lambda: encapsulated(pydicom.uid.JPEGLSLossless, bytes(8)), "JPEG-LS.*pylibjpeg"),
        (lambda: encapsulated(pydicom.uid.MPEG2MPML, bytes(8)), "MPEG2"),
    ],
)
def test_errors_name_the_cause_and_no_patient(make, cause):
    with pytest.raises(ImageError, match=cause) as caught:
        load_image(make())
    assert "Doe" not in "".join(traceback.format_exception(caught.value))


def test_a_small_file_cannot_inflate_without_bound(monkeypatch):
    monkeypatch.setattr(module, "_MOST_INFLATED", 500)
    with pytest.raises(ImageError, match="inflates past"):
        load_image(FORMS["deflated"]())


def test_without_the_extra_one_line_names_it(tmp_path, monkeypatch, caplog):
    for name in ("a.dcm", "b", "c"):
        (tmp_path / name).write_bytes(dicom(TWELVE))
    monkeypatch.setitem(sys.modules, "pydicom", None)
    (path,) = images_under(tmp_path)
    (line,) = caplog.messages
    assert "2 files" in line and line.endswith("mwr-deploy[dicom]") and not is_stream(str(path))
    with pytest.raises(ImageError, match=r"^this is a DICOM file.*mwr-deploy\[dicom\]$"):
        load_image(path)
