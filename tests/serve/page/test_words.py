"""What the page says beside an answer: its doubts, its terms, its units and its rounding."""

import re

import pytest
from playwright.sync_api import expect

from mwr.faces.quality import UNUSUAL, Pose, Tone, faults
from tests.clips import scene
from tests.data.images.test_loading import saved
from tests.faces.test_quality import MISHAPS
from tests.serve.page.conftest import CLASSES, choose, says, visit
from tests.support import mwr, portrait

pytestmark = pytest.mark.slow


def test_a_poor_picture_has_its_cause_in_view_and_no_chance(served, page, ages):
    visit(page, served(ages))
    for word, said in {
        "small": "is too small. Step closer",
        "dark": "is too dark. Add some",
    }.items():
        choose(page, saved(MISHAPS[word](portrait(512)), "BMP"))
        says(page, f"Do not trust the answer: this face {said}")
        expect(page.locator("output")).to_have_text("not known from this picture")
        expect(page.locator(".bar")).to_have_count(0)
        assert not re.search(r"%|times in|likely", page.inner_text("body"))
    for place in ("#choose", "#photo"):
        page.locator(place).evaluate("(node) => node.scrollIntoView()")
        expect(page.locator("#status")).to_be_in_viewport(ratio=0.9)

    dark = MISHAPS["dark"](portrait())
    choose(page, saved(scene((520, 300), (portrait(), (0, 0)), (dark, (260, 0))), "BMP"))
    says(page, "Do not trust 1 of the answers: too dark (add some light). 2 faces")
    expect(page.locator(".card .doubt")).to_have_text(["too dark"])
    expect(page.locator("output")).to_contain_text("%")


def test_each_doubt_has_words_of_its_own(served, page, model):
    doubts = [*faults(Pose(0, 0, 0, 0), Tone(0, 0, 0, 0)), UNUSUAL]
    visit(page, served(model))
    said = page.evaluate(
        """async (doubts) => {
            const { warningOf } = await import("./page/doubts.js");
            return doubts.map((doubt) => warningOf({ unfamiliar: true, doubt }));
        }""",
        doubts,
    )
    assert len(set(said)) == len(doubts)


def test_the_models_terms_stand_beside_the_chance(served, page, named, pictures, tmp_path):
    terms = "<b>Not</b> for sales of wine & beer."
    mwr("export", named.bundle.path, "--out", tmp_path / "a.mwr", "--terms", terms)
    visit(page, served(tmp_path / "a.mwr", device="cpu", precision="fp32"))
    choose(page, pictures[18].read_bytes())
    expect(page.locator("#terms")).to_have_text(f"The model's terms: {terms}")
    expect(page.locator("output")).to_be_visible()
    chance, said = (page.locator(each).bounding_box() for each in ("#question", "#terms"))
    assert 0 <= said["y"] - chance["y"] - chance["height"] < 16


def test_the_answers_bar_is_marked_and_a_longer_one_explained(served, page, named, pictures):
    found = zip(pictures, named.predict_batch(pictures, probabilities=True), strict=True)
    kinds = {e.rank == e.most_likely: (path, e) for path, e in found if not e.unfamiliar}
    visit(page, served(named))
    for agrees in (False, True):
        path, own = kinds[agrees]
        choose(page, path.read_bytes(), f"{agrees}.png")
        expect(page.locator("#whose")).to_contain_text(f"{agrees}.png")
        expect(page.locator(".rows li", has_text="the answer")).to_contain_text(own.label)
        why = f"The answer is “{own.label}”, though “{CLASSES[own.most_likely]}” has the longest"
        assert (why in page.inner_text("#chances")) != agrees
    expect(page.locator("#terms")).to_be_hidden()


WORDS = """async ([info, method, values]) => {
    const model = new (await import("./page/model.js")).Model(info);
    return values.map((value) => model[method](value));
}"""


def test_an_estimate_rounds_to_its_rank_and_one_has_no_plural(served, page, model):
    visit(page, client := served(model))
    info = client.get("/info").json()

    def said(method, values, ranks=range(-5, 50), unit=None):
        own = info | {"ranks": list(ranks), "bundle": info["bundle"] | {"unit": unit}}
        return page.evaluate(WORDS, [own, method, values])

    assert said("estimate", [25.47, 25.5, 25.53, 25.96, -1.53, -0.02]) == [
        *("25.4", "25.5", "25.5", "26.0", "-1.6", "0.0")
    ]
    assert said("estimate", [1.249, 1.251], [0.5, 1, 1.5]) == ["1.24", "1.25"]
    units = {"days": "day", "years of age": "year of age", "inches": "inch", "feet": "foot"}
    units |= {"berries": "berry"} | {same: same for same in ("ms", "Celsius", "%", "kg")}
    for unit, one in units.items():
        assert said("amount", [1, 2], unit=unit) == [f"1 {one}", f"2 {unit}"]
