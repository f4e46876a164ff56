"""A model on a public transformer, from training to its first use. The hub is a local server."""

import os
import shutil
import signal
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
from mwr.export.packing.walk import walked
from tests.support import mwr, refusal, soon

pytestmark = pytest.mark.slow
BACKBONE = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
PINNED = f"/some/encoder/resolve/{'1' * 40}/public.safetensors"
FIRST_USE = """
import sys, mwr
sys.modules["torch"] = None
print(mwr.complete_bundle(*sys.argv[1:]))
"""


@contextmanager
def hub(content, only_main=False, stall=None):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404 if only_main and "/main/" not in self.path else 200)
            asked.append(self.path)
            self.send_header("X-Repo-Commit", "1" * 40)
            self.send_header("ETag", sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            if stall:
                self.wfile.write(content[:-9])
                stall()
            else:
                self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()
    hub.asked = asked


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
        code = "import sys, mwr; mwr.export.make_thin(*sys.argv[1:])"
        names = folder / "whole.mwr", "some/encoder", "public.safetensors", folder / "own.thin"
        with hub((folder / "public.safetensors").read_bytes()) as address:
            done = python(code, *names, home=folder / "maker", **address)
        assert not done.returncode, done.stderr

    return made("thin", write)


def test_a_transformers_products_are_quantised(made_thin):
    graph = onnx.load(made_thin / "whole.mwr" / "encoder-global.int8-cpu.onnx").graph
    assert sum(node.op_type == "MatMulInteger" for node in graph.node) >= 24


def test_its_int8_packs_and_other_features_are_refused(made_thin, tmp_path, monkeypatch):
    command = "pack", made_thin / "whole.mwr", "--faces", "--precision", "int8", "--out"
    assert "in int8: it finds 4 of" in mwr(*command, tmp_path / "a.onnx").stdout
    monkeypatch.setattr(
        "mwr.export.packing.results.walked",
        lambda images, source: walked((images.astype(int) * 0).astype(np.uint8), source),
    )
    assert "in features" in refusal(*command, tmp_path / "b.onnx")


def test_the_first_use_completes_the_same_model(made_thin, pictures, tmp_path):
    public, thin = (made_thin / "public.safetensors").read_bytes(), made_thin / "own.thin"
    assert sum(each.stat().st_size for each in thin.iterdir()) < len(public) / 20
    with hub(public) as address:
        first = python(FIRST_USE, thin, home=tmp_path, **address)
    assert "run the command again" in first.stderr
    assert {each for each in hub.asked if "resolve" in each} == {PINNED}
    again = python(FIRST_USE, thin, home=tmp_path, HF_HUB_OFFLINE="1")
    assert (again.stdout, again.stderr) == (first.stdout, "")
    whole = Bundle(first.stdout.strip())
    (whole.path / "encoder-global.fp16.onnx").unlink()
    assert python(FIRST_USE, thin, home=tmp_path, HF_HUB_OFFLINE="1").stdout == first.stdout
    for name in ("head-global.fp32.onnx", "manifest.json"):
        (whole.path / name).write_bytes((whole.path / name).read_bytes()[:-9])
        code = "import sys, mwr; mwr.Predictor(sys.argv[1], 'cpu', precision='fp32')"
        assert not python(code, thin, home=tmp_path, HF_HUB_OFFLINE="1").returncode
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


def test_a_mirror_without_the_revision_and_a_damaged_download(made_thin, tmp_path):
    public, thin = (made_thin / "public.safetensors").read_bytes(), made_thin / "own.thin"
    with hub(public, only_main=True) as address:
        first = python(FIRST_USE, thin, home=tmp_path, **address)
        shutil.rmtree(first.stdout.strip())
        next(tmp_path.glob("hub/**/blobs/*")).write_bytes(public[:-9])
        assert python(FIRST_USE, thin, home=tmp_path, **address).stdout == first.stdout


def test_a_killed_download_leaves_nothing_behind(made_thin, tmp_path):
    public, thin = (made_thin / "public.safetensors").read_bytes(), made_thin / "own.thin"

    def kill():
        soon(lambda: list(tmp_path.rglob("*.incomplete")))
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)

    code = f"import os; open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid())){FIRST_USE}"
    with hub(public, stall=kill) as address:
        assert python(code, thin, home=tmp_path, **address).returncode == -signal.SIGKILL
    with hub(public) as address:
        assert not python(FIRST_USE, thin, home=tmp_path, **address).returncode
    assert not list(tmp_path.rglob("*.incomplete"))


def test_a_cache_that_cannot_be_written_names_the_option_that_moves_it(made_thin, tmp_path):
    (home := tmp_path / "file").touch()
    thin = made_thin / "own.thin"
    with hub((made_thin / "public.safetensors").read_bytes()) as address:
        for more in ({}, {"XDG_CACHE_HOME": str(tmp_path / "ours")}):
            said = python(FIRST_USE, thin, home=home, **address, **more).stderr.splitlines()[-1]
            assert "--cache-dir" in said and "online" not in said
        moved = python(FIRST_USE, thin, tmp_path / "moved", home=home, **address)
    assert moved.stdout.startswith(str(tmp_path / "moved")), moved.stderr
