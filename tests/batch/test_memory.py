"""Many pictures take the memory of one, in a whole `mwr predict` process."""

import sys

import pytest
from PIL import ExifTags, Image

from mwr.bench.speed.processes import process_costs
from tests.support import AGES, UTK, needs_data, run

pytestmark = needs_data


def peaks(files, many, **options):
    files = [str(each) for each in files]
    costs = process_costs(str(AGES), files, [1, many], {"device": "cpu", "threads": 2, **options})
    return [each["peak_host_mb"] for each in costs]


def test_crops_of_all_ages():
    one, many = peaks(sorted((UTK / "utk").iterdir())[::40], 600)
    assert many < one + 20


@pytest.mark.parametrize(("backend", "most"), [("onnxruntime", 300), ("auto", 420)])
def test_twelve_megapixel_photos_that_need_turning(tmp_path, backend, most):
    """`auto` can take OpenVINO, which needs 120 MB more for itself."""
    photo, exif = Image.new("RGB", (3000, 4000), "grey"), Image.Exif()
    photo.paste(Image.open(min((UTK / "utk").glob("30_*"))).resize((900, 900)), (1000, 1000))
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.jpg", exif=exif)
    one, many = peaks([tmp_path / "photo.jpg"], 10, faces=True, backend=backend)
    assert many < min(one + 25, most)


@pytest.mark.parametrize(("asked", "megabytes"), [(None, [16, 1]), ("4m", [4, 4])])
def test_only_the_command_makes_pillows_blocks_small(asked, megabytes, monkeypatch):
    """With large blocks the photos' test above fails too, but only in some runs."""
    monkeypatch.delenv("PILLOW_BLOCK_SIZE", raising=False)
    if asked:
        monkeypatch.setenv("PILLOW_BLOCK_SIZE", asked)
    program = """
import sys, PIL.Image, mwr, mwr.cli
mwr.Predictor(sys.argv[1], "cpu").close()
before = PIL.Image.core.get_block_size()
mwr.cli.main(["info", sys.argv[1]], standalone_mode=False)
print(before >> 20, PIL.Image.core.get_block_size() >> 20)
"""
    printed = run(sys.executable, "-c", program, AGES).stdout
    assert list(map(int, printed.split()[-2:])) == megabytes
