import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mwr import MissingExtraError
from mwr.bundle.manifest import Calibration
from mwr.bundle.reader import Bundle
from mwr.cli import main
from mwr.errors import is_installed
from mwr.runtime.backends.interface import NoGpuError
from mwr.runtime.backends.options import RuntimeOptions

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
UTK = DATA / "utkface"
DETECTOR = ROOT / "mwr" / "faces" / "yunet_n_dynamic.onnx"
AGES = ROOT / "models" / "ages.mwr"

EXACT = {"device": "cuda", "precision": "fp32", "max_batch": 16}

needs_data = pytest.mark.needs_data


def small_and_long(name, small, long):
    """A test in two sizes. CI has room only for the first."""
    cases = [pytest.param(small, id="small"), pytest.param(long, id="long", marks=pytest.mark.long)]
    return pytest.mark.parametrize(name, cases)


needs_torch = pytest.mark.skipif(not is_installed("torch"), reason="PyTorch is absent")


def skip_without_gpu(backend, layer="auto"):
    options = RuntimeOptions(device="cuda", backend=backend, cuda_layer=layer)
    try:
        options.candidates()[0].load().describe(backend, options)
    except (NoGpuError, MissingExtraError):
        pytest.skip("needs an NVIDIA GPU and this backend")


def mwr(*arguments, fails=False):
    """Run a command in this process. An error that it does not handle fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result


def refusal(*arguments):
    return mwr(*arguments, fails=True).stderr


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def start(*arguments):
    command = [sys.executable, "-m", "mwr", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_until(condition, process):
    while not condition():
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)


def write_video(path, pictures):
    frames = [cv2.imread(str(picture)) for picture in pictures]
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, frames[0].shape[1::-1])
    for frame in frames:
        video.write(frame)
    video.release()
    return path


def portrait(width=256):
    """A public-domain photo of one face, which matplotlib has as a sample."""
    samples = Path(find_spec("matplotlib").origin).parent / "mpl-data" / "sample_data"
    photo = Image.open(samples / "grace_hopper.jpg").convert("RGB")
    return photo.resize((width, round(width * photo.height / photo.width)))


def listed(out, folder, label, pattern="*/*"):
    """A list of the pictures in a folder for each level, with `label(path)` as their labels."""
    out.parent.mkdir(exist_ok=True)
    rows = "".join(f"{path},{label(path)}\n" for path in sorted(folder.glob(pattern)))
    out.write_text("filename,label\n" + rows)
    return out


def with_distribution(bundle, out):
    """A copy whose distribution is made up, from each of its three sources."""
    from mwr.export.draft import Draft

    out.mkdir(parents=True)
    draft = Draft.copy_of(Bundle(bundle), out)
    method = draft.manifest.method
    (middle, half), at = method.shapes[0], method.scale.positions(method.steps)
    edges, slope = (at[1:] + at[:-1]) / 2, 1 / np.median(half)
    nearest = np.abs(middle[:, None] - edges).argmin(axis=0) == np.arange(len(middle))[:, None]
    features = np.random.default_rng(0).normal(0, 0.002, (draft.manifest.features, 1))
    rows = 0.3 * nearest, features + 0 * edges, slope + 0 * edges, slope * (at[0] - edges)
    draft.put_distribution(np.vstack(rows), Calibration(0.9, 100, 0.05))
    return out


def prepared(model, pictures):
    return np.stack([model.manifest.preprocessing(Image.open(path)) for path in pictures])


def evaluation(*arguments):
    return json.loads(mwr("eval", *arguments, "--format", "json").stdout)


def assert_same(found, expected, tolerance=1e-3):
    """Two lists of predictions."""

    def ranks(predictions):
        return [(each.initial_rank, each.global_rank, each.rank) for each in predictions]

    assert ranks(found) == ranks(expected)
    assert [p.value for p in found] == pytest.approx([p.value for p in expected], abs=tolerance)


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def held_back(model):
    """A device that is slow: no batch runs until the block ends. The event says that one waits."""
    busy, free, load = threading.Event(), threading.Event(), model.backend.load

    def slowly(batch):
        busy.set()
        free.wait(30)
        return load(batch)

    model.backend.load = slowly
    try:
        yield busy
    finally:
        free.set()
        del model.backend.load
