"""Speed and memory."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.tables import FOLDER, markdown, result_of

MODELS = {"starter": "MobileNetV3", "six": "Six VGG16", "shared": "One shared VGG16"}
ROWS = (
    ("cpu", "starter", "fp16", 1),
    ("cpu", "six", "fp32", 1),
    ("cpu", "six", "int8", 1),
    ("cuda", "six", "fp16", 1),
    ("cuda", "six", "fp16", 64),
    ("cuda", "shared", "fp16", 64),
    ("cuda", "shared", "int8", 64),
)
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


def headline_table() -> str:
    rows = []
    for device, model, kind, batch in ROWS:
        empty = [f"{'GPU' if device == 'cuda' else 'CPU'}: not measured", *[""] * 6]
        for figures in list(_measured(device, model, kind, batch)) or [empty]:
            rows.append([f"{MODELS[model]}, {kind.upper()}", str(batch), *figures])
    return markdown(HEADER, rows)


def host_table() -> str:
    """Each cell has the earlier commit's figure, and then this one's."""
    header = ("Work", "Processor", "Idle ms", "Share", "Waits", "Launches", "Copy calls")
    ways = {"calls": "single calls", "stream": "a stream", "pinned": "pinned, columns"}
    rows = []
    for path in sorted(FOLDER.glob("host-*.json")):
        result = json.loads(path.read_text())
        for row in result["rows"]:
            idle, *counts = (
                f"{row['before'][key]:.3g} → {row['now'][key]:.3g}"
                for key in ("exposed_ms", "waits", "launches", "copy_calls")
            )
            work = f"{MODELS[row['model']]}, batch {row['batch']}, {ways[row['way']]}"
            rows.append([work, _machine(path), idle, f"{row['share']:.0%}", *counts])
    return markdown(header, rows)


def breakdown_table() -> str:
    parts = ("decode", "resize", "encoder", "head", "walk")
    rows = [
        [str(row["batch"]), *(f"{row['breakdown_ms'][part]:.2f}" for part in parts), _machine(path)]
        for path in sorted(FOLDER.glob("cpu-starter-*.json"))
        for row in json.loads(path.read_text())["results"]
    ]
    return markdown(("Batch", *map(str.capitalize, parts), "Processor"), rows)


def faces_table() -> str:
    found = result_of("faces")
    rows = [
        [
            name,
            f"{each['before']:{form}}",
            f"{each['now']:{form}}",
            f"{each['now'] / each['before']:.2f}",
        ]
        for name, each, form in (
            ("Frames a second, in a 720p clip with two faces", found["video"]["fps"], ".0f"),
            ("Upright photos a second, of FG-NET", found["upright"]["per_second"], ".0f"),
            (
                "Seconds for a whole process on one photo",
                found["processes"]["one_photo_seconds"],
                ".2f",
            ),
        )
    ]
    return markdown(("With `--faces`", found["before"], "Now", "Ratio"), rows)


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
