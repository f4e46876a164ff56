import json

import numpy as np
import pytest
from msgspec import structs

from mwr.bundle.reader import Bundle
from mwr.export.draft import Draft
from tests.support import mwr, refusal

QUICK = ("--seconds", 0.01, "--max-batch", 16)


def checked(*arguments, fails=False):
    return json.loads(mwr("check", *arguments, *QUICK, "--format", "json", fails=fails).stdout)


def test_the_cpu_alone(bundle, glasses):
    result = checked(bundle, glasses / "test", "--device", "cpu")
    assert (result["agrees"], result["images"], result["made_up_images"]) == (True, 40, 0)
    assert [(row["backend"], row["precision"]) for row in result["results"]] == [
        *(("openvino", each) for each in ("fp32", "fp16")),
        *(("onnxruntime", each) for each in ("fp32", "fp16", "int8")),
    ]
    for row in result["results"]:
        assert (row["device"], row["agrees"]) == ("cpu", True)
        assert (row["same_as_exact"] == 100) == (row["shift_from_exact"] == 0)
        assert row["fps"] > 0 and row["versions"]["onnxruntime"] and row["batches"] == [1, 8]


def test_every_backend_and_precision_on_a_gpu(card, bundle, pictures):
    result = checked(bundle, pictures[0])
    assert (result["agrees"], result["images"], result["made_up_images"]) == (True, 16, 15)
    rows = [row for row in result["results"] if row["device"] == "cuda:0"]
    assert [(row["backend"], row["precision"]) for row in rows] == [
        (backend, precision)
        for backend in ("tensorrt", "tensorrt-rtx", "onnxruntime")
        for precision in ("fp32", "fp16", "int8")
    ][:-1]
    assert all(row["batches"] == [1, 3, 16] and "CUDA driver" in row["versions"] for row in rows)
    assert any("for int8 use TensorRT" in each["reason"] for each in result["skipped"])


@pytest.mark.slow
def test_both_cuda_layers(pycuda, bundle):
    rows = checked(bundle, "--backend", "tensorrt", "--precision", "fp32")["results"]
    assert [(row["cuda_layer"], row["agrees"]) for row in rows] == [
        ("cuda-bindings", True),
        ("pycuda", True),
    ]


def test_a_backend_that_fails_the_probe_disagrees(card, bundle):
    card.tensorrt.spoil = lambda outputs: [each.fill(0) for each in outputs.values()]
    done = mwr("check", bundle, *QUICK, "--precision", "fp32", fails=True)
    assert "1 of 5 disagree" in done.stderr and " NO" in done.stdout
    assert "Failed tensorrt, cuda:0, cuda-bindings, fp32: encoder 0 does not" in done.stdout


def test_a_backend_that_goes_wrong_after_the_probe_disagrees(card, bundle, glasses):
    def spoil(outputs):
        """The probe orders its work by waiting. Only requests use events."""
        if card.library.simCalls(b"cuEventRecord") > before and "features" in outputs:
            outputs["features"] = np.roll(outputs["features"], 5, axis=0)

    card.tensorrt.spoil, before = spoil, card.library.simCalls(b"cuEventRecord")
    result = checked(bundle, glasses / "test", "--precision", "fp32", fails=True)
    assert [row["agrees"] for row in result["results"]] == [False, *[True] * 4]
    assert result["results"][0]["same_ranks"] < 50 and not result["agrees"]


def test_mistakes(card, bundle, tmp_path):
    card.unplug()
    assert "no backend works here" in refusal("check", bundle, "--device", "cuda")
    assert "no image" in refusal("check", bundle, tmp_path)
    assert "seconds" in refusal("check", bundle, "--seconds", 0)


def test_int8_is_also_shown_beside_the_most_exact(bundle, glasses, tmp_path):
    draft = Draft.copy_of(Bundle(bundle), tmp_path)
    exact, _, narrow, _ = draft.manifest.variants
    arrays = Bundle(bundle).arrays(narrow)
    np.savez(tmp_path / narrow.references, **arrays | {"ranks": 9 - arrays["ranks"]})
    draft.keep([exact, narrow])
    draft.put(narrow)
    draft.change(method=structs.replace(draft.manifest.method, global_steps=1, local_steps=0))
    first, other = checked(tmp_path, glasses / "test", "--backend", "onnxruntime")["results"]
    assert (first["same_as_exact"], other["same_ranks"]) == (100, 100) and other[
        "same_as_exact"
    ] < 50
