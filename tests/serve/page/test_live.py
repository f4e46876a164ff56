"""Live mode, before a camera that shows what the test puts there. The page's clock stands still."""

import base64

import pytest
from playwright.sync_api import expect

from tests.clips import scene
from tests.data.images.test_loading import saved
from tests.serve.page.conftest import button, press, says, visit
from tests.support import held_back, portrait

pytestmark = pytest.mark.slow

CAMERA = """
const canvas = Object.assign(document.createElement("canvas"), { width: 640, height: 300 });
window.sight = new Image();
(function draw() {
    canvas.getContext("2d").drawImage(sight, 0, 0);
    scheduler.postTask(draw, { delay: 50 });
})();
navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();"""
LEFT, RIGHT = (portrait(190), (10, 60)), (portrait(), (370, 0))


def put(page, *placed):
    jpeg = base64.b64encode(saved(scene((640, 300), *placed), "JPEG", quality=95)).decode()
    page.evaluate("(uri) => { sight.src = uri; }", f"data:image/jpeg;base64,{jpeg}")


def is_on_the_right(page):
    return page.evaluate(
        "parseFloat(document.querySelector('.box.chosen').style.getPropertyValue('--x')) > 50"
    )


def has_no_answer(page):
    return page.locator("#answer").is_hidden() and not page.locator(".box, .card strong").count()


@pytest.fixture(autouse=True)
def live(page, served, ages):
    page.add_init_script(CAMERA)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    visit(page, served(ages))
    put(page, RIGHT)
    press(page, "Use the camera")
    press(page, "Go live")
    expect(page.locator("#whose")).to_contain_text("Age of the face")


def test_the_answer_stays_with_its_person(page):
    whose, cards = page.locator("#whose"), page.locator("#people .card")
    put(page, LEFT, RIGHT)
    expect(cards).to_have_count(2)
    assert is_on_the_right(page) and "face 1" in whose.inner_text()

    (threshold := page.get_by_label("Chance of at least")).focus()
    put(page, LEFT)
    says(page, "face 1 is out of view")
    expect(page.locator("#answer")).to_be_hidden()
    put(page, LEFT, (RIGHT[0], (340, 0)))
    expect(whose).to_be_visible()
    assert is_on_the_right(page) and "face 1" in whose.inner_text()
    expect(threshold).to_be_focused()

    press(page, "Face 2", exact=False)
    put(page, LEFT, (portrait(170), (200, 60)), RIGHT)
    expect(cards).to_have_count(3)
    expect(cards.nth(1)).to_be_focused()
    assert not is_on_the_right(page) and "face 2" in whose.inner_text()

    put(page, RIGHT)
    says(page, "face 2 is out of view")
    page.clock.run_for(1500)
    expect(whose).to_contain_text("Age of the face")
    expect(button(page, "Stop live")).to_be_focused()

    put(page, (RIGHT[0].point(lambda value: value // 5), RIGHT[1]))
    says(page, "too dark. Add some light.")


def test_a_server_that_hangs_leaves_no_answer_and_its_late_one_is_dropped(page, ages):
    with held_back(ages) as busy:
        while not busy.is_set():
            page.wait_for_timeout(20)
        page.clock.run_for(2000)
        assert has_no_answer(page) and "waiting for the server" in page.inner_text("#status")
        page.clock.run_for(20_000)
        held = []
        page.route("**/predict?*", lambda route: held.append(route), times=1)
    says(page, "too slow")
    assert has_no_answer(page)
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.locator("#headline")).to_be_visible()


def test_only_a_refusal_that_names_no_time_ends_it(page):
    page.route(
        "**/predict?*",
        lambda route: route.fulfill(status=503, headers={"Retry-After": "5"}),
        times=1,
    )
    says(page, "waiting for the server")
    page.clock.run_for(4900)
    page.wait_for_timeout(500)
    assert has_no_answer(page)
    page.clock.run_for(100)
    expect(page.locator("#headline")).to_be_visible()

    page.route("**/predict?*", lambda route: route.fulfill(status=503), times=1)
    says(page, "The live answers have stopped")
    page.clock.run_for(2000)
    assert has_no_answer(page) and "have stopped" in page.inner_text("#status")
    press(page, "Try again")
    expect(button(page, "Stop live")).to_be_focused()
