import asyncio
import re
import runpy
import subprocess
import sys

import httpx
import pytest
from PIL import Image

from mwr import Predictor
from tests.data.images.test_loading import saved
from tests.serve.conftest import running
from tests.serve.test_clients import from_curl
from tests.support import AGES, ROOT

SERVICE = ROOT / "examples" / "service.py"
service = runpy.run_path(str(SERVICE))


def post_together(model, uploads):
    async def post():
        app = service["make_app"](model)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app")
        async with client:
            assert (await client.get("/mwr/health")).status_code == 200
            calls = [client.post("/rank", files={"image": content}) for content in uploads]
            return await asyncio.gather(*calls), (await client.get("/counts")).json()

    return asyncio.run(post())


def test_concurrent_uploads_share_batches_and_get_their_own_ranks(model, pictures):
    answers, counts = post_together(model, [picture.read_bytes() for picture in pictures])
    assert [each.json()["rank"] for each in answers] == [
        each.rank for each in model.predict_batch(pictures)
    ]
    assert counts["batches"] < counts["images"] == len(pictures)


def test_a_bad_upload_fails_alone(model, pictures):
    uploads = [b"no image", pictures[0].read_bytes(), bytes(service["MAX_UPLOAD"] + 1)]
    answers, _ = post_together(model, uploads)
    assert [each.status_code for each in answers] == [422, 200, 413]
    assert "not an image" in answers[0].json()["detail"]


def test_the_key_guards_its_own_routes_too(model, pictures, monkeypatch):
    monkeypatch.setenv("MWR_API_KEY", "sesame")
    files = {"image": pictures[0].read_bytes()}
    with running(service["make_app"](model)) as client:
        for headers, status in (({}, 401), ({"X-API-Key": "sesame"}, 200)):
            assert client.post("/rank", files=files, headers=headers).status_code == status
            assert client.get("/counts", headers=headers).status_code == status
        assert client.get("/openapi.json").status_code == 404
        assert client.get("/mwr/health").is_success
        assert "<title>" in client.get("/", follow_redirects=True).text


def test_a_client_can_follow_the_advice(pictures):
    files, glass = {"image": pictures[0].read_bytes()}, Image.open(pictures[0])
    pages = {"image": saved(glass, "TIFF", save_all=True, append_images=[glass.rotate(90)])}
    with Predictor(AGES, "cpu") as ages, running(service["make_app"](ages)) as client:
        advice = re.search(r"add (\S+) to the URL", client.post("/rank", files=files).text)
        found = client.post(f"/rank?{advice[1]}", files=files).json()
        assert found["rank"] == ages.predict(pictures[0], aligned=True).rank
        assert "send each as a file of its own" in client.post("/rank", files=pages).text


@pytest.mark.slow
def test_the_address_that_it_prints_has_the_page_and_takes_an_offer_of_http2(bundle, pictures):
    program = [sys.executable, SERVICE, bundle, "--port=0"]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(url for line in server.stderr for url in re.findall(r"http://\S+", line))
            assert "<title>" in httpx.get(url, follow_redirects=True, trust_env=False).text
            (found,) = from_curl(f"{url}/rank", "--form", f"image=@{pictures[0]}")
            assert "rank" in found
        finally:
            server.kill()
