import re
import runpy

import pytest

from benchmarks.table import TABLES
from mwr.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "models" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return page.read_text(encoding="utf-8")


def test_the_figures_shown_are_those_that_were_measured():
    for page, table in TABLES:
        assert table() in text_of(ROOT / page), "run python -m benchmarks.table"


def test_the_reference_follows_the_docstrings():
    reference = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert reference["page"]() == text_of(reference["PAGE"]), "run docs/make_api.py"
    assert set(reference["COMMANDS"]) == set(main.commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", text_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_commands_shown_have_the_options_shown():
    text = "\n".join(map(text_of, PAGES)).replace("\\\n", " ")
    shown = re.findall(rf"\bmwr ({'|'.join(main.commands)})\b([^\n`&#]*)", text)
    assert {name for name, _ in shown} == set(main.commands)
    for name, rest in shown:
        known = {flag for p in main.commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known, (name, rest)


def test_the_jetson_recipe_installs_what_the_runtime_needs():
    needs = re.search(r"(?ms)^dependencies = \[(.*?)^\]", text_of(ROOT / "pyproject.toml"))[1]
    recipe = text_of(ROOT / "docs" / "deployment.md").partition("## Jetson")[2]
    lacking = [each for each in re.findall(r'"(.*)"', needs) if f"'{each}" not in recipe]
    assert [each.partition(">")[0] for each in lacking] == ["opencv-python-headless"]
