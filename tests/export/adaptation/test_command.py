import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

import mwr as package
from mwr import Predictor
from mwr.bundle.reader import Bundle
from mwr.data.lists.samples import read_list, write_list
from mwr.export.adaptation.correction import Fitter
from mwr.onnx_runtime import cpu_session
from tests.examples.test_own_encoder import WITHOUT_TORCH
from tests.support import (
    AGES,
    DATA,
    EXACT,
    ROOT,
    assert_same,
    evaluation,
    listed,
    mwr,
    needs_data,
    prepared,
    refusal,
    run,
)


def other_scale(path):
    return 4 + int(path.parent.name) // 2


@pytest.fixture(scope="module")
def adapted(made, bundle, glasses):
    def write(out):
        labels = listed(out.with_suffix(".csv"), glasses / "held", other_scale)
        said = run(
            sys.executable, "-c", WITHOUT_TORCH, "adapt", bundle, labels, "--out", out
        ).stdout
        assert "before" in said and "cross-validated" in said

    return made("adapted.mwr", write)


def test_it_corrects_new_images_and_keeps_the_walk(adapted, bundle, glasses, tmp_path):
    test = listed(tmp_path / "test.csv", glasses / "test", other_scale)
    before, after = evaluation(bundle, test), evaluation(adapted, test)
    assert after["mae"] < 0.4 and before["mae"] > 1.5 and after["coverage"] > 70
    assert after["stages"]["local"] == before["stages"]["local"]
    assert after["stages"]["adapted"]["mae"] == after["mae"]
    old, new = (json.loads((each / "manifest.json").read_text()) for each in (bundle, adapted))
    changed = {
        name for name in old["checksums"] if old["checksums"][name] != new["checksums"][name]
    }
    assert changed == {"distribution.npz"} and new["provenance"]["adapted"]["images"] == 100


def test_every_way_to_run_it_agrees(adapted, model, pictures, card, tmp_path):
    with Predictor(adapted, "cpu", precision="fp32") as own:
        expected, images = own.predict_batch(pictures), prepared(own, pictures)
        assert_same([own.predict(each) for each in pictures], expected)
    plain = model.predict_batch(pictures, columns=True)
    assert [each.walk_rank for each in expected] == plain.rank.tolist() and not plain.walk_rank
    with Predictor(adapted, backend="tensorrt", **EXACT) as on_gpu:
        assert_same(on_gpu.predict_batch(pictures), expected)
    mwr("pack", adapted, "--to", "onnx", "--precision", "fp32", "--out", tmp_path / "b.onnx")
    rank, value = cpu_session(tmp_path / "b.onnx").run(["rank", "value"], {"images": images})
    assert rank.tolist() == [each.rank for each in expected]
    assert value == pytest.approx([each.value for each in expected], abs=1e-3)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_the_first_release_refuses_it(adapted, tmp_path):
    run("git", "archive", "--output", tmp_path / "old.zip", "5d71c49", "mwr", cwd=ROOT)
    code = f"""
import sys
sys.path.insert(0, "old.zip")
import mwr
try:
    mwr.Predictor({str(adapted)!r})
except mwr.BundleError as error:
    print(error)
"""
    assert "has format 4" in run(sys.executable, "-c", code, cwd=tmp_path).stdout


def test_adapting_again_starts_from_the_walk(adapted, glasses, tmp_path):
    result = package.export.adapt(adapted, glasses / "held", tmp_path / "back.mwr")
    assert result.before.mae > 1.5 and result.after.mae < 0.6
    assert evaluation(tmp_path / "back.mwr", glasses / "test")["mae"] < 0.6


def test_if_nothing_helps_nothing_is_written(bundle, model, glasses, tmp_path):
    labels = listed(tmp_path / "own.csv", glasses / "held", lambda path: model.predict(path).rank)
    said = mwr("adapt", bundle, labels, "--precision", "fp32", "--out", tmp_path / "b.mwr").stdout
    assert "nothing was written" in said and not (tmp_path / "b.mwr").exists()


def test_intervals_alone_are_widened_for_noisy_labels(bundle, model, glasses, tmp_path):
    def noisy(path):
        return model.predict(path).rank + (int(path.stem) % 3 - 1) * 3

    labels = listed(tmp_path / "own.csv", glasses / "train", noisy)
    result = package.export.adapt(bundle, labels, tmp_path / "b.mwr", precision="fp32")
    assert result.written and not result.correction
    assert result.before.coverage < 50 < result.after.coverage


def test_the_map_never_falls():
    values = np.linspace(0, 9, 50)
    features = np.random.default_rng(0).normal(size=(50, 4))
    correction = Fitter(values, features, 9 - values, features, values, (0, 9)).fit(
        "line", slice(None)
    )
    assert np.diff(correction.values).min() >= 0


def test_mistakes_are_named(bundle, glasses, tmp_path):
    command, out = ("adapt", bundle), ("--out", tmp_path / "b.mwr")
    few = listed(tmp_path / "few.csv", glasses / "few", other_scale, "[0-3]/*")
    assert "need 20 images, and the list has 12" in refusal(*command, few, *out)
    far = listed(tmp_path / "far.csv", glasses / "few", lambda _: 40)
    assert "outside the model's 0 to 9" in refusal(*command, far, *out)
    assert "no column 'who'" in refusal(*command, glasses / "few", *out, "--split-by", "who")
    assert "other than a bundle" in refusal(*command, glasses / "few", "--out", tmp_path)


@needs_data
def test_ages_on_people_who_look_younger_than_they_are(tmp_path):
    samples = read_list(DATA / "appa-real" / "valid.csv")
    samples = [replace(each, rank=round(1.15 * each.rank)) for each in samples]
    write_list(tmp_path / "own.csv", samples[:200])
    write_list(tmp_path / "rest.csv", samples[200:800])
    assert package.export.adapt(AGES, tmp_path / "own.csv", tmp_path / "b.mwr").written
    scores = evaluation(tmp_path / "b.mwr", tmp_path / "rest.csv")
    assert scores["mae"] < 0.96 * scores["stages"]["global"]["mae"] and 84 < scores["coverage"] < 96


@needs_data
def test_photos_by_person(tmp_path):
    options = {"faces": True, "split_by": "person"}
    result = package.export.adapt(
        AGES, DATA / "fgnet" / "labels.csv", tmp_path / "b.mwr", **options
    )
    assert result.images == 55 and result.before.bias > 1 and result.unfamiliar < 5


@pytest.mark.parametrize("start", ["bundle", "adapted"])
def test_a_narrow_list_leaves_the_other_ranks_alone(request, start, glasses, pictures, tmp_path):
    """Its labels are all but the same, which any correction could learn by heart."""
    source = request.getfixturevalue(start)
    labels = listed(tmp_path / "own.csv", glasses / "train", lambda _: 5, "[4-6]/*")
    assert "speaks only for" in mwr("adapt", source, labels, "--out", tmp_path / "b.mwr").stderr
    written = tmp_path / "b.mwr" if (tmp_path / "b.mwr").exists() else source
    with Predictor(source) as old, Predictor(written) as new:
        before, after = (
            e.predict_batch(pictures[:8] + pictures[-8:], columns=True) for e in (old, new)
        )
        assert np.abs(after.value - before.value).mean() < 0.1
        assert new.manifest.distribution == old.manifest.distribution


@needs_data
def test_ages_on_teenagers_alone(tmp_path):
    samples = read_list(DATA / "utkface" / "all-ages-test.csv")
    write_list(
        tmp_path / "own.csv", [each for each in samples[1::2] if 13 <= each.rank <= 24][:200]
    )
    write_list(tmp_path / "all.csv", samples[::12])
    if package.export.adapt(AGES, tmp_path / "own.csv", tmp_path / "b.mwr", aligned=True).written:
        stages = evaluation(tmp_path / "b.mwr", tmp_path / "all.csv", "--aligned")["stages"]
        *_, walked, adapted = (each["mae"] for each in stages.values())
        assert adapted < walked + 0.3
    else:
        assert not (tmp_path / "b.mwr").exists()


def test_another_models_bundle_is_replaced_only_when_asked(bundle, six, trained, glasses, tmp_path):
    labels = listed(tmp_path / "own.csv", glasses / "held", other_scale)
    for command in (("adapt", bundle, labels), ("export", bundle), ("export", trained)):
        out = shutil.copytree(six, tmp_path / f"{len(list(tmp_path.iterdir()))}.mwr")
        assert "another model" in refusal(*command, "--out", out)
        assert Bundle(out).manifest == Bundle(six).manifest
    mwr("adapt", bundle, labels, "--out", out, "--overwrite")
    mwr("export", bundle, "--out", out)
    assert Bundle(out).manifest == Bundle(bundle).manifest
