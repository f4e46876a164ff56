"""What a job began with. It is kept in a hidden file beside the job's rows."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mwr.bundle.manifest import MANIFEST
from mwr.bundle.reader import Bundle
from mwr.errors import InputError
from mwr.files import PathLike, beside, checksum, write_json
from mwr.options import Options, flag_of

# The options that change a row. Where and how fast a job runs may change as it goes.
_DECISIVE = (
    *("faces", "aligned", "trace", "every", "precision", "bits", "fast_decode"),
    *("min_score", "min_face", "thorough", "detector"),
)
_MODEL, _FOLDER = "model", "working folder"


def identity(bundle: Bundle, inputs: Sequence[PathLike], *options: Options) -> dict[str, Any]:
    given = {k: v for each in options for k, v in vars(each).items() if k in _DECISIVE}
    if given["detector"] and os.path.isfile(given["detector"]):
        given["detector"] = checksum(Path(given["detector"]))
    given[_MODEL] = checksum(bundle.path / MANIFEST)
    given[_FOLDER] = None if all(map(os.path.isabs, inputs)) else os.getcwd()
    return dict(json.loads(json.dumps(given)))


def begin(out: Path, job: dict[str, Any]) -> None:
    write_json(beside(out, ".job"), job)


def check_same(out: Path, job: dict[str, Any]) -> None:
    """A job of an earlier release has no such file, and is known from now on."""
    if not (path := beside(out, ".job")).exists():
        return
    try:
        begun = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: remove it to resume without its check") from error
    changes = []
    for key in sorted(begun.keys() & job.keys()):
        if (old := begun[key]) == job[key]:
            continue
        if key == _MODEL:
            changes.append("another model")
        elif key != _FOLDER:
            changes.append(f"{flag_of(key)} {old}, not {job[key]}")
        elif old and os.path.isdir(old):  # One that has moved took its files along.
            changes.append(f"the working folder {old}")
    if changes:
        raise InputError(
            f"{out} was begun with {'; '.join(changes)}: repeat that command, "
            "or choose another --out"
        )
