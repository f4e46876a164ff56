import json
import shutil

import pytest

from tests.support import mwr, refusal


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy.mwr")


def test_info(bundle):
    about = json.loads(mwr("info", bundle, "--format", "json").stdout)
    assert about["bundle"]["ranks"] == [0, 9]
    assert about["bundle"]["precisions"] == ["fp32", "fp16", "int8"]
    assert all(row["detail"] for row in about["backends"])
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
