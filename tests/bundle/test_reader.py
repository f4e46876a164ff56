import json

import pytest
from msgspec import structs

from mwr.bundle.manifest import write_manifest
from mwr.bundle.reader import Bundle
from tests.support import mwr, refusal


def test_info(bundle):
    found = json.loads(mwr("info", bundle, "--format", "json").stdout)
    assert found["bundle"]["ranks"] == [0, 9]
    assert found["bundle"]["precisions"] == ["fp32", "fp16", "int8"]
    assert all(row["detail"] for row in found["backends"])
    assert "onnxruntime on cpu works" in mwr("info").stdout


@pytest.mark.parametrize("name", ["encoder-global.fp32.onnx", "references.npz", "manifest.json"])
def test_a_cut_or_missing_file(copy, pictures, name):
    command = ("predict", copy, pictures[0], "--device", "cpu", "--precision", "fp32")
    (copy / name).write_bytes((copy / name).read_bytes()[:-100])
    assert f"{name} is damaged" in refusal(*command)
    (copy / name).unlink()
    assert name in refusal(*command)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format_version=99), "upgrade mwr-deploy"),
        (lambda m: m.pop("method"), "damaged"),
        (lambda m: m["method"].update(neighbours="five"), "damaged"),
        (lambda m: m["method"]["regressors"][0]["window_at"].pop(), "do not fit"),
        (lambda m: m["checksums"].update({"../other": "0"}), "outside the bundle"),
        (lambda m: m.update(surprise=1), "unknown field `surprise`"),
        (
            lambda m: m.update(correction={"values": [1], "weights": []}),
            "correction does not match",
        ),
        (lambda m: m.update(units={"values": [1, 2]}), "units do not match"),
        (lambda m: m.update(units={"values": [0] * 10}), "must rise"),
        (lambda m: m.update(format_version=1), "averaged circles need format 2"),
        (
            lambda m: m.update(
                format_version=1,
                units={"values": [*range(10)]},
                method=m["method"] | {"average_circles": False},
            ),
            "need format 2",
        ),
        (lambda m: m["method"]["regressors"][1]["windows"][0].update(x=1), "unknown field `x`"),
        (lambda m: m["preprocessing"].update(crop=0.5), "unknown field `crop`"),
        (lambda m: m["preprocessing"].update(resize=8), "does not fit in 8 pixels"),
        (lambda m: m["preprocessing"].update(filter="blur"), "unknown resize filter"),
        (lambda m: m["method"]["scale"].update(geometric=True), "log of a rank"),
        (lambda m: m["method"]["regressors"][0]["windows"][0].update(upper=0), "do not fit"),
        (lambda m: m["method"]["regressors"][0]["window_at"].__setitem__(0, 99), "do not fit"),
        (lambda m: m["method"]["regressors"].pop(), "do not cover"),
        (lambda m: m["method"]["regressors"][1].update(encoder=1), "share one encoder"),
        (lambda m: m["method"].update(global_steps=0), "at least 1"),
        (lambda m: m["variants"][0]["heads"].pop(), "graphs do not match"),
        (lambda m: m.update(classes=["low", "high"]), "classes do not match"),
        (
            lambda m: m.update(intervals={"coverage": 0.9, "images": 9, "half_widths": [1]}),
            "intervals do not match",
        ),
        (lambda m: m["distribution"].update(tail=0.7), "tail is not a share"),
        (lambda m: m.update(format_version=2, subject=None), "need format 3"),
    ],
)
def test_a_changed_manifest(copy, change, cause):
    manifest = json.loads((copy / "manifest.json").read_text())
    change(manifest)
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert cause in refusal("info", copy)


def test_no_bundle(tmp_path):
    assert "does not exist" in refusal("info", tmp_path / "gone")
    assert "is not a bundle" in refusal("info", tmp_path)


def test_a_file_name_that_is_not_unicode_survives(copy):
    manifest = structs.replace(Bundle(copy).manifest, provenance={"list": "\udcff é.csv"})
    write_manifest(copy, manifest)
    assert Bundle(copy).manifest == manifest
