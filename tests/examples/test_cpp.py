import re
import shutil
import subprocess

import numpy as np
import pytest

from benchmarks.web_page import EXAMPLES
from tests.export.packing.photos import faces_file
from tests.support import run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed"),
]


def test_it_builds_and_gives_the_files_results(made, photos, tmp_path):
    library, build = tmp_path / "onnxruntime", tmp_path / "build"
    run("micromamba", "create", "-y", "-p", library, "-c", "conda-forge", "onnxruntime-cpp=*=*cpu")
    run("cmake", "-S", EXAMPLES / "cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={library}")
    run("cmake", "--build", build)
    command = [build / "rank", faces_file(made), *photos, "absent.jpg"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "absent.jpg cannot be read" in done.stderr
    assert "tomato.png: no face" in done.stderr
    for path, expected in photos.items():
        line = rf"{re.escape(path.name)}: rank (\d+), value (\S+), box ([\d ]+)(, unfamiliar)?\n"
        rows = re.findall(line, done.stdout)
        assert [int(row[0]) for row in rows] == expected["rank"].tolist()
        assert np.allclose([float(row[1]) for row in rows], expected["value"], atol=0.05)
        assert [[*map(int, row[2].split())] for row in rows] == expected["box"].tolist()
        assert [bool(row[3]) for row in rows] == expected["unfamiliar"].tolist()
