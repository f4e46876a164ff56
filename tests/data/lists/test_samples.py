import re

import openpyxl
import pytest

from mwr import InputError
from mwr.data.lists.samples import ListOptions, read_list
from mwr.data.lists.tables import read_tables
from tests.support import DATA, needs_data

CLEAN = "filename,age\nsub/a.jpg,25\nsub/é b.jpg,30\n"
EXPECTED = [("a.jpg", 25), ("é b.jpg", 30)]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, _ in EXPECTED:
        (tmp_path / "sub" / name).touch()

    def read(content, name="list.csv", **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(s.path.name, s.rank) for s in read_list(tmp_path / name, ListOptions(**options))]

    return read


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs and CRLF": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "spaces": 'filename age\nsub/a.jpg 25\n"sub/é b.jpg" 30\n',
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows code page": CLEAN.encode("cp1252"),
    "letter case": CLEAN.replace("filename,age", "File Name, AGE "),
    "title": "Ages, as of May\n\n" + CLEAN,
    "empty rows": CLEAN.replace("25\n", "25\n\n,\n"),
    "decimals": CLEAN.replace("25", "25.0"),
    "exponents": CLEAN.replace("25", f"{25:.18e}").replace("30", "3E+01"),
    "Windows paths": CLEAN.replace("/", "\\"),
    "another machine's paths": CLEAN.replace("sub/", "C:\\data\\sub\\"),
    "index and database": ",age,database,filename\n0,25,sub,a.jpg\n1,30,sub,é b.jpg",
}


@pytest.mark.parametrize("form", FORMS)
def test_lists_as_people_save_them(read, form):
    assert read(FORMS[form]) == EXPECTED


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet()
    for row in (["Ages"], [], ["Filename", "Age"], ["sub/a.jpg", 25.0], ["sub/é b.jpg", 30]):
        sheet.append(row)
    book.save(tmp_path / "list.xlsx")
    assert read(None, "list.xlsx") == EXPECTED


def test_columns_classes_and_folds(read):
    text = "photo,size,fold\nsub/a.jpg,Large,1\nsub/é b.jpg,small,2.0\n"
    options = {"file_column": "photo", "rank_column": "size", "classes": ("small", "large")}
    assert read(text, **options) == [("a.jpg", 1), ("é b.jpg", 0)]
    assert read(text, **options, where=("fold=2,3",)) == [("é b.jpg", 0)]
    assert read(text, **options, where=("fold!=2",)) == [("a.jpg", 1)]


@pytest.mark.parametrize(
    ("saved", "asked"),
    [("1.0", "1"), ("01", "1"), ("+1", "1"), (f"{1:.18e}", "1"), ("\u22121.0", "-1")],
)
def test_a_condition_matches_a_number_however_it_was_saved(read, saved, asked):
    text = f"file,age,fold\nsub/a.jpg,25,{saved}\nsub/é b.jpg,30,10\n"
    assert read(text, where=(f"fold={asked}",)) == [("a.jpg", 25)]
    assert read(text, where=(f"fold!={asked}",)) == [("é b.jpg", 30)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "gone.jpg,3\n", "row 4: the image 'gone.jpg' is not under"),
        (CLEAN.replace("25", ""), "row 2: the rank is blank"),
        (CLEAN.replace("30", "old"), "row 3: the rank 'old'"),
        (CLEAN.replace("30", "1.250"), "row 3: the mark in the rank '1.250'"),
        (CLEAN.replace("30", "nan"), "row 3: the rank 'nan'"),
        (CLEAN.replace("age", "age,label"), "ambiguous"),
        (CLEAN.replace("age", "years"), "--rank-column"),
        (CLEAN.replace("25", "25,5"), "row 2: 3 values"),
        ("filename,age\n", "lists no images"),
        ("", "empty"),
        (b"PK\x03\x04 cut", "not a readable .xlsx"),
    ],
)
def test_bad_lists_name_the_row_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        read(text)


def test_a_folder_for_each_rank(tmp_path):
    for name in ("1930s/a.jpg", "1940s/deep/b.PNG", "1940s/._b.PNG", "1940s/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [(s.path.name, s.rank) for s in read_list(tmp_path)] == [
        ("a.jpg", 1930),
        ("b.PNG", 1940),
    ]


@needs_data
def test_the_authors_lists(tmp_path):
    lists = [path for path in (DATA / "lists").iterdir() if path.suffix != ".md"]
    assert len(lists) >= 4
    for path in lists:
        ((_, header, rows),) = read_tables(path, lambda cells: "filename" in cells)
        table = [dict(zip(header, cells, strict=False)) for _, cells in rows]
        for row in table:
            (tmp_path / row["filename"]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / row["filename"]).touch()
        samples = read_list(path, ListOptions(images=tmp_path))
        assert len(samples) >= 39
        assert [(s.name, s.rank) for s in samples] == [
            (r["filename"], float(r["age"])) for r in table
        ]


@pytest.mark.parametrize("later", ["fine", 'a 5" print', 'about 5"'])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_an_unclosed_quote_drops_no_rows(read, later, delimiter):
    text = f'filename,age,notes\nsub/a.jpg,25,"blurred\nsub/é b.jpg,30,{later}\nsub/a.jpg,7,\n'
    with pytest.raises(InputError, match="row 2: a quote is opened"):
        read(text.replace(",", delimiter))


def test_a_note_can_have_several_lines(read):
    assert (
        read('filename,age,notes\nsub/a.jpg,25,"one,\ntwo, three, four"\nsub/é b.jpg,30,\n')
        == EXPECTED
    )


@pytest.mark.parametrize(
    "names",
    [
        ("/mnt/x/a.jpg", "/mnt/y/a.jpg"),
        ("a.jpg", "D:\\x\\a.jpg"),
        ("/mnt/sub/é b.jpg", "/mnt/other/a.jpg"),
        ("HERE/sub/é b.jpg", "HERE/sub/only-here.jpg"),
    ],
)
def test_a_missing_file_is_not_taken_for_another(read, tmp_path, names):
    for name in ("a.jpg", "only-here.jpg"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"row 3: the image .* is missing"):
        read("filename,age\n{},25\n{},30\n".format(*names).replace("HERE", str(tmp_path)))


def test_every_sheet_with_the_header_is_read(read, tmp_path):
    book = openpyxl.Workbook()
    for title, row in {"old": ["sub/a.jpg", 25], "new": ["sub/é b.jpg", 30]}.items():
        sheet = book.create_sheet(title)
        sheet.append(["filename", "age"])
        sheet.append(row)
    book.create_sheet("notes").append(["made in spring"])
    book.save(tmp_path / "list.xlsx")
    assert read(None, "list.xlsx") == EXPECTED
    assert read(None, "list.xlsx", where="sheet=new") == EXPECTED[1:]


@pytest.mark.parametrize("header", ["", "Unnamed: 0"])
def test_a_column_of_files_needs_no_header(read, header):
    text = CLEAN.replace("filename", header)
    assert read(text) == read(text, file_column="1") == EXPECTED
    assert read(text.replace("age", "0"), rank_column="0") == EXPECTED
