import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from mwr import Predictor
from mwr.bundle.familiarity import is_unfamiliar
from mwr.bundle.reader import Bundle
from mwr.data.images.pictures import Photo
from mwr.export.packing.alignment import face_pixels
from mwr.export.packing.detection import unbeaten
from mwr.export.packing.results import _least_familiarity
from mwr.export.packing.running import PackedFile
from mwr.faces.alignment import align
from mwr.faces.looks import Detection, distinct
from mwr.graphs.values import Graph
from tests.clips import scene
from tests.export.packing.photos import faces_file, fixed_file, three_faces, tomato
from tests.export.packing.test_command import outputs
from tests.export.packing.test_resizing import through
from tests.support import AGES, DATA, mwr, needs_data, portrait, refusal

PREPROCESSING = Bundle(AGES).manifest.preprocessing


@pytest.fixture(scope="module")
def session(made):
    return onnxruntime.InferenceSession(faces_file(made), providers=["CPUExecutionProvider"])


@pytest.fixture(scope="module")
def ages():
    with Predictor(AGES, "cpu", backend="onnxruntime") as model:
        yield model


def test_it_is_one_standard_file(made, session):
    def domains(graph):
        inner = (domains(each.g) for node in graph.node for each in node.attribute)
        return {node.domain for node in graph.node}.union(*inner)

    model = onnx.load(faces_file(made))
    onnx.checker.check_model(model, full_check=True)
    assert domains(model.graph) == {""}
    chances = ["probabilities"] * bool(Bundle(AGES).manifest.distribution)
    names = ["box", "score", "rank", "value", "interval", *chances, "familiarity", "unfamiliar"]
    assert [each.name for each in session.get_outputs()] == names
    weights = sum(file.stat().st_size for file in AGES.iterdir())
    assert model.ByteSize() < 1.5 * weights


def test_it_gives_the_predictors_faces_the_largest_first(session, ages):
    photos = [
        three_faces(),
        portrait(512),
        portrait(512)
        .crop((170, 90, 360, 340))
        .resize((760, 1000)),  # Only the second look sees it.
        scene((2304, 1536), (portrait(1100), (900, 100))),
    ]
    errors = []
    for photo in map(np.asarray, photos):
        found, expected = outputs(session, photo=photo), ages.predict_faces(photo)
        assert found["box"] == pytest.approx(np.array([each.box for each in expected]), abs=2)
        assert found["score"] == pytest.approx([each.score for each in expected], abs=0.005)
        errors += [*np.abs(found["value"] - [each.value for each in expected])]
    assert len(errors) == 6 and np.median(errors) < 0.5


def test_a_crop_is_taken_as_it_is(session, ages):
    face = ages.face_finder().faces(Photo(portrait(512)), PREPROCESSING)[0].pixels
    crop = np.pad(face, ((9, 0), (9, 0), (0, 0)), "edge")
    expected = ages.predict(crop, aligned=True).value
    assert outputs(session, photo=crop)["value"] == pytest.approx([expected], abs=0.1)


@pytest.mark.parametrize("size", [(320, 300), (1, 1), (1, 3000), (5000, 2), (31, 33)])
def test_no_face_gives_empty_arrays_and_no_warning(session, size, capfd):
    found = outputs(session, photo=np.asarray(tomato().resize(size)))
    for each in session.get_outputs():
        assert found[each.name].shape == (0, *each.shape[1:])
    assert not capfd.readouterr().err


@settings(max_examples=15)
@given(st.floats(0.2, 7), st.floats(-3, 3), st.floats(-60, 500), st.floats(-60, 500))
@example(0.3, 0, 100, 100)
@example(3.2, 0.2, 30, -20)
def test_a_face_is_aligned_as_in_the_runtime(scale, turn, x, y):
    photo, targets = portrait(512), PREPROCESSING.landmarks
    points = scale * np.exp(1j * turn) * (targets - targets.mean()) + complex(x, y)
    pairs = points.view(float).reshape(5, 2)
    found = through(
        lambda each: face_pixels(each, each.like(pairs, np.float32), PREPROCESSING, False),
        np.asarray(photo),
    )
    expected = align(Photo(photo), points, targets, PREPROCESSING.size)
    assert np.median(np.abs(found.astype(int) - expected)) <= 1


def test_a_face_that_was_left_out_hides_no_other():
    """Each box lies mostly in the next."""
    rows = np.array([[4 * n, 0, 4 * n + 10, 10, *[0] * 10, 1 - n / 10] for n in range(4)], "f")
    expected = distinct(Detection(row[:14].astype(float).view(complex), row[14], 0) for row in rows)
    assert rows[through(unbeaten, rows)][:, 14].tolist() == [each.score for each in expected]
    assert len(expected) == 2


def test_the_less_sure_a_face_the_more_familiar_it_must_be():
    scores, shares = np.linspace(0.6, 1, 401, dtype="f"), np.arange(0.0003, 1, 0.01)[:, None]
    assert ((shares < through(_least_familiarity, scores)) == is_unfamiliar(shares, scores)).all()


@needs_data
@pytest.mark.parametrize("form", [faces_file, fixed_file])
def test_a_face_on_its_head_gets_no_chance_and_an_upright_one_keeps_its_own(made, ages, form):
    file, found = PackedFile(form(made)), 0
    for path in sorted((DATA / "fgnet").glob("*.JPG"))[::2]:
        photo = Image.open(path).convert("RGB")
        turned = file(file.fitted(photo.rotate(180)))
        assert turned["unfamiliar"].all() and np.isnan(turned["probabilities"]).all(), path.name
        found += len(turned["rank"])
        if not ages.predict(upright := file.fitted(photo)).unfamiliar:
            assert not file(upright)["unfamiliar"][0], path.name
    assert found > 15


def test_a_users_photos_are_counted_and_a_turned_face_is_missed(bundle, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    three_faces().save(folder / "three.png")
    tomato().save(folder / "tomato.png")
    portrait().transpose(Image.Transpose.ROTATE_90).save(folder / "sideways.png")
    said = mwr("pack", bundle, "--faces", "--check", folder, "--out", tmp_path / "a.onnx").stdout
    assert "finds 3 of 4 faces" in said
    (folder / "broken.png").write_text("no image")
    assert "broken.png" in refusal(
        "pack", bundle, "--faces", "--check", folder, "--out", tmp_path / "b"
    )


@pytest.mark.parametrize(
    "options", [("--precision", "int8"), ("--precision", "fp16", "--device", "cuda")], ids=str
)
def test_other_precisions(bundle, tmp_path, options):
    assert "finds 4 of" in mwr("pack", bundle, "--faces", *options, "--out", tmp_path / "a").stdout


def test_an_encoder_of_a_later_opset(bundle, tmp_path, monkeypatch):
    include = Graph.include

    def later(graph, model, prefix, inputs):
        if prefix.startswith("encoder"):
            model = onnx.version_converter.convert_version(model, 21)
        return include(graph, model, prefix, inputs)

    monkeypatch.setattr(Graph, "include", later)
    mwr("pack", bundle, "--faces", "--out", tmp_path / "a.onnx")
    assert onnx.load(tmp_path / "a.onnx").opset_import[0].version == 21


def test_a_model_of_faces_advises_to_find_them(tmp_path):
    assert "add --faces" in mwr("pack", AGES, "--out", tmp_path / "a.onnx").stderr
