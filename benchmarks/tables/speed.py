"""Speed and memory."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.tables import FOLDER, markdown, result_of

MODELS = {
    "ages": "`ages`",
    "small": "`ages`",
    "large": "`ages-large`",
    "xl": "`ages-xl`",
    "six": "Six VGG16",
    "shared": "One shared VGG16",
}
ROWS = (
    ("cpu", "ages", "fp16", 1),
    ("cpu", "ages", "bf16", 1),
    ("cpu", "large", "int8", 1),
    ("cpu", "xl", "int8", 1),
    ("cpu", "six", "fp32", 1),
    ("cpu", "six", "int8", 1),
    *(("cuda", model, "fp16", batch) for model in ("small", "large") for batch in (1, 64)),
    ("cuda", "six", "fp16", 1),
    ("cuda", "six", "fp16", 64),
    ("cuda", "shared", "fp16", 64),
    ("cuda", "shared", "int8", 64),
)
NO_GPU_FIGURES = "There are no figures for a GPU yet, since none of this has run on one.\n"
HEADER = (
    *("Model", "Batch", "Hardware and backend", "fps", "In a stream", "From JPEG"),
    *("Over plain PyTorch", "Over tuned", "Of ceiling"),
)


def _fps(speed: float | None) -> str:
    return "" if speed is None else f"{speed:,.{int(speed < 100)}f}"


def _machine(path: Path) -> str:
    """The name that the run was given, since a virtual machine tells little of its processor."""
    return path.stem.rpartition("-")[2]


def _measured(device: str, model: str, precision: str, batch: int) -> Iterator[list[str]]:
    """A row's figures, from each machine that has them."""
    for path in sorted(FOLDER.glob(f"{device}-{model}-*.json")):
        result = json.loads(path.read_text())
        for row in result["results"]:
            if (row["precision"], row["batch"]) == (precision, batch):
                baselines = (each["versions"].items() for each in result["baselines"])
                versions = row["versions"] | dict(next(baselines, ()))
                libraries = ", ".join(map(" ".join, versions.items()))
                note = "; stand-in weights and images" * result.get("stand_ins", False)
                ratios = map(row["ratios"].get, ("plain", "tuned"))
                yield [
                    f"{_machine(path)}: {row['hardware']}; {libraries}{note}",
                    *(_fps(row.get(key)) for key in ("fps", "stream_fps", "jpeg_fps")),
                    *(f"{ratio:.2f}x" if ratio else "" for ratio in ratios),
                    f"{row['ratios']['ceiling']:.0%}",
                ]


def _rows() -> Iterator[list[str]]:
    for device, model, kind, batch in ROWS:
        for figures in _measured(device, model, kind, batch):
            yield [f"{MODELS[model]}, {kind.upper()}", str(batch), *figures]


def headline_table() -> str:
    rows = [[*row[:2], re.sub(", torch [^;]*", "", row[2]), row[3], row[6]] for row in _rows()]
    return markdown((*HEADER[:4], HEADER[6]), rows)


def comparison_table() -> str:
    return markdown(HEADER, list(_rows()))


def breakdown_table() -> str:
    parts = ("decode", "resize", "encoder", "head", "walk", "probabilities")
    rows = [
        [
            row["precision"].upper(),
            *(f"{row['breakdown_ms'][n]:.2f}" for n in parts),
            _machine(path),
        ]
        for path in sorted(FOLDER.glob("cpu-ages-*.json"))
        for row in json.loads(path.read_text())["results"]
    ]
    return markdown(("Precision", *map(str.capitalize, parts), "Processor"), rows)


def _whole_way() -> Iterator[tuple[str, dict[str, Any]]]:
    names = ("Photos of about 400 x 500 pixels, one face", "A 720p clip, two faces")
    return zip(names, result_of("faces")["rates"]["rows"], strict=True)


def rates_table() -> str:
    rows = [
        [name, _fps(row["fps"]), _fps(row["baseline_fps"]), f"{row['ratio']:.1f}x"]
        for name, row in _whole_way()
    ]
    return markdown(("From the file, with `ages`", "fps", "OpenCV's way", "Ratio"), rows)


def gpu_rates() -> str:
    """The rows of `make gpu` for whole pictures, or the sentence that stands in their place."""
    rows = [
        [
            row["input"],
            f"{row['hardware']}; {', '.join(map(' '.join, row['versions'].items()))}{note}",
            _fps(row["fps"]),
            _fps(row["cpu_search_fps"]),
        ]
        for path in sorted(FOLDER.glob("cuda-frames-*.json"))
        for result in [json.loads(path.read_text())]
        for note in ["; stand-in images" * result["stand_ins"]]
        for row in result["whole_way"]
    ]
    header = "On a GPU, with `ages`", "Hardware and backend", "fps", "With the search on the CPU"
    return markdown(header, rows) if rows else NO_GPU_FIGURES


def stages_table() -> str:
    rows = [
        [name, *(f"{ms:.1f}" for ms in row["breakdown_ms"].values())] for name, row in _whole_way()
    ]
    return markdown(("Milliseconds for each picture", "Decode", "Search", "Align", "Rank"), rows)


def backends_table() -> str:
    found = result_of("peers")["backends"]
    rows = [
        [
            f"{name} {own['versions'][name]}, {own['setup'].rpartition(' ')[2].upper()}",
            *(_fps(own[f"fps_{batch}"]) for batch in (1, 32)),
            f"{own['fps_32'] / found['onnxruntime']['fps_32']:.2f}x",
            f"{own['mae']:.2f}",
            f"{own['moved']:.2f}",
        ]
        for name, own in found.items()
    ]
    header = "`ages` on", "fps alone", "In batches of 32", "Their ratio", "MAE", "Ranks move by"
    return markdown(header, rows)


def peer_table() -> str:
    found = result_of("peers")["dlib"]
    theirs = next(iter(found.values()))["ms"]
    rows = [
        [
            f"`{name}`" if "==" in name else f"`ages` on {name}",
            f"{own['ms']:.1f}",
            f"{theirs / own['ms']:.1f}x",
            f"{own['found']} of {own['of']}",
            f"{own['mae']:.2f}",
        ]
        for name, own in found.items()
    ]
    return markdown(("On one core", "ms a photo", "Speed", "Faces found", "MAE"), rows)


def processes_table() -> str:
    found = result_of("faces")
    own, small = found["processes"], found["small"]
    work = [
        *(("Aligned crops", each) for each in own["crops"]),
        ("A small photo, `--faces`", own["photo"][0]),
        *(("12 megapixels, `--faces`", each) for each in own["large"]),
        *(
            (f"12 megapixels with 100 faces of 48 pixels, `{flag}`: {each['found']} found", each)
            for flag, each in (("--faces", small["plain"]), ("--thorough", small["thorough"]))
        ),
    ]
    rows = [
        [name, f"{each['images']:,}", f"{each['seconds']:.2f}", f"{each['peak_host_mb']:.0f}"]
        for name, each in work
    ]
    return markdown(("Input", "Images", "Seconds", "Peak MB"), rows)


def serving_table() -> str:
    names = {"alone": "1", "clients": "16", "overload": "600", "after": "16, right after that"}
    keys = ("offered_per_second", "per_second", "p50_ms", "p99_ms")
    rows = [
        [name, *(_fps(result_of("serving")[part][key]) for key in keys)]
        for part, name in names.items()
    ]
    return markdown(("Clients", "Sent a second", "Ranked a second", "p50 ms", "p99 ms"), rows)
