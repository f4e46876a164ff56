import numpy as np
import pytest

from mwr.data.images.pictures import Photo
from mwr.data.video.yuv import YuvFrame
from tests.clips import av
from tests.support import portrait


@pytest.mark.parametrize("space", ["ITU601", "ITU709"])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
@pytest.mark.parametrize(
    ("region", "size"), [((0, 0, 255, 299), (255, 299)), ((41, 33, 241, 233), (45, 45))]
)
def test_a_part_of_a_frame_has_the_colours_that_went_in(space, levels, region, size):
    photo = portrait(255)
    frame = av.VideoFrame.from_image(photo).reformat(
        format="yuv420p", dst_colorspace=space, dst_color_range=levels
    )
    found, expected = (each.part(region, size) for each in (YuvFrame(frame), Photo(photo)))
    assert np.abs(found.astype(int) - expected).mean() < 5
    assert found.mean((0, 1)) == pytest.approx(expected.mean((0, 1)), abs=1.5)
