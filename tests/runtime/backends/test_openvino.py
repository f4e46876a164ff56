import shutil
import sys

import numpy as np
import pytest
from msgspec import structs

from mwr import BackendError, Predictor
from mwr.bench import check
from mwr.bundle.manifest import Scores, write_manifest
from mwr.bundle.reader import Bundle
from mwr.errors import is_installed
from mwr.runtime.backends import openvino
from tests.support import assert_same, mwr, refusal, run

pytestmark = pytest.mark.skipif(not is_installed("openvino"), reason="OpenVINO is absent")


@pytest.fixture
def with_bf16(monkeypatch):
    """Where the processor has none, OpenVINO computes the same graph in its own way."""
    monkeypatch.setattr(openvino, "has_bf16", lambda: True)


def recording(copy, bf16=2.0, int8=1.5, passed=True):
    """That bundle, with BF16 and INT8 at those speeds."""
    manifest = Bundle(copy).manifest
    exact, half, narrow, _ = manifest.variants
    scores = [Scores(100, 1, 1, 0, 0, each) for each in (bf16, int8)]
    own = structs.replace(half, precision="bf16", device="cpu", scores=scores[0], auto=passed)
    variants = exact, half, own, structs.replace(narrow, scores=scores[1])
    write_manifest(copy, structs.replace(manifest, format_version=4, variants=variants))
    return copy


def chosen(bundle, **options):
    with Predictor(bundle, "cpu", **options) as model:
        return model.setup.backend, model.setup.precision


@pytest.mark.parametrize("threads", [1, 2])
def test_in_fp32_it_gives_onnx_runtimes_results_alone_and_in_batches(bundle, pictures, threads):
    with Predictor(bundle, "cpu", precision="fp32") as model:
        expected = model.predict_batch(pictures)
    with Predictor(bundle, backend="openvino", precision="fp32", threads=threads) as model:
        assert_same(model.predict_batch(pictures), expected)
        assert_same(model.predict_batch(pictures[:3]), expected[:3])
        assert_same([model.predict(pictures[7])], expected[7:8])
        assert "openvino" in model.setup.versions


def test_auto_takes_it_only_where_bf16_passed_and_is_the_fastest(bundle, copy, with_bf16):
    def fresh(**how):
        return recording(shutil.copytree(bundle, copy, dirs_exist_ok=True), **how)

    usual = "onnxruntime", "int8"
    assert chosen(bundle) == chosen(fresh(passed=False)) == chosen(fresh(int8=3)) == usual
    assert chosen(fresh(passed=False), backend="openvino") == ("openvino", "fp32")
    assert chosen(fresh()) == chosen(copy, backend="openvino") == ("openvino", "bf16")
    assert chosen(copy, precision="fp16") == ("onnxruntime", "fp16")
    with pytest.raises(BackendError, match="only on --backend openvino"):
        chosen(copy, backend="onnxruntime", precision="bf16")
    with pytest.raises(BackendError, match="no INT8"):
        chosen(copy, backend="openvino", precision="int8")


def test_a_processor_with_no_bf16_is_not_given_it(copy, monkeypatch, caplog):
    monkeypatch.setattr(openvino, "has_bf16", lambda: False)
    assert chosen(recording(copy)) == ("onnxruntime", "int8") and "Passing" not in caplog.text
    assert chosen(copy, backend="openvino") == ("openvino", "fp32")
    with pytest.raises(BackendError, match="has no BF16"):
        chosen(copy, precision="bf16")


def test_export_scores_bf16_and_check_holds_it(bundle, glasses, pictures, tmp_path):
    if not openvino.has_bf16():
        pytest.skip("the processor has no BF16")
    out, images = tmp_path / "a.mwr", ("--references", glasses / "train")
    said = mwr("export", bundle, "--precision", "bf16", *images, "--out", out).stderr
    (own,) = (each for each in Bundle(out).manifest.variants if each.precision == "bf16")
    assert "bf16-cpu on" in said and own.scores.images >= 100 and own.scores.speed
    assert {each.name for each in out.iterdir()} == {each.name for each in bundle.iterdir()}
    found = check(out, device="cpu", precision="bf16", seconds=0.01)
    assert found["agrees"] and [row["backend"] for row in found["results"]] == ["openvino"]
    with Predictor(out, precision="bf16") as ours, Predictor(out, precision="fp32") as exact:
        found, expected = ours.embed(pictures), exact.embed(pictures)
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.05
    assert "only on --backend openvino" in refusal(
        "pack", out, "--precision", "bf16", "--out", tmp_path / "a.onnx"
    )


def test_a_wrong_kernel_fails_the_probe(bundle, monkeypatch):
    call = openvino._Encoder.__call__
    monkeypatch.setattr(openvino._Encoder, "__call__", lambda *given: call(*given)[::-1].copy())
    with pytest.raises(BackendError, match="probe"):
        chosen(bundle, backend="openvino")


def test_it_sends_no_telemetry(bundle, pictures, tmp_path):
    """A stand-in for OpenVINO's telemetry notes that it was imported, and can send nothing."""
    (tmp_path / "openvino_telemetry.py").write_text("print('telemetry')\nraise ImportError\n")
    start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); "
    ours = "import mwr; mwr.Predictor(sys.argv[1], backend='openvino').predict(sys.argv[2])"
    assert "telemetry" in run(sys.executable, "-c", start + "import openvino").stdout
    assert "telemetry" not in run(sys.executable, "-c", start + ours, bundle, pictures[0]).stdout
