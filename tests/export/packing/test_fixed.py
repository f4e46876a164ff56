"""`mwr pack --faces --frame`."""

import numpy as np
import onnx
import pytest
from PIL import Image

from mwr import Predictor
from mwr.export.packing.running import PackedFile
from mwr.onnx_runtime import cpu_session
from tests.clips import scene
from tests.export.packing.photos import fixed_file, three_faces
from tests.export.packing.test_command import outputs
from tests.support import AGES, mwr, portrait, refusal

FRAME = (640, 480)


@pytest.fixture(scope="module")
def ages():
    with Predictor(AGES, "cpu", backend="onnxruntime") as model:
        yield model


def test_every_shape_is_fixed_and_no_operator_is_one_that_accelerators_lack(made):
    onnx.checker.check_model(model := onnx.load(fixed_file(made)), full_check=True)
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    shapes = {e.name: e.type.tensor_type.shape.dim for e in (*graph.value_info, *graph.output)}
    for name in (name for node in graph.node for name in node.output):
        assert all(each.HasField("dim_value") for each in shapes[name])
    lacking = {"Loop", "If", "NonZero", "NonMaxSuppression", "ArgMax", "GatherND", "Shape"}
    assert not lacking & {node.op_type for node in graph.node}
    assert onnx.TensorProto.BOOL not in {each.type.tensor_type.elem_type for each in graph.output}


def test_it_gives_the_predictors_largest_faces_and_then_unused_rows(made, ages):
    five = [(portrait(140 - 12 * n), (125 * n, 40 + 50 * n)) for n in range(5)]
    photos = [
        scene(FRAME),
        three_faces().crop((0, 0, *FRAME)),
        scene(FRAME, *five),
        scene(FRAME, (portrait(1100), (-260, -240))),
        scene(FRAME, (portrait(300), (0, 0)), (portrait(100), (500, 300))),
        scene(FRAME, (portrait().point(lambda level: level // 5), (100, 50))),
    ]
    session, errors = cpu_session(fixed_file(made)), []
    for photo in map(np.asarray, photos):
        found, expected = outputs(session, photo=photo), ages.predict_faces(photo)[:4]
        count = len(expected)
        assert (found["score"] > 0).tolist() == [True] * count + [False] * (4 - count)
        assert found["box"][:count].tolist() == [pytest.approx(e.box, abs=3) for e in expected]
        assert found["unfamiliar"].tolist() == [e.unfamiliar for e in expected] + [1] * (4 - count)
        assert (np.isnan(found["probabilities"]).all(1) == found["unfamiliar"]).all()
        errors += [*np.abs(found["value"][:count] - [each.value for each in expected])]
    assert len(errors) >= 11 and np.median(errors) < 0.4


def test_a_large_frame_keeps_its_small_faces(bundle, ages, tmp_path):
    mwr(
        "pack", bundle, "--faces", "--frame", "2560x1440", "--max-faces", 2, "--out", tmp_path / "a"
    )
    photo = scene((2560, 1440), (portrait(900), (0, 0)), (portrait(100), (2000, 900)))
    found = PackedFile(tmp_path / "a")(np.asarray(photo))
    assert found["box"].tolist() == [pytest.approx(e.box, abs=4) for e in ages.predict_faces(photo)]
    assert len(found["box"]) == 2 and found["box"][1, 2] < 38


def test_a_photo_of_another_size_is_set_into_the_frame(made):
    file = PackedFile(fixed_file(made))
    small, wide = (file.fitted(Image.new("RGB", size, "white")) for size in ((64, 32), (1280, 480)))
    assert small.shape == wide.shape == (480, 640, 3)
    assert (small[..., 0] > 0).sum() == 64 * 32 and (wide[..., 0] > 0).sum() == 640 * 240


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--frame", "640x480"), "both --faces and --frame"),
        (("--faces", "--max-faces", 2), "both --faces and --frame"),
        (("--faces", "--frame", "640"), "WIDTHxHEIGHT"),
        (("--faces", "--frame", "9000x480"), "from 128 to 4096"),
        (("--faces", "--frame", "640X480", "--max-faces", 0), "from 1 to 32"),
    ],
)
def test_refusals(tmp_path, options, said):
    assert said in refusal("pack", AGES, *options, "--out", tmp_path / "a.onnx")
