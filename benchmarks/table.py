"""Rewrite the tables of figures in the README and the manual, from the JSON beside this file."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

FOLDER = Path(__file__).parent

MODELS = {"starter": "Starter MobileNetV3", "six": "Six VGG16", "shared": "One shared VGG16"}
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
                versions = row["versions"] | result["baselines"][0]["versions"]
                libraries = ", ".join(map(" ".join, versions.items()))
                yield [
                    f"{_machine(path)}: {row['hardware']}; {libraries}",
                    *(_fps(row.get(key)) for key in ("fps", "stream_fps", "jpeg_fps")),
                    *(f"{row['ratios'][key]:.2f}x" for key in ("plain", "tuned")),
                    f"{row['ratios']['ceiling']:.0%}",
                ]


def table() -> str:
    rows = []
    for device, model, kind, batch in ROWS:
        empty = [f"{'GPU' if device == 'cuda' else 'CPU'}: not measured", *[""] * 6]
        for figures in list(_measured(device, model, kind, batch)) or [empty]:
            rows.append([f"{MODELS[model]}, {kind.upper()}", str(batch), *figures])
    return _markdown(HEADER, rows)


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
    return _markdown(header, rows)


def breakdown_table() -> str:
    parts = ("decode", "resize", "encoder", "head", "walk")
    rows = [
        [str(row["batch"]), *(f"{row['breakdown_ms'][part]:.2f}" for part in parts), _machine(path)]
        for path in sorted(FOLDER.glob("cpu-starter-*.json"))
        for row in json.loads(path.read_text())["results"]
    ]
    return _markdown(("Batch", *map(str.capitalize, parts), "Processor"), rows)


def adapting_table() -> str:
    names = {"appa-real": "APPA-REAL, validation list", "utkface": "UTKFace, test list"}
    rows = [
        [
            names.get(name, "FG-NET"),
            f"{each['written']} of {each['draws']}",
            *(
                f"{each['before'][key]:{form}} → {each['after'][key]:{form}}"
                for key, form in (("mae", ".2f"), ("bias", "+.2f"), ("coverage", ".1f"))
            ),
        ]
        for name, each in json.loads((FOLDER / "adapting.json").read_text())["gains"].items()
    ]
    return _markdown(("Images", "Written", "MAE in years", "Bias", "Covered %"), rows)


def familiarity_table() -> str:
    names = {
        "utkface": "UTKFace's test list",
        "appa-real": "APPA-REAL's validation list, aligned",
        "fgnet": "FG-NET's photos, with `--faces`",
        "fgnet, unaligned": "The same, without `--faces`",
        "plain": "Frames of one colour",
        "noise": "Noise",
        "things": "Other things: scikit-image's and scikit-learn's pictures, and their quarters",
    }
    found = json.loads((FOLDER / "adapting.json").read_text())["familiarity"]
    rows = [
        [names[key], f"{found[key]['images']:,}", f"{found[key]['unfamiliar']:.1f}%"]
        for key in names
        if key in found
    ]
    return _markdown(("Images", "Count", "Unfamiliar"), rows)


def _markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _rewrite(page: Path, new: str) -> None:
    """Replace the table that begins with the same two columns."""
    start = re.escape("|".join(new.split("|")[:3]))
    text = re.sub(rf"(?m)^{start}.*\n(\|.*\n)*", lambda _: new, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


TABLES = (
    ("README.md", table),
    ("docs/speed.md", breakdown_table),
    ("docs/speed.md", host_table),
    ("docs/adapting.md", adapting_table),
    ("docs/predicting.md", familiarity_table),
)

if __name__ == "__main__":
    for page, make in TABLES:
        _rewrite(FOLDER.parent / page, make())
