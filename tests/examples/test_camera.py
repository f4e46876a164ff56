import subprocess
import sys

from PIL import Image

from mwr import Predictor
from tests.support import ROOT, UTK, needs_data, run, write_video

CAMERA = (sys.executable, ROOT / "examples" / "camera.py")


@needs_data
def test_a_line_for_each_frame(bundle, tmp_path):
    Image.open(min((UTK / "utk").glob("30_*"))).save(face := tmp_path / "face.png")
    Image.new("RGB", (200, 200), "grey").save(wall := tmp_path / "wall.png")
    video = write_video(tmp_path / "clip.avi", [face, wall])
    with Predictor(bundle) as model:
        (seen,) = model.predict_faces(face)
    lines = run(*CAMERA, bundle, video).stdout.splitlines()
    assert lines == [f"frame 0: {seen.rank} at {seen.box}", "frame 1: no face"]


def test_a_video_that_is_not_there(bundle, tmp_path):
    done = subprocess.run([*CAMERA, bundle, tmp_path / "gone.avi"], capture_output=True, text=True)
    assert done.returncode and "is no camera or video" in done.stderr
