import base64
import io
import json
import shutil
import tempfile
from urllib.parse import urljoin

import numpy as np
import pytest
from fastapi import FastAPI
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from mwr import BackendError, InputError
from mwr.data.images.loading import load_image
from mwr.files import digest
from mwr.serve import create_app
from tests.data.images.test_loading import claiming, saved
from tests.serve.conftest import running
from tests.stored.test_formats import ARCHIVES, unpacked
from tests.support import json_lines, mwr, portrait, with_distribution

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


def test_chances_are_those_of_mwr_predict(served, bundle, pictures, tmp_path):
    own, image = with_distribution(bundle, tmp_path / "a.mwr"), pictures[17]
    flags = ("--at-least=3", "--at-least=6.5", "--probabilities", "--precision=fp32")
    (row,) = json_lines(mwr("predict", own, image, *flags, "--format=jsonl").stdout)
    client, path = served(own, **FP32), "/predict?at_least=3&at_least=6.5&probabilities=true"
    (found,) = client.post(path, content=image.read_bytes()).json()["predictions"]
    assert found == row | {"source": "body"} and list(found["at_least"]) == ["3", "6.5"]
    assert len(client.get("/info").json()["ranks"]) == len(found["probabilities"])
    for wrong, cause in (("50", "outside the ranks"), ("old", "not a number"), ("", "not a")):
        reply = client.post("/predict", params={"at_least": wrong}, content=image.read_bytes())
        assert reply.status_code == 422 and cause in reply.text


def test_json_has_base64_or_a_data_uri_and_never_a_path(served, model, pictures):
    client, content = served(model), pictures[30].read_bytes()
    (expected,) = client.post("/predict", content=content).json()["predictions"]
    plain = base64.b64encode(content).decode()
    reply = client.post("/predict", json={"image": plain})
    assert reply.json() == {"predictions": [expected | {"source": "image"}]}
    as_a_file = json.dumps({"image": plain}, indent=1).encode("utf-8-sig")
    assert client.post("/predict", content=as_a_file).json() == reply.json()

    good = [f"data:image/png;base64,{plain}", base64.encodebytes(content).decode()]
    good.append(base64.urlsafe_b64encode(content).decode().rstrip("="))
    bad = [str(pictures[30]), f"{client.base_url}/health", "data:text/plain,é"]
    rows = client.post("/predict", json={"images": good + bad}).json()["predictions"]
    assert [row["source"] for row in rows] == [f"images[{n}]" for n in range(6)]
    assert [row["value"] for row in rows[:3]] == pytest.approx([expected["value"]] * 3, abs=1e-3)
    assert all("neither base64" in row["error"] for row in rows[3:])


def test_the_picture_in_a_reply_is_upright_and_small(served, model):
    upright, exif = portrait(1500), Image.Exif()
    exif[0x0112] = 6
    turned = saved(upright.rotate(90, expand=True), "JPEG", exif=exif)
    reply = served(model).post("/predict?picture=true", content=turned).json()
    (picture,) = reply["pictures"]
    shown = load_image(picture["uri"])
    assert (picture["width"], picture["height"]) == upright.size and shown.height == 1600
    assert np.abs(np.array(shown, int) - np.array(upright.resize(shown.size))).mean() < 5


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
        ({"content": good, "params": {"face": "true"}}, 422, "face: there is no such parameter"),
        ({"files": {"file": good}, "data": {"faces": "true"}}, 422, "go in the URL"),
        ({"json": {"image": "AAAA", "faces": True}}, 422, "in the URL"),
        ({"json": {}}, 422, "BASE64"),
        ({"json": ["AAAA"]}, 422, "BASE64"),
        ({"json": {"image": "AAAA", "images": ["AAAA"]}}, 422, "BASE64"),
        ({"json": {"image": "AAAA"}}, 422, "not an image"),
        ({"json": {"images": ["AAAA"] * 3}}, 400, "at most 2 images"),
        ({"content": b'{"image": "AA'}, 400, "JSON cannot be read"),
        ({"content": b'{"image": "\xff"}'}, 400, "JSON cannot be read"),
        ({"files": [("file", good)] * 2, "params": {"picture": True}}, 422, "for one image"),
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
    assert client.get("/health").status_code == client.head("/health").status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(model.backend, "load", lost)
        for reply in (client.post("/predict", content=image), client.get("/health")):
            assert reply.status_code == 503 and "fell off" in reply.text
        assert client.head("/health").status_code == 503
    assert client.post("/predict", content=image).is_success and client.get("/health").is_success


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
        (server,) = client.get("/ages/openapi.json").json()["servers"]
    inner.state.close()
    # A proxy can put a further prefix in front, of which the app is told nothing.
    for prefix in ("http://here/ages/", "http://here/api/ages/"):
        assert urljoin(f"{prefix}openapi.json", server["url"]) == prefix


def test_each_reply_names_its_bundle(served, model, bundle, tmp_path):
    names = []
    for own in (model, bundle, with_distribution(bundle, tmp_path / bundle.name)):
        client = served(own)
        names.append(client.get("/info").json()["model"])
        assert client.post("/predict").headers["mwr-model"] == names[-1]
    assert names[0] == names[1] != names[2]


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
    rows, shown = served(model).post("/predict?picture=true", content=pages).json().values()
    assert len({each["uri"] for each in shown}) == len(rows)
    expected = [each.rank for each in model.predict_batch(pictures[::15])]
    assert [(row["frame"], row["rank"]) for row in rows] == list(enumerate(expected))
    reply = served(model, max_pixels=2 * first.width**2).post("/predict", content=pages)
    assert reply.status_code == 422 and "past the limit" in reply.text
