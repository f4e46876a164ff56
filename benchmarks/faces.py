"""Faces in photos and in video, beside an earlier commit.

python -m benchmarks.faces DATA [PART...]

DATA holds appa-real/ and fgnet/. The parts are video, upright, turned, small and processes.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
from PIL import Image

import mwr
from benchmarks.against import RELEASE, ROOT, checkout, importing
from mwr.bench.speed.processes import process_costs
from mwr.data.labels import read_list
from mwr.runtime.machine import processor_name

OLD_STARTER, AGES = (ROOT / "models" / name for name in ("utkface-mobilenet.mwr", "ages.mwr"))
DETECTOR = ROOT / "models" / "yunet" / "yunet_n_dynamic.onnx"
FACES = {"faces": True, "detector": DETECTOR, "device": "cpu"}
ROUNDS, FRAMES = 5, 240


def _predict(tree: Path, inputs: Sequence[Path], bundle: Path = OLD_STARTER) -> dict[str, Any]:
    """One `mwr predict` process. Its rate is counted from its first row, without the start."""
    command = [sys.executable, "-m", "mwr", "predict", str(bundle), *map(str, inputs), "--faces"]
    command += [f"--detector={DETECTOR}", "--device=cpu", "--format=jsonl"]
    start = time.perf_counter()
    pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=tree, env=importing(tree), **pipes) as process:
        lines = [(time.perf_counter(), json.loads(line)) for line in process.stdout or ()]
    whole, rows = time.perf_counter() - start, [row for _, row in lines]
    pictures = sum(not row.get("face") for row in rows)
    rate = (pictures - 1) / (lines[-1][0] - lines[0][0]) if pictures > 1 else None
    return {"seconds": whole, "per_second": rate, "rows": rows}


def _in_turns(
    old: Path, inputs: Sequence[Path], key: str, rounds: int = ROUNDS, **now: Any
) -> tuple[dict[str, Any], Any]:
    runs = [(_predict(old, inputs), _predict(ROOT, inputs, **now)) for _ in range(rounds)]
    before, after = (statistics.median(run[side][key] for run in runs) for side in (0, 1))
    return {"before": before, "now": after}, [run["rows"] for run in runs[0]]


def _write_clip(path: Path, data: Path, frames: int) -> Path:
    """720p at 30 frames a second: two photos that pass each other, back and forth."""
    photos = [mwr.load_image(data / "fgnet" / name) for name in ("001A28.JPG", "002A12.JPG")]
    photos = [photo.resize((260, 260 * photo.height // photo.width)) for photo in photos]
    with av.open(str(path), "w") as file:
        stream: Any = file.add_stream(
            "libx264", rate=30, options={"preset": "ultrafast", "crf": "23"}
        )
        stream.width, stream.height, stream.pix_fmt = 1280, 720, "yuv420p"
        for number in range(frames):
            image, x = Image.new("RGB", (1280, 720), (90, 100, 110)), 8 * abs(number % 240 - 120)
            image.paste(photos[0], (20 + x, 120))
            image.paste(photos[1], (1000 - x, 230))
            file.mux(stream.encode(av.VideoFrame.from_image(image)))
        file.mux(stream.encode())
    return path


def _inside(row: dict[str, Any], box: Sequence[int]) -> bool:
    x, y, width, height = row.get("box", (-9, -9, 0, 0))
    return bool(0 <= x + width / 2 - box[0] <= box[2] and 0 <= y + height / 2 - box[1] <= box[3])


def video(data: Path, old: Path) -> dict[str, Any]:
    clips = [_write_clip(old / f"{count}.mp4", data, count) for count in (120, FRAMES, 1200)]
    fps, (theirs, ours) = _in_turns(old, clips[1:2], "per_second")
    same = [
        any(own["frame"] == row["frame"] and _inside(own, row["box"]) for own in ours)
        for row in theirs
        if row["faces"]
    ]
    peaks = [process_costs(str(AGES), [str(each)], [1], FACES, 1)[0] for each in clips[::2]]
    return {
        "fps": fps,
        "same_faces": 100 * statistics.fmean(same),
        "tracks": len({row["track"] for row in ours if row["faces"]}),
        "peak_mb": [each["peak_host_mb"] for each in peaks],
    }


def _photos(data: Path) -> list[Image.Image]:
    """FG-NET's 55 photos, and 145 of APPA-REAL's crops with their edges drawn out to 640x480."""
    photos = [each.load() for each in read_list(data / "fgnet" / "labels.csv")]
    for sample in read_list(data / "appa-real" / "valid.csv")[: 200 - len(photos)]:
        wide = np.pad(np.asarray(sample.load()), ((120, 184), (200, 264), (0, 0)), "edge")
        photos.append(Image.fromarray(wide))
    return photos


def upright(data: Path, old: Path) -> dict[str, Any]:
    photos = sorted((data / "fgnet").glob("*.JPG"))
    return {"per_second": _in_turns(old, photos * 2, "per_second")[0]}


def turned(data: Path, _: Path) -> dict[str, Any]:
    close = []
    with mwr.Predictor(AGES, "cpu", detector=DETECTOR) as model:
        for photo, turn in zip(_photos(data), cycle((1, 2, 3))):
            one, other = (model.predict_faces(np.rot90(np.asarray(photo), k)) for k in (0, turn))
            close.append(bool(one and other) and abs(one[0].rank - other[0].rank) <= 3)
    return {"photos": len(close), "within_three": 100 * statistics.fmean(close)}


def small(data: Path, folder: Path) -> dict[str, Any]:
    """100 faces of 48 pixels in 12 megapixels."""
    photo = Image.new("RGB", (4000, 3000), "grey")
    boxes = [(150 + 390 * (n % 10), 120 + 290 * (n // 10), 48, 48) for n in range(100)]
    for box, sample in zip(boxes, read_list(data / "appa-real" / "valid.csv"), strict=False):
        photo.paste(sample.load().resize(box[2:]), box[:2])
    photo.save(path := folder / "crowd.jpg", quality=92)
    result = {}
    for name, thorough in (("plain", False), ("thorough", True)):
        options: Any = FACES | {"thorough": thorough}
        rows = [row for row in mwr.predict(AGES, [path], **options).rows if row["faces"]]
        found = sum(any(_inside(row, box) for row in rows) for box in boxes)
        cost = process_costs(str(AGES), [str(path)], [1], options, 1)[0]
        result[name] = {"found": found, "others": len(rows) - found} | cost
    return result


def processes(data: Path, old: Path) -> dict[str, Any]:
    photo = data / "fgnet" / "001A28.JPG"
    mwr.load_image(photo).resize((3000, 4000)).save(large := old / "large.jpg", quality=92)
    crops = [str(each) for each in islice((data / "appa-real" / "valid").iterdir(), 1000)]
    for tree in (old, ROOT):
        _predict(tree, [photo])  # It caches its bytecode.
    return {
        "one_photo_seconds": _in_turns(old, [photo], "seconds", 21, bundle=AGES)[0],
        "crops": process_costs(str(AGES), crops, [1, 100, 1000], {"device": "cpu"}),
        "photo": process_costs(str(AGES), [str(photo)], [1], FACES),
        "large": process_costs(str(AGES), [str(large)], [1, 10], FACES),
    }


if __name__ == "__main__":
    parts = {each.__name__: each for each in (video, upright, turned, small, processes)}
    result: dict[str, Any] = {"hardware": processor_name(), "before": RELEASE}
    with TemporaryDirectory() as scratch:
        tree = checkout(RELEASE, Path(scratch))
        for name in sys.argv[2:] or parts:
            result[name] = parts[name](Path(sys.argv[1]).absolute(), tree)
    print(json.dumps(result | {"detector": DETECTOR.name}, indent=1))
