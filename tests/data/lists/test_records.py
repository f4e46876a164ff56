"""Lists as JSON lines and as Parquet, and names in either of Unicode's spellings."""

import json
import sys
from unicodedata import normalize

import pytest

from mwr import InputError, MissingExtraError
from mwr.data.lists.samples import ListOptions, read_list

RECORDS = [
    {"file_name": "été/사진.png", "age": 5, "text": "one\na.png,7\N{LINE SEPARATOR}", "fold": 1},
    {"age": 1.125, "file_name": "a.png", "text": None, "fold": 2, "objects": {"box": [1, 2]}},
]


@pytest.fixture
def folder(tmp_path):
    """Its names are a Mac's, but for one folder."""
    (tmp_path / "été").mkdir()
    for name in ("a.png", "été/" + normalize("NFD", "사진.png")):
        (tmp_path / name).touch()
    return tmp_path


def as_json_lines(path, records, end="\n", encoding="utf-8"):
    lines = (json.dumps(each, ensure_ascii=False) + end for each in records)
    path.write_bytes("".join(lines).encode(encoding))
    return path


def as_parquet(path, records):
    arrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    parquet.write_table(arrow.Table.from_pylist(records), path)
    return path


def from_windows(path, records):
    return as_json_lines(path, records, "\r\n", "utf-8-sig")


@pytest.mark.parametrize("write", [as_json_lines, from_windows, as_parquet])
def test_records(folder, write):
    samples = read_list(path := write(folder / "metadata", RECORDS))
    assert [(each.row, each.label, each.path.is_file()) for each in samples] == [
        (1, 5, True),
        (2, 1.125, True),
    ]
    assert [each.name for each in read_list(path, ListOptions(where="fold=2"))] == ["a.png"]


@pytest.mark.parametrize("write", [as_json_lines, as_parquet])
@pytest.mark.parametrize("age", [None, float("nan")])
def test_a_missing_rank_names_its_row(folder, write, age):
    with pytest.raises(InputError, match="row 2: the rank is blank"):
        read_list(write(folder / "list", [RECORDS[0], RECORDS[1] | {"age": age}]))


@pytest.mark.parametrize("line", ['{"file_name": "a.png", "a', "[1, 2]"])
def test_a_bad_line(folder, line):
    (path := folder / "list.jsonl").write_text(f"{json.dumps(RECORDS[0])}\n\n{line}\n")
    with pytest.raises(InputError, match=r"row 3: .*one whole object on each line"):
        read_list(path)


@pytest.mark.parametrize("start", ["# ages\n", "[\n"])
def test_json_that_is_not_in_lines(folder, start):
    (path := folder / "list.json").write_text(start + json.dumps(RECORDS[0]))
    with pytest.raises(InputError, match=r"row 1: .*one whole object on each line"):
        read_list(path)


def test_parquet_that_cannot_be_used(folder, monkeypatch):
    def of_images(content):
        image = {"bytes": content, "path": "a.png"}
        return as_parquet(folder / "list.parquet", [{"image": image, "label": 3}])

    assert read_list(of_images(None))[0].path == folder / "a.png"
    with pytest.raises(InputError, match="holds the images themselves"):
        read_list(path := of_images(b"pixels"))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read_list(path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(MissingExtraError, match=r"mwr-deploy\[parquet\]"):
        read_list(path)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("start", ["", "/moved/"])
def test_names_classes_and_columns_in_either_spelling(folder, form, start):
    text = f"file,label,année\n{start}été/사진.png,élevé,né\na.png,bas,mort\n"
    (folder / "list.csv").write_text(normalize(form, text), "utf-8")
    other = {"NFC": "NFD", "NFD": "NFC"}[form]
    asked = {"classes": normalize(other, "bas,élevé"), "where": normalize(other, "année=né")}
    (sample,) = read_list(folder / "list.csv", ListOptions(**asked))
    assert sample.rank == 1 and sample.path.samefile(next((folder / "été").iterdir()))
