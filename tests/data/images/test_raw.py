import struct

import numpy as np
import pytest

from mwr import ImageError, load_image
from mwr.data.images.folders import images_under
from mwr.data.video.reading import is_stream, read_frames
from tests.clips import write_clip
from tests.data.images.test_loading import PIXELS

THUMBNAIL = {256: 2, 257: 2, 258: 8, 259: 1, 262: 1, 273: 16, 277: 1, 278: 2, 279: 4}
SUBFILE_TYPE, PHOTOMETRIC, SUB_IFDS, DNG_VERSION = 254, 262, 330, 50706


def tiff(first, below=None, mark=b"", order="<"):
    """The pixels are at 16, the picture below the first at 20, and the first after that."""

    def directory(tags):
        entries = (struct.pack(f"{order}HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
        return struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)

    lower = directory(THUMBNAIL | (below or {}))
    start = {"<": b"II*\0", ">": b"MM\0*"}[order] + struct.pack(f"{order}I", 20 + len(lower))
    upper = directory(first | ({} if below is None else {SUB_IFDS: 20}))
    return start + mark.ljust(8, b"\0") + b"\x80" * 4 + lower + upper


KINDS = {
    "DNG": tiff(THUMBNAIL | {DNG_VERSION: 1}),
    "NEF": tiff(THUMBNAIL | {SUBFILE_TYPE: 1}, {}, order=">"),
    "ARW": tiff({259: 6}, {}),
    "SRW": tiff(THUMBNAIL, {PHOTOMETRIC: 32803}),
    "PEF": tiff(THUMBNAIL | {PHOTOMETRIC: 32803}),
    "CR2": tiff(THUMBNAIL, mark=b"CR\2\0"),
    "IIQ": tiff(THUMBNAIL, mark=b"IIIICwaR"),
    "ORF": b"IIRO" + tiff(THUMBNAIL)[4:],
    "RW2": b"IIU\0" + tiff(THUMBNAIL)[4:],
    "RAF": b"FUJIFILMCCD-RAW " + bytes(99),
}


@pytest.mark.parametrize("kind", KINDS)
def test_its_content_tells_it(kind):
    with pytest.raises(ImageError, match="RAW"):
        load_image(KINDS[kind])


def test_a_tiff_is_raw_by_its_suffix_and_not_by_its_smaller_copies(tmp_path):
    (path := tmp_path / "a.KDC").write_bytes(content := tiff(THUMBNAIL, {SUBFILE_TYPE: 1}))
    assert np.all(np.asarray(load_image(content)) == 128)
    with pytest.raises(ImageError, match="RAW"):
        load_image(path)


def test_a_cr3_is_no_video_and_a_folder_says_why_it_is_passed_over(tmp_path, caplog):
    path = write_clip(tmp_path / "a.mp4", [PIXELS], options={"brand": "crx "})
    path = path.rename(tmp_path / "a.CR3")
    assert not is_stream(str(path))
    for read in (load_image, lambda name: next(read_frames(name))):
        with pytest.raises(ImageError, match="RAW"):
            read(str(path))
    (tmp_path / "b.dng").write_bytes(KINDS["DNG"])
    assert not list(images_under(tmp_path))
    assert "2 files, such as a.CR3: this is a camera's RAW photo" in caplog.text
