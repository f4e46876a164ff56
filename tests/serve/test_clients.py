"""Clients that offer to upgrade to HTTP/2, and errors in a client's terms."""

import re
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from mwr.serve import create_app
from tests.data.images.test_dicom import TWELVE, dicom, encapsulated, pydicom
from tests.data.images.test_loading import saved
from tests.serve.conftest import edited
from tests.serve.test_limits import command
from tests.support import json_lines, portrait, run

NEARLY_BLACK = saved(Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)), "PNG")


def from_java(url, file):
    return json_lines(run("java", Path(__file__).with_name("Post.java"), url, file).stdout)


def from_curl(url, *options):
    return json_lines(run("curl", "--http2", "--noproxy", "*", *options, url).stdout)


@pytest.mark.slow
def test_java_and_curl_keep_their_bodies(bundle, tmp_path):
    """The photo takes many packets."""
    portrait(512).save(photo := tmp_path / "photo.png")
    with command(bundle) as (_, port):
        url = f"http://127.0.0.1:{port}/predict"
        expected = httpx.post(url, content=photo.read_bytes(), trust_env=False).json()
        replies = from_java(url, photo) + from_curl(url, "--data-binary", f"@{photo}")
    assert "rank" in expected["predictions"][0] and replies == [expected] * 3


def test_a_body_that_another_server_has_dropped_is_not_called_empty(model):
    offer = {"Connection": "Upgrade", "Upgrade": "h2c"}
    with TestClient(create_app(model, api_key="")) as client:
        lost = client.post("/predict", headers=offer | {"Content-Length": "500"})
        assert lost.status_code == 400 and "--http h11" in lost.text
        assert "empty" in client.post("/predict", headers=offer).text


def test_no_error_advises_what_only_the_servers_owner_can_do(served, model, bundle, monkeypatch):
    client, ten_bits = served(model), served(bundle, device="cpu", bits=10)

    def refused(content, by=client, **parameters):
        detail = by.post("/predict", content=content, params=parameters).json()["detail"]
        assert not re.search(r"--|install|Python|mwr", detail), detail
        return detail

    assert refused(NEARLY_BLACK).endswith("how many count: save it as an 8-bit PNG or JPEG")
    assert "12 bits, and the server takes 10: save it as" in refused(NEARLY_BLACK, ten_bits)
    assert refused(encapsulated(pydicom.uid.JPEGLSLossless, bytes(8))).endswith("uncompressed")
    assert "faces=true looks for faces" in refused(NEARLY_BLACK, faces=True, aligned=True)
    scan = dicom(TWELVE)
    for module in ("pydicom", "pillow_heif"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "DICOM file, and the server lacks its 'dicom' extra" in refused(scan)
    assert "lacks its 'heic' extra" in refused(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64))


def test_a_bundle_with_no_distribution_says_only_that(served, copy):
    client = served(edited(copy, distribution=None), device="cpu")
    assert client.post("/predict?at_least=3").json()["detail"].endswith("gives no probabilities")
