"""The last stage of a run, and frozen runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from mwr import InputError, Predictor, progress
from mwr.bundle.reader import Bundle
from mwr.data.lists.samples import Sample
from mwr.data.lists.subsets import chosen
from mwr.machine import usable_cores
from mwr.method.task import make_task
from mwr.networks import feature_store
from mwr.networks.backbones import SHORT_NAMES, backbone_defaults, suitable_size
from mwr.networks.modules import Encoder, Head, Regressors
from mwr.networks.pairs import Encoded, select_method, walk_all
from mwr.train import train
from mwr.train.head_fitting import Stored, WindowFit
from mwr.train.run_folder import Run, load_model, read_run, save_weights
from mwr.train.settings import Settings
from tests.conftest import SMALL
from tests.support import evaluation, listed, mwr, refusal

FROZEN = (*SMALL, "--frozen", "--groups", "none")


class Plain(torch.nn.Module):
    def top(self, outputs):
        return outputs


def fitted(ranks, noise):
    """The tables and the walks of new images, whose features are their rank and some noise."""
    torch.manual_seed(0)
    samples = [Sample(Path(), int(rank), row, "") for row, rank in enumerate(ranks)]
    features = torch.randn(len(ranks), 4)
    features[:, 0] = (torch.tensor(ranks) + noise * features[:, 0]) / ranks.std()
    task, model = (
        make_task(ranks[500:].tolist(), groups="none"),
        Regressors([Plain()], [Head(4, 32)]),
    )
    known, held = Stored(samples[500:], [features[500:]]), Stored(samples[:500], [features[:500]])
    fit = WindowFit(Run(Settings(), task, None, {}), model, known, len(ranks) - 500, held, False)
    for _ in range(12):
        fit.epoch(12, 32)
    fit.score()
    model, references = fit.finish(), Encoded(known.samples, features[500:])
    pairs = select_method(task, model.heads, [references], fit.spans, True, model.means)
    rho = pairs.logits(0, model.heads[0], features[:500]).tanh()
    return rho, walk_all(pairs.method, references, features[:500], [rho])


def test_a_table_crosses_zero_once_also_in_rare_windows():
    ranks = np.random.default_rng(0).gamma(4, 7, 2000).astype(int).clip(1, 110)
    rho, walked = fitted(ranks, 4)
    assert walked.converged.mean() >= 0.8
    assert ((rho > 0).int().diff().count_nonzero(1) > 1).float().mean() <= 0.05


def test_the_ends_of_a_short_scale_are_reached():
    ranks = np.random.default_rng(0).choice(5, 2000, p=(0.4, 0.18, 0.26, 0.12, 0.04))
    found = fitted(ranks, 0.9)[1].rank
    assert set(found) == set(range(5)) and np.mean(found[ranks[:500] == 0] == 0) > 0.6


@pytest.fixture(scope="module")
def refitted(made, trained, glasses):
    def write(out):
        command = ("train", glasses / "train", "--init", trained, "--head-lr", 2e-3, "--out", out)
        said = [mwr(*command, "--epochs", 1).stderr for _ in range(2)]
        assert ["on every window" in each for each in said] == [True, False]

    return made("refitted", write)


def test_new_weights_drop_the_heads_that_were_fitted_on_the_old(refitted, tmp_path):
    run = shutil.copytree(refitted, tmp_path / "run")
    assert load_model(run, read_run(run)).means
    save_weights(run, load_model(run, read_run(run), refitted=False))
    assert not load_model(run, read_run(run)).means


@pytest.mark.parametrize("refit", [True, False])
def test_a_local_stage_that_does_harm_is_left_out(refitted, glasses, tmp_path, refit):
    run = shutil.copytree(refitted, tmp_path / "run")
    weights = load_file(run / "model.safetensors")
    for name in [n for n in weights if n.endswith("last.bias") and "heads.0" not in n]:
        weights[name] += 9
    kept = {n: w for n, w in weights.items() if refit or not n.startswith(("refit.", "means."))}
    save_file(kept, run / "model.safetensors")
    said = mwr("export", run, "--precision", "fp32", "--out", tmp_path / "b.mwr").stderr
    assert ("The local stage is left out" in said) == refit
    assert len(Bundle(tmp_path / "b.mwr").manifest.method.regressors) == (1 if refit else 4)
    assert (evaluation(tmp_path / "b.mwr", glasses / "test")["mae"] < 0.8) == refit


def test_a_frozen_run_encodes_each_picture_once(glasses, tmp_path, monkeypatch):
    seen, trunk = [], Encoder.trunk

    def counted(encoder, images):
        if len(seen) == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            raise SystemExit(1)
        seen.append([each.tobytes() for each in images.numpy()])
        return trunk(encoder, images)

    monkeypatch.setattr(Encoder, "trunk", counted)
    monkeypatch.setattr(feature_store, "_ROWS_IN_A_FILE", 32)
    command = ("train", glasses / "train", *FROZEN, "--out", tmp_path / "run", "--epochs")
    mwr(*command, 2, fails=True)
    assert "let it train" in refusal("export", tmp_path / "run", "--out", tmp_path / "b.mwr")
    mwr(*command, 2)
    assert "epoch 1" not in mwr(*command, 2).stderr and "kept epoch 15" in mwr(*command, 15).stdout
    mwr("export", tmp_path / "run", "--precision", "fp32", "--out", tmp_path / "b.mwr")
    pictures = [each for batch in seen for each in batch]
    assert len(pictures) == len(set(pictures)) > 2 * 240
    scores = evaluation(tmp_path / "b.mwr", glasses / "test")
    assert scores["mae"] < 0.5 * scores["constant_mae"] and scores["coverage"] > 70
    next((tmp_path / "run" / "features").glob("*.npz")).write_bytes(b"PK\3\4")
    assert "is damaged: remove it" in refusal(*command, 16)


def test_a_frozen_bundle_keeps_its_features(bundle, model, glasses, pictures, tmp_path):
    options = {"frozen": True, "hidden": 24, "groups": "none", "threads": 1}
    train(glasses / "train", tmp_path / "run", init=bundle, **options)
    mwr("export", tmp_path / "run", "--precision", "fp32", "--out", tmp_path / "b.mwr")
    with Predictor(tmp_path / "b.mwr", "cpu") as new:
        np.testing.assert_allclose(new.embed(pictures), model.embed(pictures), atol=1e-3)
        assert new.backend.arrays["window_terms_0"].shape[1] == 24
    assert evaluation(tmp_path / "b.mwr", glasses / "test")["mae"] < 0.8


def test_stored_features_are_not_taken_for_those_of_other_weights(glasses, tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.AdaptiveAvgPool2d(1))
    options = {"encoder": module, "frozen": True, "size": 16, "hidden": 8, "groups": "none"}
    train(glasses / "few", tmp_path / "run", epochs=1, **options)
    assert (tmp_path / "run" / "encoder-global.onnx").exists()
    torch.nn.init.normal_(module[0].weight)
    with pytest.raises(InputError, match="other weights in its backbone"):
        train(glasses / "few", tmp_path / "run", epochs=2, **options)


def test_files_of_one_name_get_their_share_of_copies_in_any_order():
    samples = [Sample(Path(str(row), "scan.png"), 0, row, "") for row in range(400)]
    (rows,), (backward,) = chosen(samples, 0.25), chosen(samples[::-1], 0.25)
    assert 70 < len(rows) < 130 and rows == sorted(399 - row for row in backward)
    assert list(map(len, chosen(samples, 2))) == [400, 400]


def test_what_does_not_go_with_frozen_is_refused(glasses, tmp_path):
    command = ("train", glasses / "few", *FROZEN, "--out", tmp_path / "run")
    assert "leave out --no-refit" in refusal(*command, "--no-refit")
    assert "always shared" in refusal(*command, "--encoders", "separate")


@pytest.mark.parametrize(
    ("name", "side", "size"), [("clip", 200, 192), ("dinov2", 200, 196), ("dinov2", 3000, 224)]
)
def test_a_transformer_gets_a_size_that_suits_the_images(name, side, size):
    assert suitable_size(SHORT_NAMES[name], backbone_defaults(SHORT_NAMES[name]), side) == size


def test_threads_hold_for_one_command_and_a_log_file_gets_progress(glasses, tmp_path, monkeypatch):
    seen, trunk, before = set(), Encoder.trunk, (torch.get_num_threads(), usable_cores())

    def watched(encoder, images):
        seen.add((torch.get_num_threads(), usable_cores()))
        return trunk(encoder, images)

    monkeypatch.setattr(Encoder, "trunk", watched)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 1e-9)
    options = ("--epochs", 1, "--threads", 1, "--out", tmp_path / "run")
    said = mwr("train", glasses / "few", *FROZEN, *options).stderr
    assert seen == {(1, 1)} and (torch.get_num_threads(), usable_cores()) == before
    assert "\nencoding: 100%" in said and "\r" not in said


def test_heads_are_fitted_on_one_thread_and_a_rare_rank_is_named(glasses, tmp_path, monkeypatch):
    counts, epoch = [], WindowFit.epoch
    monkeypatch.setattr(
        WindowFit, "epoch", lambda *given: counts.append(torch.get_num_threads()) or epoch(*given)
    )
    labels = listed(tmp_path / "a.csv", glasses / "train", lambda e: int(e.parent.name) // 5)
    labels.write_text(labels.read_text().replace(",1\n", ",2\n", 4))
    options = (*SMALL, "--frozen", "--epochs", 2, "--copies", 0, "--threads", 2)
    said = mwr("train", labels, *options, "--out", tmp_path / "run").stderr
    assert counts == [1, 1] and "training images at or near 2." in said
