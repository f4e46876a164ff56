"""Restarts, keys, waiting, and what can go wrong with a file."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from mwr.serve import create_app
from tests.clips import scene
from tests.data.images.test_loading import claiming, saved
from tests.runtime.test_batcher import crowd
from tests.serve.conftest import running
from tests.serve.page.conftest import button, choose, says, visit
from tests.serve.test_clients import NEARLY_BLACK
from tests.support import held_back, portrait

pytestmark = pytest.mark.slow
PASTE = """(bytes) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png"));
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def drop(page, *paths):
    """As from a file manager."""
    browser = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 300, "data": data})


def enter(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_after_a_restart_results_are_in_the_new_bundles_words(page, named, ages, pictures):
    with running(create_app(named, api_key="")) as client:
        visit(page, client)
        choose(page, pictures[4].read_bytes())
        expect(page.locator("#headline")).to_have_text(named.predict(pictures[4]).label)
    choose(page, photo := saved(portrait(), "PNG"))
    says(page, "cannot be reached")
    with running(create_app(ages, api_key=""), client.base_url.port):
        button(page, "Try again").click()
        expect(page.locator("#headline")).to_have_text(f"About {ages.predict(photo).rank} years")
    expect(page.locator(".box")).to_have_count(1)
    assert "Filled" not in page.inner_text("body")


def test_a_list_that_a_restart_interrupts_starts_afresh(page, named, model, pictures):
    sent = []

    def only_the_first(route):
        sent.append(route)
        route.abort() if len(sent) == 2 else route.continue_()

    page.route("**/predict?*", only_the_first)
    with running(create_app(named, api_key="")) as client:
        visit(page, client)
        drop(page, *pictures[::15])
        says(page, "cannot be reached")
        expect(page.locator(".card")).to_contain_text(["Filled"])
    with running(create_app(model, api_key=""), client.base_url.port):
        button(page, "Try again").click()
        says(page, "3 pictures")
    ranks = [str(each.rank) for each in model.predict_batch(pictures[::15])]
    expect(page.locator(".card strong")).to_have_text(ranks)


def test_a_server_that_keeps_changing_its_model_is_given_up(served, page, model, pictures):
    visit(page, served(model))
    page.route("**/predict?*", lambda route: route.fulfill(headers={"MWR-Model": "another"}))
    choose(page, pictures[0].read_bytes())
    says(page, "keeps changing its model")


def test_each_new_photo_is_searched_for_faces(served, page, ages, pictures):
    visit(page, served(ages))
    find, photo = page.get_by_label("Find faces"), scene((520, 300), (portrait(), (250, 0)))
    expect(find).to_be_disabled()
    choose(page, pictures[0].read_bytes())
    says(page, "turn off “Find faces”")
    find.uncheck()
    says(page, "The whole picture was taken for a face")
    choose(page, saved(photo, "PNG"))
    expect(page.locator("#whose")).to_have_text("Age of the face in a.png")
    expect(page.locator("#headline")).to_have_text(f"About {ages.predict(photo).rank} years")
    find.uncheck()
    button(page, "Use the camera").click()
    expect(find).to_be_checked()
    expect(find).to_be_disabled()


def test_a_key_outlasts_a_server_that_is_down_and_a_reload(page, model, pictures):
    with running(create_app(model, api_key="Tür 鍵")) as client:
        page.goto(str(client.base_url))
        says(page, "needs its API key")
        enter(page, "wrong")
        says(page, "did not accept")
    enter(page, "Tür 鍵")
    says(page, "cannot be reached")
    with running(create_app(model, api_key="Tür 鍵"), client.base_url.port):
        button(page, "Try again").click()
        says(page, "to begin")
        page.reload()
        says(page, "to begin")
        page.evaluate(PASTE, list(pictures[30].read_bytes()))
        expect(page.locator("#whose")).to_contain_text("pasted.png")


def test_a_request_that_hangs_ends_and_can_be_tried_again(served, page, model, pictures):
    page.clock.install()
    visit(page, served(model))
    with held_back(model):
        with page.expect_request("**/predict?*"):
            choose(page, pictures[0].read_bytes())
        page.clock.fast_forward(61_000)
        says(page, "did not answer within 60 seconds")
    button(page, "Try again").click()
    expect(page.locator("#headline")).to_be_visible()


def test_each_error_has_the_advice_that_fits(served, page, ages, tmp_path):
    visit(page, served(ages, max_body=100_000, max_faces=2))
    for content, advice in [
        (b"no image", "<img src=x>: not an image in a format that can be read. Choose a picture"),
        (bytes(100_001), "0.1 MB that this server takes. Choose a smaller picture"),
        (claiming(9000), "pixels. Choose a smaller picture"),
        (saved(crowd(3), "JPEG"), "2 faces. Choose a part of the picture"),
        (saved(portrait(), "JPEG")[:2000], "Save or download the picture again"),
        (NEARLY_BLACK, "how many count: save it as an 8-bit PNG or JPEG."),
    ]:
        choose(page, content, "<img src=x>")
        says(page, advice)
    drop(page, tmp_path)
    says(page, "Choose a file, and not a folder")


def test_all_dropped_files_and_all_pages_are_ranked(served, page, named, pictures, tmp_path):
    (tmp_path / "notes.txt").write_text("no image")
    first, second = (Image.open(pictures[n]) for n in (20, 39))
    first.save(tmp_path / "two.tiff", save_all=True, append_images=[second])
    visit(page, served(named))
    drop(page, pictures[0], tmp_path / "notes.txt", tmp_path / "two.tiff")
    says(page, "1 of the 3 files got no answer")
    labels = [each.label for each in named.predict_batch([pictures[0], first, second])]
    expect(page.locator(".card")).to_have_text(labels)
    expect(page.locator("#results")).to_contain_text("notes.txtNo answer: not an image")
    page.locator(".card").last.click()
    expect(page.locator("#whose")).to_have_text("Level of two.tiff (2 of 2)")


def test_another_sites_page_can_call_only_if_it_is_named(served, page, model, pictures):
    site = served(model)
    page.goto(f"{site.base_url}/health")
    call = """([url, bytes]) => fetch(url, { method: "POST", body: new Uint8Array(bytes) })
        .then((reply) => reply.status, () => "refused")"""
    for origins, outcome in (([], "refused"), ([str(site.base_url)], 200)):
        client = served(model, allow_origin=origins)
        sent = [f"{client.base_url}/predict", list(pictures[0].read_bytes())]
        assert page.evaluate(call, sent) == outcome
        assert ("mwr_rank_count 1.0" in client.get("/metrics").text) == bool(origins)
