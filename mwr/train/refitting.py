"""The last stage of a run, and the only one of a frozen run: encode once, and fit the heads."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mwr.data.images.degradations import poor_copy
from mwr.data.lists.samples import Sample
from mwr.data.lists.subsets import POOR_SHARE, chosen, stratified_sample
from mwr.errors import InputError
from mwr.files import atomic_file
from mwr.networks.feature_store import FeatureStore
from mwr.networks.modules import Regressors
from mwr.networks.onnx_encoder import OnnxEncoder
from mwr.networks.tracing import EncoderTracer
from mwr.progress import progress
from mwr.train.head_fitting import Stored, WindowFit
from mwr.train.inputs.augmentation import fixed_copy
from mwr.train.metrics import SHARED, draw, log_row, read_metrics, write_metrics
from mwr.train.run_folder import (
    ENCODER,
    FEATURES,
    Run,
    add_refit,
    load_weights,
    save_graph,
    save_weights,
)

log = logging.getLogger(__name__)

_SHORT_LIST, _MOST_IMAGES = 10000, 20000
_EPOCHS, _LEAST_STEPS, _BATCH = 5, 300, 64


@dataclass
class Refit:
    run: Run
    folder: Path
    model: Regressors
    train: Sequence[Sample]
    held: Sequence[Sample]
    device: torch.device

    def after_training(self) -> None:
        """The weights' file keeps the heads that it had, since more epochs go on from those."""
        if load_weights(self.folder, self.model, refitted=True).means:
            return
        train = stratified_sample(self.train, _MOST_IMAGES)
        fit = self._fit(train)
        steps = max(1, len(fit.train.samples) // _BATCH)
        epochs = max(_EPOCHS, math.ceil(_LEAST_STEPS / steps))
        with _one_thread():
            for _ in progress(range(epochs), "fitting the heads"):
                fit.epoch(epochs, _BATCH)
        log.info("Fitted the heads on every window: validation MAE %.2f", fit.score()["mae"])
        add_refit(self.folder, fit.finish())

    def frozen(self, fresh: bool, tracer: EncoderTracer | None) -> list[dict[str, Any]]:
        """`fresh` says that the encoder's last linear layer has yet to be learnt.

        The fit takes minutes at most, so a killed or longer one starts again from the features.
        """
        settings, rows = self.run.settings, read_metrics(self.folder)
        assert settings.epochs and settings.batch
        if len(rows) >= settings.epochs:
            return rows
        _claim(self.folder / FEATURES, self.model.encoders[0])
        fit, rows = self._fit(self.train, self.folder / FEATURES, fresh), []
        for epoch in range(1, settings.epochs + 1):
            with _one_thread():
                row = {
                    ENCODER: SHARED,
                    "epoch": epoch,
                    **fit.epoch(settings.epochs, settings.batch),
                }
            rows.append(row | fit.score() | {"best": epoch == settings.epochs})
            log_row(rows[-1])
        model = fit.finish().cpu()
        if tracer:
            save_graph(self.folder, 0, model.encoders[0], tracer)
        save_weights(self.folder, model)
        write_metrics(self.folder, rows)
        draw(self.folder, rows)
        return rows

    def _fit(
        self, images: Sequence[Sample], kept: Path | None = None, fresh: bool = False
    ) -> WindowFit:
        new_neck = fresh and bool(self.run.config.architecture.features)
        settings, preprocessing = self.run.settings, self.run.config.preprocessing
        copies = settings.copies
        if copies is None:
            copies = float(len(images) <= _SHORT_LIST and settings.augment != "none")
        parts: list[tuple[Sequence[Sample], str, Any]] = [(images, "encoding", None)]
        for what, share, change in (
            ("copies", copies, partial(fixed_copy, preprocessing, settings.augment)),
            ("poor copies", POOR_SHARE * (1 + copies), partial(poor_copy, preprocessing)),
        ):
            for copy, rows in enumerate(chosen(images, share, "copy" * (what == "copies"))):
                some = [images[row] for row in rows]
                parts.append((some, f"encoding {what}", partial(change, copy)))
        train, held = [], []
        for encoder in self.model.to(self.device).eval().encoders:
            store = FeatureStore(encoder, preprocessing, kept, training=True)
            train.append(torch.cat([store.outputs(*part) for part in parts]))
            held.append(store.outputs(self.held, "encoding for validation"))
            if kept:  # Export calibrates with these.
                store.poor_outputs(self.held)
            if fresh and not new_neck and isinstance(encoder, OnnxEncoder):
                encoder.standardise(train[-1])
        known = Stored([sample for part in parts for sample in part[0]], train)
        return WindowFit(
            self.run, self.model, known, len(images), Stored(self.held, held), new_neck
        )


@contextmanager
def _one_thread() -> Iterator[None]:
    """On steps this small, threads gain nothing, and on a busy machine they wait long."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _claim(folder: Path, encoder: Any) -> None:
    """Stored features are those of one backbone, and a file of weights can change."""
    digest, path = hashlib.sha256(), folder / "backbone.sha256"
    if isinstance(encoder, OnnxEncoder):
        digest.update(encoder.graph.SerializeToString())
    else:
        for weight in encoder.backbone.state_dict().values():
            digest.update(weight.contiguous().numpy())
    if not path.exists():
        with atomic_file(path) as scratch:
            scratch.write_text(digest.hexdigest())
    elif path.read_text() != digest.hexdigest():
        raise InputError(
            f"{folder.parent} began with other weights in its backbone: choose another --out"
        )
