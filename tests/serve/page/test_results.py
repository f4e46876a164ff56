"""What the page shows of a result."""

import io
import re
import shutil
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from mwr import Predictor
from mwr.method.regressors import Method, Reference, Regressor, Window
from mwr.method.units import Units
from mwr.method.walk import walk
from mwr.method.windows import Scale
from tests.clips import scene
from tests.data.images.test_loading import saved
from tests.serve.conftest import edited
from tests.serve.page.conftest import CLASSES, PHONE, choose, says, visit
from tests.support import portrait

pytestmark = pytest.mark.slow


def row_of(count):
    """Heads that grow to the right, so that the server's order is not the page's."""
    head = portrait().crop((60, 20, 200, 200))
    heads = [head.resize((70 + 2 * n, 90 + 3 * n)) for n in range(count)]
    return scene((100 * count, 240), *((each, (100 * n, 50)) for n, each in enumerate(heads)))


def rectangles(page, selector):
    boxes = [each.bounding_box() for each in page.locator(selector).all()]
    return [(b["x"], b["y"], b["x"] + b["width"], b["y"] + b["height"]) for b in boxes]


def apart(a, b):
    return a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


@pytest.mark.parametrize("count", [5, 12])
def test_each_face_of_a_row_can_be_read_and_tapped_on_a_phone(served, page, ages, count):
    photo = row_of(count)
    faces = sorted(ages.predict_faces(photo, trace=True), key=lambda face: face.box[0])
    visit(page, served(ages))
    choose(page, saved(photo, "PNG"))
    says(page, f"{count} faces")
    tags, (picture,) = rectangles(page, ".tag:visible"), rectangles(page, "#photo")
    assert len(tags) == count and all(apart(*pair) for pair in combinations(tags, 2))
    assert all(picture[0] <= tag[0] + 0.5 and tag[2] <= picture[2] + 0.5 for tag in tags)
    assert all(min(c[2] - c[0], c[3] - c[1]) >= 44 for c in rectangles(page, ".card"))
    expect(page.locator(".card strong")).to_have_text([f"{face.rank} years" for face in faces])
    if count == 5:
        expect(page.locator(".tag .rank:visible")).to_have_text([str(e.rank) for e in faces])
    for number, face in reversed([*enumerate(faces, 1)]):
        x, y, width, height = np.array(face.box) * (picture[2] - picture[0]) / photo.width
        page.locator("#boxes").click(position={"x": x + width / 2, "y": y + height / 2})
        expect(page.locator("#whose")).to_have_text(f"Age of face {number} in a.png")
    between = "9 times in 10 between {} and {}".format(*faces[0].interval)
    expect(page.locator("#headline")).to_have_text(f"About {faces[0].rank} years")
    expect(page.locator("#interval")).to_have_text(between)
    expect(page.locator("#way-title")).to_contain_text("face 1")
    expect(page.locator("#way-title")).to_be_in_viewport()
    tag = page.locator(".tag").nth(3)
    tag.scroll_into_view_if_needed()
    tag.click(force=True)
    expect(page.locator("#whose")).to_contain_text("face 4")
    page.locator(".card").nth(2).focus()
    page.keyboard.press("Enter")
    expect(page.locator("#whose")).to_contain_text("face 3")
    expect(page.locator(".box.unfamiliar .doubt")).to_have_count(sum(e.unfamiliar for e in faces))


def test_the_chance_of_at_least_is_the_models(served, page, ages):
    photo = saved(portrait(), "PNG")
    rank = ages.predict(photo).rank
    visit(page, served(ages))
    expect(page.locator("h1")).to_have_text("Estimate the age of a face")
    choose(page, photo)
    expect(page.locator("#distribution .bar")).to_have_count(len(ages.ranks))
    for threshold in (rank, rank - 2.5):
        (chance,) = ages.predict(photo, at_least=threshold).at_least.values()
        page.get_by_label("Chance of at least").fill(str(threshold))
        expect(page.locator("output")).to_have_text(f"{chance:.0%}")
    page.get_by_label("Chance of at least").fill("500")
    expect(page.locator("output")).to_contain_text("enter a number from")


def test_an_unfamiliar_face_is_marked_on_the_picture(served, page, bundle, tmp_path):
    """To a model of glasses, any face is."""
    visit(page, served(edited(shutil.copytree(bundle, tmp_path / "a.mwr"), subject="faces")))
    choose(page, saved(portrait(), "PNG"))
    expect(page.locator(".box.unfamiliar .doubt")).to_be_visible()
    expect(page.locator("#warning")).to_contain_text("this face is unfamiliar")


def test_long_names_of_classes(served, page, named, glasses, pictures):
    found = named.predict(pictures[18], trace=True, at_least=CLASSES[6])
    visit(page, served(named, images=glasses / "train"))
    choose(page, pictures[18].read_bytes())
    expect(page.locator("#headline")).to_have_text(found.label)
    page.get_by_label("Chance of at least").select_option(label=CLASSES[6])
    expect(page.locator("output")).to_have_text(f"{found.at_least[CLASSES[6]]:.0%}")
    expect(page.locator("#guess img")).to_have_count(len(found.nearest))
    page.get_by_text("Each step in detail").click()
    expect(page.locator("#steps img")).to_have_count(2 * len(found.trace))
    expect(page.locator("#steps")).to_contain_text(f"Between “{CLASSES[found.trace[0].lower]}”")
    names = rectangles(page, "#walk .ticks > *")
    assert all(apart(*pair) for pair in combinations(names, 2))
    assert all(name[0] >= 0 and name[2] <= PHONE["width"] for name in names)
    (answer,) = rectangles(page, ".result .estimate")
    (name,) = rectangles(page, f"#walk .ticks > :text-is('{found.label}')")
    assert answer[1] + answer[3] == pytest.approx(name[1] + name[3], abs=3)
    assert not re.search(r"\d\.\d|face", page.inner_text("body"), re.IGNORECASE)
    assert page.locator("i:text-is('Filled')").count() == 0


def test_an_interval_of_one_class_is_said_once(served, page, named, pictures, tmp_path):
    sure = {"coverage": 0.95, "images": 100, "tail": 0.5}
    with Predictor(
        edited(shutil.copytree(named.bundle.path, tmp_path / "a"), distribution=sure)
    ) as own:
        image = next(each for each in pictures if len(set(own.predict(each).interval)) == 1)
        visit(page, served(own))
        choose(page, image.read_bytes())
        expect(page.locator("#status")).to_have_text(
            f"{own.predict(image).label}; 19 times in 20 exactly that."
        )


def test_a_bundle_with_no_distribution_interval_or_local_stage(
    served, page, bundle, pictures, tmp_path
):
    bare = {"distribution": None, "intervals": None, "subject": None, "label": None}
    own = edited(shutil.copytree(bundle, tmp_path / "bare.mwr"), {"local_steps": 0}, **bare)
    with Predictor(own, "cpu") as model:
        found = model.predict(pictures[18], trace=True)
        visit(page, served(model))
        choose(page, pictures[18].read_bytes())
        expect(page.locator("#status")).to_have_text(f"Rank: about {found.rank}.")
        expect(page.locator("#walk .step")).to_have_count(len(found.trace))
        expect(page.locator("#chances")).to_be_hidden()
        assert not re.search("specialist|undefined|null|NaN", page.inner_text("body"))
        page.get_by_label("Find faces").check()
        says(page, "No face was found")


def with_one_digit(value):
    """Only a value that rounds upward is shown with a half."""
    return f"{value - 0.05 * (0.45 <= value % 1 < 0.5):.1f}"


def test_an_adapted_bundle_shows_its_correction(served, page, bundle, pictures, tmp_path):
    lower = {"values": [n / 2 for n in range(10)], "weights": [0] * 16}
    own = edited(shutil.copytree(bundle, tmp_path / "a.mwr"), correction=lower)
    with Predictor(own, "cpu") as model:
        found = model.predict(pictures[30])
        visit(page, served(model))
        choose(page, pictures[30].read_bytes())
        before, after = map(with_one_digit, (found.walk_value, found.value))
        expect(page.locator("#walk .adapted")).to_have_text(f"Adjusted{after}")
        page.get_by_text("Each step in detail").click()
        turns = f"turns {before} into {after}"
        expect(page.locator("#steps")).to_contain_text(turns)


# Each result's last value, as the page's own arithmetic has it, and what that took.
ARITHMETIC = """async ([info, rows]) => {
    const [{ Model }, { stepsOf }] = await Promise.all(
        ["model", "steps"].map((name) => import(`./page/${name}.js`)));
    return rows.map((row) => {
        const last = stepsOf(new Model(info), row).at(-1);
        return [(last.circle ?? last).value, Boolean(last.circle), last.windows.length];
    });
}"""


def in_units(found, units):
    trace = [
        asdict(step) | {"start": units.rank(step.start), "estimate": units.value(step.estimate)}
        for step in found.trace
    ]
    return {"trace": trace, "value": units.value(found.value)}


def regressor(name, low, high):
    """One window serves all of its ranks."""
    window = Window(low, high, *[Reference(0, "", 0)] * 2, 0)
    return Regressor(name, 0, (low, high), (window,), (0,) * (high - low + 1))


@pytest.mark.parametrize("ranks", [[*range(10)], [2**n for n in range(10)]])
def test_the_means_on_the_page_are_those_of_the_walk(served, page, model, ranks):
    """Estimates that are noise make walks of every kind."""
    regressors = regressor("global", 0, 9), regressor("local0", 0, 6), regressor("local1", 3, 9)
    method = Method(regressors, Scale(), 1, 5, 4, 4, average_circles=True)
    rng, units = np.random.default_rng(0), Units(tuple(ranks))
    rows = [in_units(walk(method, 5, lambda *_: rng.uniform(0, 9)), units) for _ in range(200)]
    visit(page, client := served(model))
    info = client.get("/info").json() | {"ranks": ranks, "average_circles": True}
    found = page.evaluate(ARITHMETIC, [info, rows])
    values, circles, windows = zip(*found, strict=True)
    assert any(circles) and max(windows) > 1
    assert values == pytest.approx([row["value"] for row in rows], rel=1e-6)


def turned_webp(photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    return saved(photo.rotate(90, expand=True), "WEBP", exif=exif, lossless=True)


def heic(photo):
    pytest.importorskip("pillow_heif").register_heif_opener()
    return saved(photo, "HEIF")


@pytest.mark.parametrize("write", [turned_webp, heic, lambda photo: saved(photo, "TIFF")])
def test_the_box_lies_on_the_face_in_any_format(served, page, ages, write):
    photo = scene((520, 300), (portrait(), (250, 0)))
    x, y, width, height = ages.predict_faces(photo)[0].box
    visit(page, served(ages))
    choose(page, write(photo))
    says(page, "About")
    seen = Image.open(io.BytesIO(page.locator(".box").screenshot())).convert("RGB")
    face = photo.crop((x, y, x + width, y + height))
    inner = [
        np.array(e.resize((16, 16), Image.Resampling.BOX), int)[1:-1, 1:-1] for e in (seen, face)
    ]
    assert np.abs(inner[0] - inner[1]).mean() < 12
