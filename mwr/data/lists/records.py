"""Lists whose rows are records with typed values, JSON lines and Parquet, as rows of text."""

import io
import json
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from mwr.data.lists.numbers import number_text
from mwr.errors import InputError, first_line, require

Numbered = list[tuple[int, list[str]]]
"""The header, as row 0, and then each record with its number."""

# Also below a comment, or in an array, so that the error can say what is wrong.
_JSON = re.compile(r'(?:(?:#|//|```).*\n)*\s*\[?\s*\{\s*"')


def is_json_lines(text: str) -> bool:
    return bool(_JSON.match(text))


def json_rows(text: str, path: Path) -> Numbered:
    records = []
    # Not splitlines, which also splits at characters that a JSON string can hold.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            if not isinstance(record := json.loads(line), dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, row {number}: {getattr(error, 'msg', error)}; JSON lines have one whole "
                'object on each line, such as {"file_name": "a.jpg", "age": 34}'
            ) from error
        records.append((number, record))
    return _as_text(records, path)


def parquet_rows(data: bytes, path: Path) -> Numbered:
    parquet = require("pyarrow.parquet", "parquet")
    try:
        records = parquet.ParquetFile(io.BytesIO(data)).read(use_threads=False).to_pylist()
    except Exception as error:
        raise InputError(f"{path} is not a readable Parquet file: {first_line(error)}") from error
    return _as_text(list(enumerate(records, 1)), path)


def _as_text(records: Sequence[tuple[int, Mapping[str, Any]]], path: Path) -> Numbered:
    keys = list({key: None for _, record in records for key in record})
    rows = [(number, [_cell(record.get(key), path) for key in keys]) for number, record in records]
    return [(0, keys), *rows]


def _cell(value: Any, path: Path) -> str:
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # Hugging Face's image.
        if value["bytes"]:
            raise InputError(
                f"{path} holds the images themselves: save them as files, and list those"
            )
        value = value["path"]
    if isinstance(value, float | Decimal):
        return "" if math.isnan(value) else number_text(float(value))
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    # In a text table, a value of several lines can be a quote that was left open.
    return "" if value is None else re.sub(r"[\r\n]+", " ", str(value).strip())
