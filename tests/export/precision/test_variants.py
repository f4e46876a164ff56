import json
import shutil

import numpy as np
import onnx
import pytest
from msgspec import structs

from mwr import Predictor
from mwr.bundle.manifest import Scores
from mwr.bundle.reader import Bundle
from mwr.export.precision import variants as precisions
from mwr.export.precision.scoring import _fault
from mwr.export.precision.sensitivity import harmless_layers
from mwr.graphs.int8 import ranges_of, to_int8
from mwr.graphs.values import Graph
from mwr.onnx_runtime import cpu_session
from mwr.runtime.backends.probe import synthetic_images
from tests.support import mwr, refusal


@pytest.fixture(scope="module")
def half(made, bundle):
    """A bundle that holds FP16 alone, as `ages` does."""

    def write(out):
        draft = precisions.Draft.copy_of(Bundle(bundle), out.mkdir() or out)
        draft.keep([structs.replace(draft.manifest.variants[1], scores=None)])

    return made("half.mwr", write)


def test_a_bundle_gains_int8_without_pytorchs_weights(half, glasses, pictures, tmp_path):
    advice = refusal("predict", half, pictures[0], "--precision", "int8")
    assert "mwr export BUNDLE --precision int8 --references LIST" in advice
    out = shutil.copytree(half, tmp_path / "b.mwr")
    command = ("export", out, "--out", out, "--precision")
    assert "give --references" in refusal(*command, "int8")
    assert "export the run again" in refusal(*command, "fp32")
    assert "of the ranks changed" in mwr(*command, "int8", "--references", glasses / "train").stderr
    about = json.loads(mwr("info", out, "--format", "json").stdout)["bundle"]
    assert about["precisions"] == ["fp16", "int8"] and about["scores"]["int8-cpu"]["images"] == 160
    with Predictor(out, "cpu", precision="int8") as narrow, Predictor(half, "cpu") as wide:
        ranks = [each.predict_batch(pictures, columns=True).rank for each in (narrow, wide)]
    assert np.mean(ranks[0] == ranks[1]) > 0.9


def test_both_forms_of_int8_share_one_calibration(half, glasses, tmp_path, monkeypatch):
    measured = []
    monkeypatch.setattr(
        precisions, "ranges_of", lambda *all_: measured.append(1) or ranges_of(*all_)
    )
    options = ("--precision", "int8", "--references", glasses / "train")
    said = mwr("export", half, "--out", tmp_path / "b.mwr", *options).stderr
    assert "int8-cpu on" in said and "int8-cuda on" in said
    assert len(measured) == len(Bundle(half).manifest.variants[0].encoders)


def test_auto_passes_over_an_int8_that_is_worse(half, glasses, tmp_path, monkeypatch):
    """A fifth of the way to the next grade passes the check on 12 images, and changes ranks."""
    references, ranks = map(
        Bundle(half).arrays(Bundle(half).manifest.variants[0]).get, ("references", "ranks")
    )
    step = (references[ranks >= 5].mean(0) - references[ranks < 5].mean(0)) / 5
    add_offset = precisions.add_offset
    monkeypatch.setattr(precisions, "add_offset", lambda m, own: add_offset(m, own + 0.2 * step))
    options = ("--precision", "int8", "--references", glasses / "train")
    said = mwr("export", half, "--out", tmp_path / "b.mwr", *options).stderr
    assert said.count("auto passes over it, since its error is over 2% greater") == 2
    for asked, taken in (("auto", "fp16"), ("int8", "int8")):
        with Predictor(tmp_path / "b.mwr", "cpu", precision=asked) as model:
            assert model.setup.precision == taken


@pytest.mark.parametrize(
    ("precision", "images", "more_error", "far", "speed", "fault"),
    [
        ("int8", 500, 0.09, 0.04, 1.5, None),
        ("int8", 500, 0.11, 0.0, 1.5, "its error"),
        ("int8", 500, 0.0, 0.3, 1.5, "30% of the ranks moved"),
        ("int8", 99, 0.0, 0.0, 1.5, "it takes 100 images"),
        ("int8", 500, 0.0, 0.0, 0.9, "slower"),
        ("fp16", 12, 0.0, 1 / 12, None, None),
    ],
)
def test_what_no_worse_means(precision, images, more_error, far, speed, fault):
    scores = Scores(images, 5 + more_error, 5, 0.5, far, speed)
    found = _fault(precision, scores, np.full(images, more_error))
    assert fault in found if fault else found is None


def test_a_precision_that_fails_leaves_the_others(trained, tmp_path, monkeypatch):
    def spoilt(model, convert=precisions.to_fp16):
        half = convert(model)
        weight = max(half.graph.initializer, key=lambda each: len(each.raw_data))
        weight.raw_data = (-onnx.numpy_helper.to_array(weight)).tobytes()
        return half

    monkeypatch.setattr(precisions, "to_fp16", spoilt)
    out, asked = tmp_path / "b.mwr", ("--precision", "fp16", "--precision", "int8")
    said = refusal("export", trained, "--out", out, *asked)
    assert "was written, but fp16 is left out: it failed its check" in said
    # The run has too few validation images to vouch for INT8, so FP32 stays for auto.
    assert {each.form: each.auto for each in Bundle(out).manifest.variants} == {
        "fp32": True,
        "int8-cpu": False,
        "int8-cuda": False,
    }
    assert not list(out.glob("encoder*fp16*"))


@pytest.mark.parametrize("kind", ["Conv", "MatMul"])
def test_the_layer_that_meets_an_outlier_stays_in_floating_point(kind):
    graph, rng = Graph(), np.random.default_rng(0)
    value = graph.input("images", np.uint8, ["batch", 8, 8, 3]).astype(np.float32)
    value = value.transpose(0, 3, 1, 2) if kind == "Conv" else value
    shape, names = (3, 3, 1, 1) if kind == "Conv" else (3, 3), []
    for layer in range(3):
        weights = np.eye(3) + rng.normal(0, 0.1, (3, 3))
        if layer == 1:
            # One channel is far off, and this layer does not read it.
            far = np.reshape([1e5, 0, 0], (3, 1, 1) if kind == "Conv" else 3)
            value += far
            weights[(slice(None), 0) if kind == "Conv" else 0] = 0
        value = value.op(kind, weights.reshape(shape))
        names.append(graph.nodes[-1].name)
    model = graph.model("encoder", features=(value.op("Flatten"), ["batch", 192]))
    images = synthetic_images(10, 8)
    layers = harmless_layers(model, images)
    assert sorted(layers) == sorted([names[0], names[2]])
    exact, narrow = (
        cpu_session(each.SerializeToString()).run(None, {"images": images})[0]
        for each in (model, to_int8(model, layers, "cpu", ranges_of(model, images)))
    )
    assert 0 < np.abs(narrow - exact).mean() < 0.1 * exact.std()


def test_a_bundle_keeps_its_terms_and_hands_them_on(bundle, glasses, tmp_path):
    assert "terms: its maker states none" in mwr("info", bundle).stdout
    terms, (first, second, third) = "Für Forschung, <b>only</b>", (tmp_path / e for e in "abc")
    mwr("export", bundle, "--terms", terms, "--out", first)
    mwr("export", first, "--label", "fill", "--out", second)
    assert json.loads(mwr("info", second, "--format", "json").stdout)["bundle"]["terms"] == terms
    options = ("--init", second, "--frozen", "--epochs", 1, "--copies", 0, "--device", "cpu")
    mwr("train", glasses / "train", *options, "--out", tmp_path / "run")
    mwr("export", tmp_path / "run", "--precision", "fp32", "--out", third)
    assert Bundle(third).manifest.terms == terms
