import asyncio
import runpy

import httpx

from tests.serve.conftest import running
from tests.support import ROOT

service = runpy.run_path(str(ROOT / "examples" / "service.py"))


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
