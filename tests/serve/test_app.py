import io
import shutil
import tempfile

import numpy as np
import pytest
from fastapi import FastAPI
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from mwr import BackendError, InputError
from mwr.files import digest
from mwr.serve import create_app
from tests.data.test_images import claiming, saved
from tests.serve.conftest import running
from tests.stored.test_formats import ARCHIVES, unpacked
from tests.support import json_lines, mwr, portrait

FP32 = {"device": "cpu", "precision": "fp32"}


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


@pytest.mark.parametrize("flags", [(), ("trace",), ("faces", "trace")])
def test_replies_are_the_rows_of_mwr_predict(served, bundle, tmp_path, flags):
    portrait().save(photo := tmp_path / "photo.jpg")
    options = [f"--{flag}" for flag in (*flags, "precision=fp32", "device=cpu", "format=jsonl")]
    rows = json_lines(mwr("predict", bundle, photo, *options).stdout)
    client = served(bundle, images=tmp_path, **FP32)
    reply = client.post("/predict", content=photo.read_bytes(), params=dict.fromkeys(flags, True))
    assert reply.json() == {"predictions": [row | {"source": "body"} for row in rows]}
    schema = client.get("/openapi.json").json()["components"]["schemas"]["Row"]
    assert set(rows[0]) <= set(schema["properties"])


def test_a_bad_image_among_several_costs_its_own_row(served, model, pictures):
    client, names = served(model), ["<b>é.png", "cut.png", "c.png"]
    contents = [pictures[0].read_bytes(), pictures[1].read_bytes()[:200], pictures[39].read_bytes()]
    files = [("file", each) for each in zip(names, contents, strict=True)]
    rows = client.post("/predict", files=files).json()["predictions"]
    assert [row["source"] for row in rows] == names and "cut or damaged" in rows[1]["error"]
    assert [row["rank"] for row in rows[::2]] == [model.predict(pictures[n]).rank for n in (0, 39)]
    client.get("/no/such/route")
    found = metrics(client)
    assert found["mwr_requests_total", "/predict", "200"] == found["mwr_errors_total", "image"] == 1
    assert found["mwr_requests_total", "other", "404"] == found["mwr_errors_total", "http_404"] == 1
    assert found["mwr_rank_count",] == found["mwr_familiarity_count",] == 2
    assert found["mwr_rank_sum",] == rows[0]["rank"] + rows[2]["rank"]
    assert (found["mwr_batch_size_sum",], found["mwr_queue_images",]) == (2, 0)


def test_refusals_name_their_cause(served, model, pictures):
    client, good = served(model, max_queue=2), pictures[0].read_bytes()
    form = {"content-type": "multipart/form-data; boundary=b"}
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%b\r\n' % good
    for request, status, cause in [
        ({"content": b""}, 422, "empty"),
        ({"content": str(pictures[0])}, 422, "not an image"),
        ({"content": claiming(9000)}, 422, "past the limit"),
        ({"content": good, "params": {"faces": "perhaps"}}, 422, "faces: "),
        ({"files": {"file": b"text"}}, 422, "not an image"),
        ({"files": {"image": good}}, 422, "named 'file'"),
        ({"files": {"file": (None, str(pictures[0]))}}, 422, "named 'file'"),
        ({"files": [("file", good)] * 3}, 400, "Too many files"),
        ({"content": good, "headers": form}, 400, "form cannot be read"),
        ({"content": part + part[:200], "headers": form}, 400, "form is cut"),
    ]:
        reply = client.post("/predict", **request)
        assert reply.status_code == status and cause in reply.json()["detail"], reply.text


def test_a_large_upload_stays_off_the_disk(served, model, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (800, 800, 3), np.uint8)
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", None)
    reply = served(model).post("/predict", files={"file": saved(Image.fromarray(noise), "BMP")})
    assert reply.status_code == 200


def test_health_follows_the_backend(served, model, pictures, monkeypatch):
    def lost(_):
        raise BackendError("the card fell off the bus")

    client, image = served(model), pictures[0].read_bytes()
    assert client.get("/health").status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(model.backend, "load", lost)
        for reply in (client.post("/predict", content=image), client.get("/health")):
            assert reply.status_code == 503 and "fell off" in reply.text
    assert client.post("/predict", content=image).is_success and client.get("/health").is_success


def test_a_key_guards_all_but_the_health_and_the_page(served, model, monkeypatch):
    monkeypatch.setenv("MWR_API_KEY", "sesame")
    client = served(model)
    routes = {route.path: min(route.methods) for route in client.app.routes}
    assert {"/predict", "/info", "/metrics", "/openapi.json", "/reference"} < set(routes)
    for path, method in routes.items():
        is_open = path in ("/", "/health") or path.startswith("/page/")
        for wrong in ({}, {"Authorization": "Bearer sesam"}, {"X-API-Key": b"\xff"}):
            assert (client.request(method, path, headers=wrong).status_code != 401) == is_open
        for right in ({"Authorization": "Bearer sesame"}, {"X-API-Key": "sesame"}):
            assert client.request(method, path, headers=right).status_code in (200, 422)


def test_only_the_references_pictures_are_served(served, model, glasses, pictures, tmp_path):
    folder = shutil.copytree(glasses / "train", tmp_path / "train")
    shutil.copy(pictures[0], private := folder / "private.png")
    client, step = served(model, images=folder), model.predict(pictures[20], trace=True).trace[0]
    reply = client.get("/reference", params={"file": step.lower_file, "rank": step.lower})
    (path,) = (each for each in folder.glob("*/*") if digest(each) == step.lower_file)
    original = np.array(Image.open(path), int)
    assert np.abs(np.array(Image.open(io.BytesIO(reply.content))) - original).mean() < 8
    for name in (private.name, digest(private), private, f"../train/{private.name}"):
        assert client.get("/reference", params={"file": str(name), "rank": 0}).status_code == 404
    with pytest.raises(InputError, match="needs a folder"):
        create_app(model, images=private)


def test_it_can_be_mounted(bundle, pictures):
    outer, inner = FastAPI(), create_app(bundle, api_key="", **FP32)
    outer.mount("/ages", inner)
    with running(outer) as client:
        assert client.post("/ages/predict", content=pictures[0].read_bytes()).is_success
        assert client.get("/ages/info").json()["bundle"]["ranks"] == [0, 9]
        assert client.get("/ages/openapi.json").json()["servers"] == [{"url": "/ages"}]
    inner.state.close()


def test_without_their_pictures_no_reference_is_named(served, tmp_path):
    old = unpacked(ARCHIVES[1], tmp_path)
    image = (old / "images" / "3" / "0.jpg").read_bytes()
    named, unnamed = (
        served(old / "model.mwr", **options).post("/predict?trace=true", content=image).text
        for options in ({"images": old / "images"}, {})
    )
    assert ".jpg" in named and ".jpg" not in unnamed and "rho" in unnamed


def test_every_page_is_ranked_within_the_limits(served, model, pictures):
    first, *others = (Image.open(each) for each in pictures[::15])
    pages = saved(first, "TIFF", save_all=True, append_images=others)
    rows = served(model).post("/predict", content=pages).json()["predictions"]
    expected = [each.rank for each in model.predict_batch(pictures[::15])]
    assert [(row["frame"], row["rank"]) for row in rows] == list(enumerate(expected))
    reply = served(model, max_pixels=2 * first.width**2).post("/predict", content=pages)
    assert reply.status_code == 422 and "past the limit" in reply.text
