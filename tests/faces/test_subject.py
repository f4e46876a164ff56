"""A model of faces finds them with no flag."""

import json

import numpy as np
import pytest
from PIL import Image

import mwr as package
from mwr import Batcher, ImageError, Predictor
from mwr.bundle.familiarity import is_unfamiliar
from mwr.bundle.reader import Bundle
from mwr.data.lists.samples import read_list
from mwr.faces.detection import FaceFinder
from mwr.faces.lists import survey
from mwr.files import digest
from tests.clips import scene
from tests.conftest import SMALL
from tests.serve.conftest import running
from tests.support import (
    AGES,
    DATA,
    UTK,
    evaluation,
    json_lines,
    listed,
    mwr,
    needs_data,
    needs_torch,
    portrait,
    refusal,
)


@pytest.fixture(scope="module")
def ages():
    with Predictor(AGES, "cpu") as model:
        yield model


def rows_of(*arguments, fails=False):
    return json_lines(mwr("predict", *arguments, "--format", "jsonl", fails=fails).stdout)


def test_every_way_finds_the_face(ages, tmp_path):
    scene((600, 400), (portrait(90), (0, 0)), (portrait(), (300, 50))).save(
        photo := tmp_path / "a.png"
    )
    both = ages.predict_faces(photo)
    with Batcher(ages) as batcher, running(package.serve.create_app(ages, api_key="")) as client:
        found = [ages.predict(photo), *ages.predict_batch([photo]), *ages.predict_stream([photo])]
        found += batcher.submit(photo).result() + ages.predict_features(ages.embed([photo]))
        served = client.post("/predict", content=photo.read_bytes()).json()["predictions"]
        whole = client.post("/predict?aligned=true", content=photo.read_bytes()).json()
    assert [each.rank for each in found] == [both[0].rank] * 5
    for rows in (rows_of(AGES, photo), served):
        assert [row["rank"] for row in rows] == [each.rank for each in both] and len(rows) == 2
    (tmp_path / "a.csv").write_text("file,age\na.png,1\n")
    assert evaluation(AGES, tmp_path / "a.csv")["mae"] == both[0].rank - 1
    as_it_is = ages.predict(photo, aligned=True)
    assert as_it_is.box is None and as_it_is.rank == whole["predictions"][0]["rank"]
    assert rows_of(AGES, photo, "--aligned")[0]["rank"] == as_it_is.rank


def test_no_face_gets_no_rank(ages, pictures):
    for call in (ages.predict, lambda x: ages.predict_batch([x]), lambda x: ages.embed([x])):
        with pytest.raises(ImageError, match="aligned=True"):
            call(pictures[0])
    assert rows_of(AGES, pictures[0]) == [{"source": str(pictures[0]), "faces": 0}]
    assert "leave out one" in refusal("predict", AGES, pictures[0], "--faces", "--aligned")


def test_a_crop_is_ranked_as_it_is(ages):
    crop = Image.fromarray(ages.cropper(True)(portrait())[0].pixels).resize((200, 200)).rotate(5)
    assert ages.predict(crop).value == ages.predict(crop, aligned=True).value


def test_a_large_photo_with_only_a_small_face(ages):
    (face,) = ages.predict_faces(scene((5000, 2500), (portrait(70), (3000, 900))))
    assert face.box[:2] == pytest.approx((3024, 915), abs=8)


def test_an_unsure_face_must_be_more_familiar():
    familiarity, scores = np.array([[0.03, 0.87], [0.03, 0.93], [0.6, 0.87], [0, 0.95]]).T
    assert is_unfamiliar(familiarity, scores).tolist() == [True, False, False, True]


def test_a_sure_face_on_an_old_print_is_not_unusual():
    assert is_unfamiliar(np.full(2, 0.002), np.array([0.89, 0.93])).tolist() == [True, False]


@needs_torch
@pytest.mark.parametrize("shown", ["photos", "crops", "glasses"])
def test_training_finds_out_what_its_images_show(ages, glasses, tmp_path, shown):
    crop = Image.fromarray(ages.cropper(True)(portrait())[0].pixels)
    for number in range(12):
        image = scene((200, 160), (portrait(80 + number), (9 * number, 9)))
        image = crop.resize([100 + number] * 2) if shown == "crops" else image
        image = Image.open(glasses / "train/3" / f"{number}.png") if shown == "glasses" else image
        image.save(tmp_path / f"{number}.png")
    labels = listed(tmp_path / "a.csv", tmp_path, lambda path: int(path.stem) % 3, "*.png")
    labels.write_text(labels.read_text().replace("label", "age", 1))
    command = ("train", labels, "--out", tmp_path / "run", *SMALL)
    said = mwr(*command, "--epochs", 1).stderr
    assert {"photos": "aligns them", "crops": "aligned already", "glasses": "whole"}[shown] in said
    assert (tmp_path / "run" / "faces").exists() == (shown == "photos")
    mwr(*command, "--epochs", 2)
    mwr("export", tmp_path / "run", "--out", tmp_path / "b.mwr", "--precision", "fp32")
    manifest = Bundle(tmp_path / "b.mwr").manifest
    expected = ("pictures", "age", None) if shown == "glasses" else ("faces", "age", "years")
    assert (manifest.subject, manifest.label, manifest.unit) == expected
    reference = manifest.method.regressors[0].windows[0].lower_reference
    assert reference.file in map(digest, tmp_path.glob("*.png"))


def test_what_a_bundle_is_for_can_be_said(bundle, tmp_path):
    words = ("--subject", "faces", "--label", "level", "--unit", "tenths")
    mwr("export", bundle, *words, "--out", tmp_path / "b.mwr")
    about = json.loads(mwr("info", tmp_path / "b.mwr", "--format", "json").stdout)["bundle"]
    assert (about["subject"], about["label"], about["unit"]) == words[1::2]


def test_a_checkpoints_crops_keep_their_own_alignment(ages, tmp_path):
    for number in range(5):
        portrait(200 + number).resize((200, 200)).save(tmp_path / f"{number}.png")
    samples = read_list(listed(tmp_path / "a.csv", tmp_path, lambda path: path.stem, "*.png"))
    ours = ages.manifest.preprocessing
    seen = survey(samples, FaceFinder(), ours)
    assert not seen.aligned(ours) and seen.aligned(seen.with_own_template(ours))


@needs_data
@pytest.mark.slow
def test_crops_keep_their_ranks_and_animals_get_none(ages):
    crops = [sample.path for sample in read_list(UTK / "UTK_test_coral.csv")[::4]]
    found, plain = (list(ages.predict_stream(crops, aligned=each)) for each in (False, True))
    assert (
        np.mean([getattr(a, "rank", 0) == b.rank for a, b in zip(found, plain, strict=True)])
        >= 0.99
    )
    rows = rows_of(AGES, DATA / "animals")
    assert len({row["source"] for row in rows if row.get("unfamiliar") is False}) <= 1


@needs_data
@pytest.mark.slow
def test_the_harder_files():
    def ranks(name):
        rows = rows_of(AGES, DATA / "harder" / name, "--summary")
        return sorted(row["track_rank"] for row in rows)

    for plain, names in {
        "square.mp4": "dvd-wide.mp4 half-width.mp4 hdr-hlg.mov hdr-pq.mov shrinks.mp4",
        "progressive.mp4": "interlaced.mp4",
        "pair-upright.jpg": "pair-sideways.jpg pair-upside-down.jpg fade-in.gif two-pages.tif",
        "grey.png": "white-is-zero.tif",
        "adult.jpg": "odd-exif.jpg album/b.mpo album/c.jp2",
    }.items():
        for name in names.split():
            assert ranks(name) == pytest.approx(ranks(f"plain/{plain}"), abs=4), name
