import sys
from types import ModuleType

import onnxruntime
import pytest

from mwr import BackendError, Predictor
from tests.support import refusal

CUDA = {"device": "cuda", "backend": "onnxruntime", "max_batch": 16}


@pytest.fixture
def gpu_build_installed(tmp_path, monkeypatch):
    """What pip leaves of onnxruntime-gpu when onnxruntime is installed over it."""
    (folder := tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(("precision", "encoders"), [("fp16", "1"), ("fp32", "0")])
def test_only_fp16_encoders_may_use_tf32(card, bundle, precision, encoders):
    Predictor(bundle, **CUDA, precision=precision).close()
    found = {(s.file[:4], s.settings["use_tf32"]) for s in card.provider.sessions}
    assert found == {("enco", encoders), ("head", "0"), ("gath", "0")}


def test_a_session_meets_one_batch_size(card, bundle, pictures):
    with Predictor(bundle, **CUDA) as gpu:
        gpu.predict_batch(pictures[:21])
    assert {len(session.shapes) for session in card.provider.sessions} == {1}


def test_pinned_buffers_are_freed_and_few_runs_wait(card, bundle, pictures):
    with Predictor(bundle, **CUDA) as gpu, card.counting() as counts:
        for _ in range(600):
            gpu.predict(pictures[0])
    assert max(session.unfreed for session in card.provider.sessions) < 256
    assert counts["waits"] < 630


def test_nothing_reaches_stdout(card, bundle, capsys):
    Predictor(bundle, **CUDA).close()
    assert capsys.readouterr().out == ""


def test_dropping_to_the_cpu_is_an_error(card, bundle):
    card.provider.has_cudnn = False
    with pytest.raises(BackendError, match="dropped to the CPU"):
        Predictor(bundle, **CUDA)


def test_a_failed_run_is_named_and_its_error_keeps_no_session(card, bundle, pictures):
    with pytest.raises(BackendError, match="failed in encoder"), Predictor(bundle, **CUDA) as gpu:
        card.fail("simKernelLaunch")
        gpu.predict(pictures[0])


def test_only_a_build_for_cuda_13_needs_a_new_driver(card, bundle, monkeypatch):
    card.set_driver_version(12080)
    monkeypatch.setattr(onnxruntime, "cuda_version", "12.8")
    Predictor(bundle, **CUDA).close()
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    with pytest.raises(BackendError, match=r"driver 580 .*\[gpu-cu12\]"):
        Predictor(bundle, **CUDA)


def test_auto_says_that_the_cpu_build_overwrote_the_other(
    bundle, gpu_build_installed, monkeypatch, caplog
):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert Predictor(bundle, backend="onnxruntime").setup.device == "cpu"
    assert "overwritten" in caplog.text
    assert "pip uninstall -y onnxruntime onnxruntime-gpu" in caplog.text


def test_an_install_that_lost_its_files(bundle, pictures, gpu_build_installed, monkeypatch):
    """Removing one of the two leaves an empty folder, which Python imports."""
    monkeypatch.setitem(sys.modules, "onnxruntime", ModuleType("onnxruntime"))
    said = refusal("predict", bundle, pictures[0], "--backend", "onnxruntime")
    assert said.count("onnxruntime onnxruntime-gpu, then install mwr-deploy[gpu]") >= 2
