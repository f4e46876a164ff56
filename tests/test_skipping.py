import os
import subprocess
import sys

import pytest

from tests.support import ROOT, needs_data

SKIPS = """
import pytest

@pytest.mark.needs_data
def test_it():
    pytest.skip("something else is absent")
"""


@needs_data
@pytest.mark.parametrize(("ci", "said"), [("1", "1 failed"), ("", "1 skipped")])
def test_in_ci_a_test_of_the_data_must_not_skip(tmp_path, ci, said):
    (tmp_path / "test_it.py").write_text(SKIPS)
    command = (sys.executable, "-m", "pytest", "-p", "tests.conftest", tmp_path)
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"CI": ci}, capture_output=True, text=True
    )
    assert said in done.stdout
