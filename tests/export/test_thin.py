"""A model on a public transformer, from training to its first use. The hub is a local server."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnx
import pytest
import timm
import torch
from safetensors.torch import save_file

from mwr import Predictor
from mwr.bundle.reader import Bundle
from tests.support import mwr

pytestmark = pytest.mark.slow
BACKBONE = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
FIRST_USE = """
import sys, pathlib
sys.modules["torch"] = None
from mwr.export.first_use import whole_bundle
print(whole_bundle(pathlib.Path(sys.argv[1])))
"""


@contextmanager
def hub(content):
    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("X-Repo-Commit", "1" * 40)
            self.send_header("ETag", sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


def python(code, *arguments, home, **more):
    own = {"HF_HOME": str(home / "hub"), "XDG_CACHE_HOME": str(home), "no_proxy": "127.0.0.1"}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | own | more, capture_output=True, text=True)


@pytest.fixture(scope="module")
def made_thin(made, glasses):
    def write(folder):
        folder.mkdir()
        torch.manual_seed(0)
        save_file(timm.create_model(BACKBONE).state_dict(), folder / "public.safetensors")
        options = ("--backbone", BACKBONE, "--weights", folder / "public.safetensors", "--frozen")
        shape = ("--size", 32, "--features", 16, "--hidden", 32, "--groups", "none")
        mwr("train", glasses / "train", *options, *shape, "--out", folder / "run")
        precisions = [f"--precision={each}" for each in ("fp32", "fp16", "int8")]
        mwr("export", folder / "run", *precisions, "--out", folder / "whole.mwr")
        code = "import sys; from mwr.export.thin import make_thin; make_thin(*sys.argv[1:])"
        names = folder / "whole.mwr", "some/encoder", "public.safetensors", folder / "own.thin"
        with hub((folder / "public.safetensors").read_bytes()) as address:
            done = python(code, *names, home=folder / "maker", **address)
        assert not done.returncode, done.stderr

    return made("thin", write)


def test_a_transformers_products_are_quantised(made_thin):
    graph = onnx.load(made_thin / "whole.mwr" / "encoder-global.int8-cpu.onnx").graph
    assert sum(node.op_type == "MatMulInteger" for node in graph.node) >= 24


def test_the_first_use_completes_the_same_model(made_thin, pictures, tmp_path):
    public, thin = (made_thin / "public.safetensors").read_bytes(), made_thin / "own.thin"
    assert sum(each.stat().st_size for each in thin.iterdir()) < len(public) / 20
    with hub(public) as address:
        first = python(FIRST_USE, thin, home=tmp_path, **address)
    assert "run the command again" in first.stderr
    again = python(FIRST_USE, thin, home=tmp_path, HF_HUB_OFFLINE="1")
    assert (again.stdout, again.stderr) == (first.stdout, "")
    whole = Bundle(first.stdout.strip())
    (whole.path / "encoder-global.fp16.onnx").unlink()
    assert python(FIRST_USE, thin, home=tmp_path, HF_HUB_OFFLINE="1").stdout == first.stdout
    for precision in ("fp32", "fp16", "int8"):
        values = []
        for path in (whole.path, made_thin / "whole.mwr"):
            with Predictor(path, "cpu", precision=precision) as model:
                values.append(model.predict_batch(pictures, columns=True).value)
        np.testing.assert_allclose(*values, atol=1e-4)
        assert np.ptp(values[0]) > 5


def test_offline_or_with_other_weights_it_says_what_to_do(made_thin, tmp_path):
    said = python(FIRST_USE, made_thin / "own.thin", home=tmp_path, HF_HUB_OFFLINE="1").stderr
    assert "BundleError" in said and "once you are online" in said
    with hub((made_thin / "public.safetensors").read_bytes()[:-1] + b"!") as address:
        assert (
            "SHA-256 differs"
            in python(FIRST_USE, made_thin / "own.thin", home=tmp_path, **address).stderr
        )
    assert not list(tmp_path.rglob("*.mwr"))
