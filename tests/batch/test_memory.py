"""Many pictures take the memory of one, in a whole `mwr predict` process."""

from PIL import ExifTags, Image

from mwr.bench.speed.processes import process_costs
from tests.support import AGES, UTK, needs_data

pytestmark = needs_data


def peaks(files, many, **options):
    files = [str(each) for each in files]
    costs = process_costs(str(AGES), files, [1, many], {"device": "cpu", "threads": 2, **options})
    return [each["peak_host_mb"] for each in costs]


def test_crops_of_all_ages():
    one, many = peaks(sorted((UTK / "utk").iterdir())[::40], 600)
    assert many < one + 20


def test_twelve_megapixel_photos_that_need_turning(tmp_path):
    photo, exif = Image.new("RGB", (3000, 4000), "grey"), Image.Exif()
    photo.paste(Image.open(min((UTK / "utk").glob("30_*"))).resize((900, 900)), (1000, 1000))
    exif[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "photo.jpg", exif=exif)
    one, many = peaks([tmp_path / "photo.jpg"], 10, faces=True)
    assert many < min(one + 25, 300)
