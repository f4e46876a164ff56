import os
import sys

import pytest

from mwr.onnx_runtime import NO_TELEMETRY
from tests.support import run


@pytest.mark.parametrize(("given", "expected"), [({}, "1"), ({NO_TELEMETRY: "0"}, "0")])
def test_onnx_runtime_reports_only_if_the_app_asks(bundle, given, expected):
    code = f"""
import os, sys, mwr
class Watch:
    def find_spec(name, *_):
        if name == "onnxruntime":
            print(os.environ.get("{NO_TELEMETRY}"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch)
mwr.Predictor({str(bundle)!r}, "cpu")
"""
    others = {name: value for name, value in os.environ.items() if name != NO_TELEMETRY}
    assert run(sys.executable, "-c", code, env=others | given).stdout.strip() == expected
