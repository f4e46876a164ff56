import sys

from tests.support import ROOT, json_lines, run

WITH_THE_TOY = """
from mwr.runtime.backends.registry import BACKENDS, Entry

BACKENDS.append(Entry("toy", "cpu", "tests.runtime.backends.toy_backend"))

from mwr.cli import main

main()
"""


def test_a_backend_is_one_module_and_one_line(bundle, model, pictures):
    def mwr(*arguments):
        return run(sys.executable, "-c", WITH_THE_TOY, *arguments, cwd=ROOT)

    done = mwr("predict", bundle, *pictures[::13], "--backend", "toy", "--format", "jsonl")
    assert "Running toy on cpu" in done.stderr
    expected = [each.rank for each in model.predict_batch(pictures[::13])]
    assert [row["rank"] for row in json_lines(done.stdout)] == expected
    assert "toy on cpu works" in mwr("info").stdout
