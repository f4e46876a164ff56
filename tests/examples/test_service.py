import asyncio
import runpy

import httpx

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
