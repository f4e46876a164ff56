"""The file of `mwr pack --faces` in bare ONNX Runtime, beside the `Predictor`, and in a browser.

python -m benchmarks.packed DATA [BUNDLE] > benchmarks/packed.json

DATA holds appa-real/ and fgnet/. The browser needs npm and chromium.
"""

import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

import mwr
from benchmarks import release
from benchmarks.scenes import AGES
from benchmarks.web_page import browsing, installed
from mwr.data.images.loading import Pixels
from mwr.data.lists.samples import Sample, read_list
from mwr.export.packing.checking import same_face
from mwr.export.packing.running import PackedFile
from mwr.machine import processor_name, usable_cores
from mwr.method.arrays import Arrays
from mwr.onnx_runtime import import_onnxruntime

Photos = Iterable[tuple[Pixels, float]]
"""Each with its true age."""
Run = Callable[[Pixels], Arrays]

_PAGE = "examples/web/index.html"
# VmHWM is this program's own peak, where getrusage would give its parent's too.
_PEAK = """
import sys, numpy, onnxruntime
session, photo = onnxruntime.InferenceSession(sys.argv[1]), numpy.load(sys.argv[2])
for _ in range(3):
    session.run(None, {"photo": photo})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def _framed(samples: list[Sample], width: int, height: int) -> Iterator[tuple[Pixels, float]]:
    """Each crop at a seeded place, and at a tenth to four fifths of the height. Its edges are drawn
    out to fill the frame.
    """
    rng = random.Random(0)
    for sample in samples:
        side = round(0.1 * 8 ** rng.random() * height)
        x, y = rng.randrange(width - side), rng.randrange(height - side)
        crop = np.asarray(mwr.load_image(sample.path).resize((side, side)))
        around = (y, height - side - y), (x, width - side - x), (0, 0)
        yield np.pad(crop, around, "edge"), sample.rank


def _timed(work: Callable[[Pixels], Any], photo: Pixels, seconds: list[float]) -> Any:
    start, result = time.process_time(), work(photo)
    seconds.append(time.process_time() - start)
    return result


def compared(model: mwr.Predictor, run: Run, photos: Photos) -> dict[str, Any]:
    """Both take each photo in turn, decoded already. The errors are of its largest face."""
    faces, differences, errors = 0, [], []
    theirs: list[float] = []
    ours: list[float] = []
    for photo, age in photos:
        expected, found = _timed(model.predict_faces, photo, theirs), _timed(run, photo, ours)
        faces += len(expected)
        for face in expected:
            if (row := same_face(face.box, found["box"])) is not None:
                differences.append(abs(float(found["value"][row]) - face.value))
        if expected and len(found["rank"]):
            errors.append((abs(expected[0].rank - age), abs(found["rank"][0] - age)))
    maes = np.mean(errors, axis=0).tolist()
    return {
        "photos": len(ours),
        "faces": faces,
        "found": len(differences),
        "difference": fmean(differences),
        "predictor": {"mae": maes[0], "ms": 1000 * float(np.median(theirs))},
        "file": {"mae": maes[1], "ms": 1000 * float(np.median(ours))},
    }


def turned(run: Run, photos: Photos) -> dict[str, int]:
    """On their side or their head, which the file does not look for."""
    turns = (np.rot90(photo, 1 + n % 3).copy() for n, (photo, _) in enumerate(photos))
    flags = [run(photo)["unfamiliar"] for photo in turns]
    flagged, no_face = sum(len(e) and e.all() for e in flags), sum(not len(e) for e in flags)
    return {"photos": len(flags), "no_face": no_face, "unfamiliar": int(flagged)}


def peak_mb(file: Path, photo: Pixels) -> float:
    np.save(array := file.with_name("photo.npy"), photo)
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, file, array])) * 1024 / 1e6


def in_browser(file: Path, photo: Pixels) -> dict[str, Any]:
    """What each page says after fifteen seconds of a camera, on average. They take turns."""
    site, rates = installed("web", file.parent), dict[str, list[float]](index=[], before=[])
    (release.unpacked(site, _PAGE) / _PAGE).rename(site / "before.html")
    Image.fromarray(photo).save(site / "photo.png")
    with browsing(site, Image.fromarray(photo)) as (page, address):
        for name in [*rates] * 3:
            page.goto(f"{address}{name}.html")
            page.get_by_text("Choose a photo").wait_for()
            page.get_by_label("Photo").set_input_files(site / "photo.png")
            page.get_by_role("listitem").wait_for()
            page.get_by_role("button", name="Use the camera").click()
            page.wait_for_timeout(15_000)
            said = re.fullmatch(
                r"Faces: 1\. (\S+) frames.*", page.get_by_role("status").inner_text()
            )
            assert said
            rates[name].append(float(said[1]))
        found = {"frames_a_second": fmean(rates["index"]), "before": fmean(rates["before"])}
        assert page.context.browser
        return {"chromium": page.context.browser.version, **found}


def measure(data: Path, bundle: Path | str, file: Path) -> dict[str, Any]:
    packed, run = mwr.export.pack(bundle, file, faces=True), PackedFile(file, threads=1)
    mwr.export.pack(bundle, fixed := file.with_name("fixed.onnx"), faces=True, frame="640x480")
    crops, album = (read_list(data / n) for n in ("appa-real/valid.csv", "fgnet/labels.csv"))
    fgnet = [(np.asarray(mwr.load_image(each.path)), each.rank) for each in album]
    sets: dict[str, Photos] = {
        "FG-NET": fgnet,
        "APPA-REAL in 640x480": _framed(crops[:300], 640, 480),
        "APPA-REAL in 1920x1080": _framed(crops[300:400], 1920, 1080),
        "APPA-REAL in 4000x3000": _framed(crops[400:440], 4000, 3000),
    }
    options: Any = {"backend": "onnxruntime", "precision": packed.precision, "threads": 1}
    with mwr.Predictor(bundle, "cpu", **options) as model:
        rows = {name: compared(model, run, photos) for name, photos in sets.items()}
        photos, own = _framed(crops[:300], 640, 480), PackedFile(fixed, threads=1)
        rows["APPA-REAL in 640x480, with the fixed file"] = compared(model, own, photos)
    return {
        "hardware": f"{processor_name()}, {usable_cores()} cores",
        "onnxruntime": import_onnxruntime().__version__,
        "megabytes": packed.megabytes,
        "sets": rows,
        "turned": turned(run, fgnet),
        "peak_mb": peak_mb(file, next(_framed(crops, 4000, 3000))[0]),
        "browser": in_browser(file, next(_framed(crops, 640, 480))[0]),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        bundle = sys.argv[2] if sys.argv[2:] else AGES
        print(json.dumps(measure(Path(sys.argv[1]), bundle, Path(scratch, "model.onnx")), indent=1))
