"""Faces in photos and in video: their rate, the memory that they take, and how many are found.

python -m benchmarks.faces DATA [PART...]

DATA holds appa-real/ and fgnet/. The parts are rates, video, turned, small and processes.
"""

import json
import statistics
import sys
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from PIL import Image

import mwr
from benchmarks.scenes import AGES, HD, write_clip
from mwr.bench.speed.processes import process_costs
from mwr.data.lists.samples import read_list
from mwr.machine import processor_name, usable_cores
from mwr.runtime.backends.options import RuntimeOptions

FACES = {"faces": True, "device": "cpu"}


def _passing(path: Path, data: Path, frames: int) -> Path:
    """720p at 30 frames a second: two photos that pass each other, back and forth."""
    photos = [mwr.load_image(data / "fgnet" / name) for name in ("001A28.JPG", "002A12.JPG")]
    photos = [photo.resize((260, 260 * photo.height // photo.width)) for photo in photos]

    def frame(number: int) -> Image.Image:
        image, x = Image.new("RGB", HD, (90, 100, 110)), 8 * abs(number % 240 - 120)
        image.paste(photos[0], (20 + x, 120))
        image.paste(photos[1], (1000 - x, 230))
        return image

    return write_clip(path, map(frame, range(frames)), 30)


def _inside(row: dict[str, Any], box: Sequence[int]) -> bool:
    x, y, width, height = row.get("box", (-9, -9, 0, 0))
    return bool(0 <= x + width / 2 - box[0] <= box[2] and 0 <= y + height / 2 - box[1] <= box[3])


def rates(data: Path, folder: Path) -> dict[str, Any]:
    """OpenCV's rate varies much between runs. So of three, this has the photos' median ratio."""
    inputs = [data / "fgnet", _passing(folder / "clip.mp4", data, 121)]
    options: Any = FACES | {"batch": RuntimeOptions.max_batch, "seconds": 10, "start_up": False}
    runs = [mwr.bench.bench(AGES, inputs, **options) for _ in range(3)]
    found = sorted(runs, key=lambda each: each["faces"][0]["ratio"])[1]
    return {
        "rows": found["faces"],
        "versions": found["results"][0]["versions"] | {"OpenCV": cv2.__version__},
    }


def video(data: Path, folder: Path) -> dict[str, Any]:
    clips = [_passing(folder / f"{count}.mp4", data, count) for count in (120, 1200)]
    peaks = [process_costs(str(AGES), [str(each)], [1], FACES, 1)[0] for each in clips]
    return {"peak_mb": [each["peak_host_mb"] for each in peaks]}


def _photos(data: Path) -> list[Image.Image]:
    """FG-NET's 55 photos, and 145 of APPA-REAL's crops with their edges drawn out to 640x480."""
    photos = [mwr.load_image(each.path) for each in read_list(data / "fgnet" / "labels.csv")]
    for sample in read_list(data / "appa-real" / "valid.csv")[: 200 - len(photos)]:
        wide = np.pad(
            np.asarray(mwr.load_image(sample.path)), ((120, 184), (200, 264), (0, 0)), "edge"
        )
        photos.append(Image.fromarray(wide))
    return photos


def turned(data: Path, _: Path) -> dict[str, Any]:
    close = []
    with mwr.Predictor(AGES, "cpu") as model:
        for photo, turn in zip(_photos(data), cycle((1, 2, 3))):
            one, other = (model.predict_faces(np.rot90(np.asarray(photo), k)) for k in (0, turn))
            close.append(bool(one and other) and abs(one[0].rank - other[0].rank) <= 3)
    return {"photos": len(close), "within_three": 100 * statistics.fmean(close)}


def small(data: Path, folder: Path) -> dict[str, Any]:
    """100 faces of 48 pixels in 12 megapixels."""
    photo = Image.new("RGB", (4000, 3000), "grey")
    boxes = [(150 + 390 * (n % 10), 120 + 290 * (n // 10), 48, 48) for n in range(100)]
    for box, sample in zip(boxes, read_list(data / "appa-real" / "valid.csv"), strict=False):
        photo.paste(mwr.load_image(sample.path).resize(box[2:]), box[:2])
    photo.save(path := folder / "crowd.jpg", quality=92)
    result = {}
    for name, thorough in (("plain", False), ("thorough", True)):
        options: Any = FACES | {"thorough": thorough}
        rows = [row for row in mwr.batch.predict(AGES, [path], **options).rows if row["faces"]]
        found = sum(any(_inside(row, box) for row in rows) for box in boxes)
        cost = process_costs(str(AGES), [str(path)], [1], options, 1)[0]
        result[name] = {"found": found, "others": len(rows) - found} | cost
    return result


def processes(data: Path, folder: Path) -> dict[str, Any]:
    photo = data / "fgnet" / "001A28.JPG"
    mwr.load_image(photo).resize((3000, 4000)).save(large := folder / "large.jpg", quality=92)
    crops = [str(each) for each in islice((data / "appa-real" / "valid").iterdir(), 1000)]
    return {
        "crops": process_costs(
            str(AGES), crops, [1, 100, 1000], {"device": "cpu", "aligned": True}
        ),
        "photo": process_costs(str(AGES), [str(photo)], [1], FACES),
        "large": process_costs(str(AGES), [str(large)], [1, 10], FACES),
    }


if __name__ == "__main__":
    parts = {each.__name__: each for each in (rates, video, turned, small, processes)}
    result: dict[str, Any] = {"hardware": f"{processor_name()}, {usable_cores()} cores"}
    with TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or parts:
            result[name] = parts[name](Path(sys.argv[1]).absolute(), Path(scratch))
    print(json.dumps(result, indent=1))
