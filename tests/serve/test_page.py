"""The page, in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from mwr import Predictor
from tests.clips import scene
from tests.support import AGES, held_back, portrait

pytestmark = pytest.mark.slow
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
]
GIVE = """([kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `${kind}.png`));
    document.body.dispatchEvent(kind === "drop"
        ? new DragEvent(kind, {dataTransfer: data, bubbles: true})
        : new ClipboardEvent(kind, {clipboardData: data, bubbles: true}));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, or else the one from `playwright install chromium`."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    """As wide as a phone."""
    page, errors, asked = browser.new_page(viewport={"width": 360, "height": 700}), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    yield page
    assert not errors and all(url.startswith(page.url) for url in asked)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()


def choose(page, name, content):
    page.locator("#file").set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_from_an_upload_to_each_faces_walk_and_through_an_error(served, page, tmp_path):
    photo = tmp_path / "two.png"
    scene((520, 300), (portrait(), (0, 0)), (portrait(150), (330, 60))).save(photo)
    with Predictor(AGES, "cpu") as model:
        faces, status = model.predict_faces(photo, trace=True), page.get_by_role("status")
        page.goto(str(served(model).base_url))
        expect(status).to_contain_text("to begin")
        with held_back(model):
            choose(page, photo.name, photo.read_bytes())
            expect(status).to_contain_text("Ranking two.png")
        expect(page.locator("#boxes button")).to_have_count(2)
        buttons = page.locator("#results button")
        buttons.first.focus()
        for number, face in enumerate(faces):
            page.keyboard.press("Enter")
            title = "Face {}: {} ({} to {})".format(number + 1, face.rank, *face.interval)
            expect(page.locator("#results [aria-pressed=true]")).to_contain_text(title)
            steps = [f"Between {step.lower} and {step.upper}" for step in face.trace]
            expect(page.locator("#walk .step")).to_contain_text(steps)
            page.keyboard.press("Tab")
        shown, box = (
            page.locator(each).last.bounding_box() for each in ("#photo", "#boxes button")
        )
        assert (box["x"] - shown["x"]) / shown["width"] * 520 == pytest.approx(
            faces[1].box[0], abs=2
        )

        choose(page, "<img src=x>.png", b"no image")
        expect(status).to_contain_text("<img src=x>.png was not ranked: not an image")
        expect(page.locator("#walk li")).to_have_count(0)

        page.get_by_role("button", name="Use the camera").click()
        page.get_by_role("button", name="Take the photo").click()
        expect(status).to_contain_text("No face was found in The camera's photo")
        page.get_by_label("Find faces").uncheck()
        expect(page.get_by_role("alert")).to_contain_text("unfamiliar")


def test_named_classes_a_key_and_the_references_pictures(
    served, page, bundle, model, glasses, pictures, tmp_path
):
    named = shutil.copytree(bundle, tmp_path / "named.mwr")
    classes = [f"<i>level {number}</i>" for number in range(10)]
    manifest = json.loads((named / "manifest.json").read_text()) | {"classes": classes}
    (named / "manifest.json").write_text(json.dumps(manifest))
    page.goto(
        str(served(named, precision="fp32", api_key="sesame", images=glasses / "train").base_url)
    )
    for key, answer in (("wrong", "did not accept"), ("sesame", "to begin")):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text(answer)
    for kind, picture in (("drop", pictures[4]), ("paste", pictures[30])):
        page.evaluate(GIVE, [kind, list(picture.read_bytes())])
        expect(page.locator("#walk")).to_contain_text(
            f"Result: {classes[model.predict(picture).rank]}"
        )
    expect(page.locator("#walk .step").first.locator("img")).to_have_count(2)
    assert page.locator("i").count() == 0
