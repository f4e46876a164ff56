"""The camera is Chromium's own stand-in."""

import pytest
from playwright.sync_api import expect

from tests.serve.page.conftest import button, choose, press, says, visit, with_query
from tests.support import held_back

pytestmark = pytest.mark.slow

# It notes each stream that the page opens. While `permission` is pending, so is the camera.
WATCH = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
Object.assign(window, { streams: [], facings: [], permission: null });
navigator.mediaDevices.getUserMedia = async (wanted) => {
    facings.push(wanted.video.facingMode);
    await permission;
    streams.push(await open(wanted));
    return streams.at(-1);
};"""
ON = "streams.map((stream) => stream.active)"


@pytest.fixture(autouse=True)
def watched(page):
    page.add_init_script(WATCH)


def test_double_clicks_leave_no_camera_on_and_lose_no_photo(served, page, ages):
    visit(page, served(ages))
    photos = with_query(page, "predict")
    button(page, "Use the camera").dblclick()
    button(page, "Close the camera").dblclick()
    says(page, "to begin")
    assert page.evaluate(ON) == [False]

    button(page, "Use the camera").click()
    button(page, "Take the photo").dblclick(delay=30)
    says(page, "No face was found in the camera's photo")
    expect(page.locator("#photo")).to_be_visible()
    assert page.evaluate(ON) == [False, False] and len(photos) == 1
    assert page.evaluate("facings") == ["user", "user"]


def test_each_button_leaves_the_focus_on_the_next(served, page, ages):
    visit(page, served(ages))
    for pressed, said, focused in [
        ("Use the camera", "Take a photo", "Take the photo"),
        ("Switch camera", "Take a photo", "Switch camera"),
        ("Go live", "no face is in view", "Stop live"),
        ("Stop live", "Take a photo", "Go live"),
        ("Close the camera", "to begin", "Use the camera"),
        ("Use the camera", "Take a photo", "Take the photo"),
        ("Take the photo", "No face was found", "Use the camera"),
    ]:
        press(page, pressed)
        says(page, said)
        expect(button(page, focused)).to_be_focused()
    page.keyboard.down("Enter")
    expect(button(page, "Take the photo")).to_be_focused()
    page.keyboard.down("Enter")
    assert button(page, "Take the photo").is_visible()


def test_a_camera_that_is_allowed_too_late_stays_off(served, page, model, pictures):
    visit(page, served(model))
    page.evaluate("() => { permission = new Promise((resolve) => (window.allow = resolve)); }")
    button(page, "Use the camera").click()
    choose(page, pictures[0].read_bytes())
    expect(page.locator("#headline")).to_be_visible()
    page.evaluate("allow()")
    page.wait_for_function("() => streams.length && !streams[0].active")
    expect(page.locator("#photo")).to_be_visible()


def test_live_frames_follow_the_replies_from_the_back_camera(served, page, named):
    visit(page, served(named))
    frames = with_query(page, "predict")
    button(page, "Use the camera").click()
    button(page, "Switch camera").click()
    with held_back(named):
        with page.expect_request("**/predict?*"):
            button(page, "Go live").dblclick()
        page.wait_for_timeout(500)
        assert len(frames) == 1
    while len(frames) < 4:
        page.wait_for_event("request")
    expect(page.locator("#headline")).to_contain_text("Filled")
    assert page.evaluate("facings") == ["environment", "user"]
    assert page.evaluate(ON) == [False, True]
    assert "face" not in page.inner_text("body").lower()
    button(page, "Close the camera").click()
    says(page, "to begin")
    sent = len(frames)
    page.wait_for_timeout(500)
    assert len(frames) == sent and page.evaluate(ON) == [False, False]
