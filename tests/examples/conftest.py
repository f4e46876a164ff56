import numpy as np
import pytest
from PIL import Image

import mwr
from mwr.onnx_runtime import cpu_session
from tests.export.packing.photos import faces_file, three_faces, tomato
from tests.export.packing.test_command import outputs
from tests.support import portrait


@pytest.fixture(scope="session")
def photos(made, tmp_path_factory):
    """For the examples that run a packed file: photos, and what it gives for each in Python."""
    folder, session = tmp_path_factory.mktemp("photos"), cpu_session(faces_file(made))
    three_faces().save(folder / "three.png")
    tomato().save(folder / "tomato.png")
    portrait().convert("L").save(folder / "grey.png")
    (exif := Image.Exif())[274] = 6
    sideways = portrait(320).transpose(Image.Transpose.ROTATE_90)
    sideways.save(folder / "turned.jpg", exif=exif, quality=95, subsampling=0)
    paths = sorted(folder.iterdir())
    found = {path: outputs(session, photo=np.asarray(mwr.load_image(path))) for path in paths}
    assert [len(each["rank"]) for each in found.values()] == [1, 3, 0, 1]
    return found
