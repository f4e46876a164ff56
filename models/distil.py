"""Teach the encoder of `ages` what a larger, frozen model knows. README.md has the whole recipe.

python models/distil.py TEACHER_RUN TEACHER_BUNDLE START_BUNDLE OUT_FOLDER TRUE_LIST... OTHER_LIST

The small encoder sees changed copies of each face, and learns the teacher's features and age of the
plain face. Where the age is a true one, it learns the mean of that and the teacher's.
OUT_FOLDER gets the backbone's weights, and the last list as the teacher labels it.
A stopped run goes on.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

import mwr
from mwr.bundle.reader import Bundle
from mwr.data.lists.samples import ListOptions, Sample, prepared, read_lists, write_list
from mwr.files import atomic_file
from mwr.networks.devices import mixed_precision
from mwr.networks.feature_store import FeatureStore
from mwr.networks.from_bundle import restore_encoders, ridge_fit, unfold_norms
from mwr.networks.loading import batches
from mwr.train.inputs.augmentation import augment
from mwr.train.inputs.sampling import epoch_order
from mwr.train.run_folder import FEATURES, load_model, read_run

EPOCHS, BATCH, RATE, AXES = 8, 32, 1e-3, 64
# Each list's share of an epoch, and how much the features count beside the age.
TRUE_SHARES, OTHER_SHARE, FEATURES_COUNT = (3.0, 2.0), 6.0, 1.0


def lessons(run: Path, bundle: Path, samples: list[Sample]) -> tuple[Tensor, Tensor]:
    """The teacher's ages, and the main axes of its own features and of its backbone's."""
    about = read_run(run)
    encoder = load_model(run, about).encoders[0]
    store = FeatureStore(encoder, about.config.preprocessing, run / FEATURES, training=True)
    outputs = store.outputs(samples, "the teacher's features")
    own = store.features(outputs)
    with mwr.Predictor(bundle, "cpu") as teacher:
        ages = torch.tensor([each.value for each in teacher.predict_features(own)])
    parts = []
    for rows in (torch.from_numpy(own), outputs / outputs.std(0)):
        directions, lengths, _ = torch.pca_lowrank(rows, AXES)
        # Half-way to whitening, so that the weak axes count too.
        axes = directions * lengths.sqrt()
        parts.append(axes / axes.square().mean().sqrt())
    return ages, torch.cat(parts, 1)


def distil(start: Path, samples: list[Sample], targets: Tensor, state: Path) -> nn.Module:
    """A target is the root of the age, and then the features."""
    prepare, cpu = Bundle(start).manifest.preprocessing, torch.device("cpu")
    (encoder,) = restore_encoders(Bundle(start), fold=False)
    unfold_norms(encoder, torch.from_numpy(prepared(samples[::400], prepare)))
    head = nn.Linear(encoder.trunk_width, targets.shape[1])
    with torch.no_grad():
        known = torch.cat([encoder.trunk(each) for each in batches(samples[::5], prepare, 32, cpu)])
        weights, bias = ridge_fit(known, targets[::5])
        head.load_state_dict({"weight": weights.T, "bias": bias})
    model = nn.ModuleList([encoder.backbone, head]).to(memory_format=torch.channels_last)
    optimizer, done = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0.03, fused=True), 0
    if state.exists():
        done, learnt, moments = torch.load(state)
        model.load_state_dict(learnt)
        optimizer.load_state_dict(moments)
    for epoch in range(done, EPOCHS):
        rng = np.random.default_rng(epoch)
        order = epoch_order(samples, 0.3, (*TRUE_SHARES, OTHER_SHARE), rng)
        order = order[: len(order) // BATCH * BATCH]
        change = partial(augment, prepare, ("poor", "photo", "scan")[epoch % 3], [epoch])
        shown = batches([samples[n] for n in order], prepare, BATCH, cpu, f"epoch {epoch}", change)
        model.train()
        for step, (images, wanted) in enumerate(
            zip(shown, targets[order].split(BATCH), strict=True)
        ):
            along = (epoch + step * BATCH / len(order)) / EPOCHS
            optimizer.param_groups[0]["lr"] = RATE * min(30 * along + 0.01, 1 - along)
            with mixed_precision(encoder):
                outputs = encoder.trunk(images)
            errors = head(outputs.float()) - wanted
            loss = errors[:, 0].abs().mean() + FEATURES_COUNT * errors[:, 1:].square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        with atomic_file(state) as scratch:
            torch.save((epoch + 1, model.state_dict(), optimizer.state_dict()), scratch)
    return encoder.backbone


if __name__ == "__main__":
    run, bundle, start, out, *lists = map(Path, sys.argv[1:])
    mwr.show_progress()
    torch.manual_seed(0)
    samples = read_lists(lists, ListOptions())
    ages, features = lessons(run, bundle, samples)
    other = torch.tensor([each.source == len(lists) - 1 for each in samples])
    ages = torch.where(other, ages, (ages + torch.tensor([e.label for e in samples])) / 2)
    rounded = zip(samples, ages.round().int().tolist(), other, strict=True)
    labelled = [replace(e, rank=age, path=e.path.absolute()) for e, age, own in rounded if own]
    out.mkdir(parents=True, exist_ok=True)
    write_list(out / "model-labelled.csv", labelled)
    backbone = distil(
        start, samples, torch.cat([ages.sqrt()[:, None], features], 1), out / "state.pt"
    )
    save_file(
        {k: w.contiguous() for k, w in backbone.state_dict().items()}, out / "backbone.safetensors"
    )
