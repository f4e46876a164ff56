"""No backend is used before it has reproduced the probe."""

import json

import numpy as np
import onnxruntime
import pytest

from mwr import BackendError, Predictor
from mwr.files import checksum
from mwr.runtime.backends.probe import FEATURES, Probe, ProbeError
from tests.support import EXACT


def swap_last_two(rows):
    return rows[[*range(len(rows) - 2), -1, -2]] if len(rows) > 1 else rows


MIX_UPS = {
    "first row": lambda rows: rows[:1].repeat(len(rows), axis=0),
    "rolled": lambda rows: np.roll(rows, 1, axis=0),
    "last two": swap_last_two,
    "zeros": np.zeros_like,
}
PARTS = {"features": "encoder 0", "estimates": "head", "neighbours": "search"}


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("mix_up", MIX_UPS)
@pytest.mark.parametrize(("output", "part"), [*PARTS.items(), ("gathered", "encoder 0")])
def test_an_engine_that_mixes_up_rows(card, bundle, output, part, mix_up, precision):
    def spoil(outputs):
        if output in outputs:
            outputs[output] = MIX_UPS[mix_up](outputs[output])

    card.tensorrt.spoil = spoil
    with pytest.raises(BackendError, match=f"{part} does not reproduce the bundle's probe"):
        Predictor(bundle, **EXACT | {"precision": precision}, backend="tensorrt")


def test_a_head_that_mixes_up_rows_where_made_up_images_all_look_alike(card, bundle, monkeypatch):
    def spoil(outputs):
        if "estimates" in outputs:
            outputs["estimates"] = MIX_UPS["rolled"](outputs["estimates"])

    card.tensorrt.spoil = spoil
    monkeypatch.setattr(Probe, "images", lambda p, n: np.stack([p.arrays["probe_image"]] * n))
    with pytest.raises(BackendError, match="head does not reproduce"):
        Predictor(bundle, **EXACT, backend="tensorrt")


def test_a_captured_graph_that_lacks_its_encoder(card, bundle, monkeypatch):
    """A run outside a capture leaves right features behind, which must not count."""
    launch, capturing, captured = card.library.simKernelLaunch, np.zeros(1, np.int32), []

    def drop_later_encoders(kernel, stream, token, tensors, ranges):
        card.library.cuStreamIsCapturing(stream, capturing.ctypes)
        if capturing[0] and tensors == 3:  # Scratch memory, images and features.
            captured.append(kernel)
            if len(captured) > 1:
                return 0
        return launch(kernel, stream, token, tensors, ranges)

    monkeypatch.setattr(card.library, "simKernelLaunch", drop_later_encoders)
    with pytest.raises(BackendError, match="encoder 0 does not reproduce"):
        Predictor(bundle, **EXACT | {"max_batch": 1}, backend="tensorrt")


@pytest.mark.parametrize("mix_up", MIX_UPS)
@pytest.mark.parametrize(("output", "part"), PARTS.items())
def test_the_cpu_is_probed_too(bundle, monkeypatch, output, part, mix_up):
    def run(session, names, inputs, real=onnxruntime.InferenceSession.run):
        pairs = zip(session.get_outputs(), real(session, names, inputs), strict=True)
        return [MIX_UPS[mix_up](rows) if each.name == output else rows for each, rows in pairs]

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    with pytest.raises(BackendError, match=f"{part} does not reproduce the bundle's probe"):
        Predictor(bundle, "cpu", precision="fp32")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "part"), [("probe_features_0", "encoder 0"), ("probe_estimates_2", "local1 head")]
)
def test_results_other_than_the_bundles_own(card, copy, device, name, part):
    arrays = dict(np.load(copy / "references.npz"))
    np.savez(copy / "references.npz", **arrays | {name: arrays[name] * 1.2})
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["checksums"]["references.npz"] = checksum(copy / "references.npz")
    (copy / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BackendError, match=f"{part} does not reproduce"):
        Predictor(copy, device, precision="fp32")


def test_rows_that_are_alike_within_the_tolerance_may_still_not_move(model):
    rng, probe = np.random.default_rng(0), Probe(model.manifest.method, "int8", {})
    features = 10 + rng.normal(0, 0.3, (8, 64))
    probe.check(0, {FEATURES: features + rng.normal(0, 0.5, (8, 64))}, {FEATURES: features})
    with pytest.raises(ProbeError):
        probe.check(0, {FEATURES: swap_last_two(features)}, {FEATURES: features})
