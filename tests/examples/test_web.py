import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.web_page import EXAMPLES, browsing, installed
from mwr.export.packing.running import PackedFile
from tests.clips import scene
from tests.export.packing.photos import faces_file
from tests.support import AGES, mwr, portrait

COLOUR_AT = "([x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
CAMERA = scene((640, 480), (portrait(), (200, 90)))
KEEP_STREAMS = """
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
window.streams = [];
navigator.mediaDevices.getUserMedia = (what) => streams[streams.push(ask(what)) - 1];
"""
ACTIVE = "async () => (await Promise.all(streams)).filter((each) => each.active).length"
expect.set_options(timeout=60_000)
in_a_browser = pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed")


@pytest.mark.parametrize(
    ("name", "most"), [("node/rank.js", 60), ("cpp/rank.cpp", 60), ("web/index.html", 120)]
)
def test_an_example_is_short_enough_to_copy(name, most):
    assert len((EXAMPLES / name).read_text(encoding="utf-8").splitlines()) <= most


@pytest.fixture(scope="module")
def site(made, tmp_path_factory):
    shutil.copy(
        faces_file(made),
        (folder := installed("web", tmp_path_factory.mktemp("web"))) / "model.onnx",
    )
    return folder


def texts(found):
    rows = zip(found["rank"], found["interval"], found["unfamiliar"], strict=True)
    return [f"{r} years ({i[0]} to {i[1]})" + ", unfamiliar" * bool(u) for r, i, u in rows]


@pytest.mark.slow
@in_a_browser
def test_photos_and_the_camera_are_ranked_inside_the_browser(site, photos):
    with browsing(site, CAMERA) as (page, address):
        asked, status, faces = [], page.get_by_role("status"), page.get_by_role("listitem")
        page.context.on("request", lambda request: asked.append(request.url))
        page.add_init_script(KEEP_STREAMS)
        page.goto(address)
        expect(status).to_contain_text("runs on WebAssembly")
        assert all(url.removeprefix("blob:").startswith(address) for url in asked)
        asked.clear()

        page.get_by_role("button", name="Use the camera").dblclick()
        expect(status).to_have_text("The camera is off.")
        assert page.evaluate(ACTIVE) == 0
        page.get_by_role("button", name="Use the camera").click()
        expect(status).to_have_text(re.compile(r"Faces: 1\. \d+\.\d frames a second"))
        expect(page.get_by_role("button", name="Stop the camera")).to_be_visible()
        page.get_by_label("Photo").set_input_files(site / "package.json")
        expect(status).to_have_text("package.json is no picture that this browser can read.")
        assert (faces.count(), page.evaluate("canvas.width"), page.evaluate(ACTIVE)) == (0, 0, 0)

        page.evaluate("file.addEventListener('change', () => (seen = document.body.innerText))")
        for path, found in photos.items():
            page.get_by_label("Photo").set_input_files(path)
            assert page.evaluate("seen").strip().endswith(f"Working on {path.name}…")
            expect(status).to_have_text(f"Faces: {len(found['rank'])}.")
            expect(faces).to_have_text(texts(found))
            for x, y, _, height in found["box"].tolist():
                _, green, blue, _ = page.evaluate(COLOUR_AT, [x, y + height // 2])
                assert green > blue + 80
        assert not [url for url in asked if not url.endswith("favicon.ico")]


@pytest.mark.slow
@in_a_browser
def test_what_is_missing_or_wrong_is_named(site, bundle, tmp_path):
    shutil.copy(site / "index.html", tmp_path)
    with browsing(tmp_path, CAMERA) as (page, address):

        def says(text):
            page.goto(address)
            expect(page.get_by_role("status")).to_contain_text(text)

        says("Run npm install")
        (tmp_path / "node_modules").symlink_to(site / "node_modules")
        says("model.onnx is missing. Write it with: mwr pack BUNDLE --faces")
        mwr("pack", bundle, "--out", tmp_path / "model.onnx")
        says("model.onnx is no model that finds faces")


@pytest.mark.slow
@in_a_browser
def test_on_webgpu_the_fixed_file_gives_the_ranks_that_it_gives_in_python(site):
    """It is a small one, since the adapter is software."""
    mwr(
        "pack",
        AGES,
        "--faces",
        "--frame",
        "160x192",
        "--max-faces",
        1,
        "--out",
        site / "fixed.onnx",
    )
    (frame := scene((160, 192), (portrait(160), (0, 0)))).save(photo := site / "photo.png")
    found = PackedFile(site / "fixed.onnx")(np.asarray(frame))
    with browsing(site, CAMERA, webgpu=True) as (page, address):
        page.goto(address)
        expect(page.get_by_role("status")).to_contain_text("runs on WebGPU")
        page.get_by_label("Photo").set_input_files(photo)
        said = [f"{found['rank'][0]} years"]
        expect(page.get_by_role("listitem")).to_contain_text(said, timeout=180_000)
