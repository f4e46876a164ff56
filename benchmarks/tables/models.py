"""The card of the age models."""

from collections.abc import Iterable, Mapping
from typing import Any

from benchmarks.tables import markdown, result_of

USES = {"ages": "Video, and offline", "ages-large": "Photos", "ages-xl": "A GPU, and `--confirm`"}
SETS = {
    "appa-real": "APPA-REAL",
    "aaf": "All-Age-Faces",
    "fgnet": "FG-NET",
    "utkface": "UTKFace",
    "paper": "UTKFace, the paper's split",
}
_COLUMNS = {
    "count": ("Images", "{:,}"),
    "mae": ("MAE", "{:.2f}"),
    "bias": ("Bias", "{:+.1f}"),
    "covered": ("In the interval", "{:.0f}%"),
    "width": ("Its width", "{:.0f}"),
    "no_chance": ("No chance", "{:.1f}%"),
    "children_pass": ("Of up to 12, pass for 18", "{:.1f}%"),
    "teenagers": ("People of 13 to 17", "{}"),
    "teenagers_pass": ("Of those, pass for 18", "{:.0f}%"),
    "teenagers_pass_25": ("Pass for 25", "{:.0f}%"),
    "adults_fail": ("Of 21 or more, fail for 18", "{:.1f}%"),
}


def _table(
    title: str, part: str, names: Mapping[str, str], keys: str, models: Iterable[str] = USES
) -> str:
    found, rows = result_of("models"), []
    for key, name in names.items():
        for model in models:
            own = found[model][part][key]
            cells = ("" if own[e] is None else _COLUMNS[e][1].format(own[e]) for e in keys.split())
            rows.append([name, f"`{model}`", *cells])
    return markdown((title, "Model", *(_COLUMNS[each][0] for each in keys.split())), rows)


def _named(part: str) -> dict[str, str]:
    return {key: key.capitalize() for key in result_of("models")["ages"][part]}


def errors_table() -> str:
    return _table("Data set", "lists", SETS, "count mae bias covered width no_chance")


def ages_table() -> str:
    return _table("True age", "ages", _named("ages"), "count mae bias covered")


def people_table() -> str:
    keys = "count mae bias teenagers teenagers_pass adults_fail"
    return _table("People", "people", _named("people"), keys, list(USES)[:2])


def decisions_table() -> str:
    keys = "children_pass teenagers teenagers_pass teenagers_pass_25 adults_fail"
    return _table("List", "lists", dict(list(SETS.items())[:4]), keys)


def mishaps_table() -> str:
    found: list[Any] = [result_of("models")[model] for model in USES]
    shares = {
        "plain_no_chance": "Unchanged: no chance",
        "plain_likely": "Unchanged: a chance above 0.5 for 18 or more",
        "no_chance": "With a mishap: no face, or no chance",
        "likely": "With a mishap: a chance above 0.5",
        "sure": "With a mishap: a chance above 0.9",
    }
    rows = [["Children", *(str(each["mishaps"]["children"]) for each in found)]]
    rows += [[name, *(f"{e['mishaps'][key]:.1f}%" for e in found)] for key, name in shares.items()]
    animals = (f"{e['animals']['passed']} of {e['animals']['photos']}" for e in found)
    rows.append(["Photos of animals that get a chance", *animals])
    return markdown(("Pictures", *(f"`{model}`" for model in USES)), rows)


def choice_table() -> str:
    rows = []
    for model, use in USES.items():
        errors = (result_of("models")[model]["lists"][key]["mae"] for key in list(SETS)[:3])
        timed = result_of(f"cpu-{model.removeprefix('ages-')}-zen5")["results"]
        fps = max(row["fps"] for row in timed if row["batch"] == 1)
        rows.append([f"`{model}`", use, *(f"{each:.2f}" for each in errors), f"{fps:.0f}"])
    return markdown(("Model", "Take it for", *list(SETS.values())[:3], "Faces a second"), rows)
