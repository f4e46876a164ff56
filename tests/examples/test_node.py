import shutil
import subprocess

import numpy as np
import pytest

from benchmarks.web_page import installed
from tests.export.packing.photos import faces_file
from tests.support import json_lines, mwr

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed"),
]


@pytest.fixture(scope="module")
def in_node(tmp_path_factory):
    script = installed("node", tmp_path_factory.mktemp("node")) / "rank.js"
    return lambda *more: subprocess.run(["node", script, *more], capture_output=True, text=True)


def test_it_gives_the_files_results_and_goes_on_after_an_error(in_node, made, photos):
    done = in_node(faces_file(made), "absent.jpg", *photos)
    assert done.returncode == 1 and "absent.jpg" in done.stderr
    assert "tomato.png: no face" in done.stderr
    for path, expected in photos.items():
        rows = [row for row in json_lines(done.stdout) if row["source"] == str(path)]
        for name in ("box", "rank", "interval", "unfamiliar"):
            assert [row[name] for row in rows] == expected[name].tolist()
        assert np.allclose([row["value"] for row in rows], expected["value"], atol=0.05)


def test_a_model_of_whole_pictures_needs_resize(in_node, bundle, model, pictures, tmp_path):
    mwr("pack", bundle, "--resize", "--out", tmp_path / "any.onnx")
    rows = json_lines(in_node(tmp_path / "any.onnx", *pictures).stdout)
    assert [row["rank"] for row in rows] == [each.rank for each in model.predict_batch(pictures)]
    mwr("pack", bundle, "--out", tmp_path / "crops.onnx")
    assert "--faces or --resize" in in_node(tmp_path / "crops.onnx", pictures[0]).stderr
