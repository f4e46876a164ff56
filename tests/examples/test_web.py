import re
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks.web_page import EXAMPLES, browsing, installed
from tests.clips import scene
from tests.export.packing.photos import faces_file
from tests.support import portrait

COLOUR_AT = "([x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
expect.set_options(timeout=30_000)


@pytest.mark.parametrize("name", ["node/rank.js", "web/index.html", "cpp/rank.cpp"])
def test_an_example_is_short_enough_to_copy(name):
    assert len((EXAMPLES / name).read_text(encoding="utf-8").splitlines()) < 60


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed")
def test_photos_and_the_camera_are_ranked_inside_the_browser(made, photos, tmp_path):
    shutil.copy(faces_file(made), installed("web", tmp_path) / "model.onnx")
    with browsing(tmp_path, scene((640, 480), (portrait(), (200, 90)))) as (page, address):
        asked, status, faces = [], page.get_by_role("status"), page.get_by_role("listitem")
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        expect(status).to_contain_text("Choose a photo")
        assert all(url.removeprefix("blob:").startswith(address) for url in asked)
        asked.clear()

        page.get_by_role("button", name="Use the camera").click()
        expect(status).to_have_text(re.compile(r"Faces: 1\. \d+\.\d frames a second"))
        page.get_by_label("Photo").set_input_files(tmp_path / "package.json")
        expect(status).to_contain_text("That failed")
        expect(faces).to_have_count(0)
        for path, found in photos.items():
            page.get_by_label("Photo").set_input_files(path)
            expect(status).to_have_text(f"Faces: {len(found['rank'])}.")
            rows = zip(found["rank"], found["interval"], found["unfamiliar"], strict=True)
            texts = [f"{r} ({i[0]} to {i[1]})" + ", unfamiliar" * bool(u) for r, i, u in rows]
            expect(faces).to_have_text(texts)
            for x, y, _, height in found["box"].tolist():
                red, green, _, _ = page.evaluate(COLOUR_AT, [x, y + height // 2])
                assert green > red + 80
        assert not [url for url in asked if not url.endswith("favicon.ico")]

        page.route("**/model.onnx", lambda route: route.fulfill(status=404))
        page.reload()
        expect(status).to_have_text(re.compile("That failed: .*model.onnx"))
