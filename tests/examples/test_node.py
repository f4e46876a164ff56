import shutil

import pytest
from PIL import Image

from mwr import Predictor
from tests.support import AGES, ROOT, UTK, json_lines, mwr, needs_data, run

pytestmark = pytest.mark.skipif(not shutil.which("npm"), reason="Node.js is not installed")


@pytest.fixture(scope="module")
def in_node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    skipped = shutil.ignore_patterns("node_modules")
    shutil.copytree(ROOT / "examples" / "node", folder, ignore=skipped, dirs_exist_ok=True)
    run("npm", "install", "--no-audit", "--no-fund", cwd=folder)
    mwr("pack", AGES, "--to", "onnx", "--out", folder / "ages.onnx")

    def ranks(*arguments):
        lines = run("node", "rank.js", "ages.onnx", *arguments, cwd=folder).stdout
        return [row["rank"] for row in json_lines(lines)]

    return ranks


def test_the_same_pixels_give_pythons_ranks(in_node, pictures, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(8)]
    with Predictor(AGES, "cpu") as model:
        images = [model.manifest.preprocessing(Image.open(each)) for each in pictures[::5]]
        expected = [each.rank for each in model.predict_batch(images, prepared=True)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    assert in_node("--prepared", *paths) == expected


@needs_data
def test_faces_of_any_size_get_pythons_ranks(in_node, tmp_path):
    faces = sorted((UTK / "utk").iterdir())[::1000]
    for face, size in zip(faces[::6], [(50, 61), (333, 217), (97, 96), (900, 1201)], strict=True):
        faces.append(tmp_path / f"{face.stem}.png")
        Image.open(face).resize(size).save(faces[-1])
    with Predictor(AGES, "cpu") as model:
        expected = [each.rank for each in model.predict_batch(faces, aligned=True)]
    assert in_node(*faces) == expected


def test_a_filter_that_the_example_lacks_is_named():
    script = """
    import { resizeAndTurn } from "./resize.js";
    try { resizeAndTurn(new Uint8Array(12), 2, 2, 1, "lanczos"); }
    catch (error) { console.log(error.message); }
    """
    done = run("node", "--input-type=module", "--eval", script, cwd=ROOT / "examples" / "node")
    assert "the model's lanczos filter" in done.stdout
