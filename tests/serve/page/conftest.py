"""The page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from mwr import Predictor
from tests.serve.conftest import edited
from tests.support import AGES, with_distribution

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-background-networking"),
    *("--use-fake-device-for-media-stream=device-count=2", "--use-fake-ui-for-media-stream"),
]
PHONE = {"width": 390, "height": 760}
CLASSES = [f"<i>Filled</i> as far as the {n}, or a little above that mark" for n in "ABCDEFGHIJ"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, or else the one from `playwright install chromium`."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def page(browser):
    """As wide as a phone. It never scrolls sideways, and calls nothing but the test's servers."""
    page, errors, asked = browser.new_page(viewport=PHONE, reduced_motion="reduce"), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    yield page
    assert not errors and all(url.startswith("http://127.0.0.1:") for url in asked)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.close()


@pytest.fixture(scope="session")
def ages(tmp_path_factory):
    with Predictor(with_distribution(AGES, tmp_path_factory.mktemp("a") / "ages"), "cpu") as opened:
        yield opened


@pytest.fixture(scope="session")
def named(bundle, tmp_path_factory):
    """A model of whole pictures, whose classes have long names."""
    own = with_distribution(bundle, tmp_path_factory.mktemp("n") / "named.mwr")
    with Predictor(edited(own, classes=CLASSES, label="level"), "cpu", precision="fp32") as opened:
        yield opened


def visit(page, client):
    page.goto(str(client.base_url))
    says(page, "to begin")


def says(page, text):
    expect(page.locator("#status")).to_contain_text(text)


def choose(page, content, name="a.png"):
    page.locator("#file").set_input_files({"name": name, "mimeType": "", "buffer": content})


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name, exact=True):
    """With the keyboard."""
    expect(found := page.get_by_role("button", name=name, exact=exact)).to_be_visible()
    found.press("Enter")


def with_query(page, wanted):
    """A list that gains each request whose address has that text."""
    found = []
    page.on("request", lambda request: wanted in request.url and found.append(request))
    return found
