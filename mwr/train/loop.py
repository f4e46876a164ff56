"""The training loop: encoders, epochs, and the state that lets a killed run resume."""

import io
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from mwr.data.lists.samples import Sample
from mwr.errors import CheckpointError, MWRError, first_line
from mwr.files import atomic_file
from mwr.method.task import regressor_name
from mwr.networks.backbones import MODULE
from mwr.networks.devices import fast_dtype
from mwr.networks.loading import batches
from mwr.networks.modules import Regressors, encode
from mwr.networks.tracing import EncoderTracer
from mwr.train.distributed import DistributedContext
from mwr.train.inputs.augmentation import augment
from mwr.train.inputs.sampling import epoch_order
from mwr.train.losses import Objective
from mwr.train.metrics import SHARED, draw, log_row, write_metrics
from mwr.train.run_folder import (
    ENCODER,
    STATE,
    Run,
    graph_file,
    load_weights,
    save_graph,
    save_weights,
)
from mwr.train.schedule import FINE_TUNING_WARM_UP_STEPS, lr_factor
from mwr.train.validation import Validator

log = logging.getLogger(__name__)
_IMAGES_FOR_PLAIN = 512
_SECONDS_BETWEEN_CURVES = 30


@dataclass
class TrainingLoop:
    run: Run
    folder: Path
    model: Regressors
    train: Sequence[Sample]
    held: Sequence[Sample]
    processes: DistributedContext
    tracer: EncoderTracer | None = None
    """For a module of the user's, which the run keeps as ONNX too."""
    trained_before: bool = False
    """Whether the encoder comes from a run or a bundle."""

    def __post_init__(self) -> None:
        self.validator = Validator(
            self.run.task, self.run.config.preprocessing, self.train, self.held
        )
        self.saved = self._read_state()
        self.metrics: list[dict[str, Any]] = self.saved.get("metrics", [])
        # The state is that of the encoder which trained last.
        self._saved_encoder = self.metrics[-1][ENCODER] if self.metrics else None
        self._drawn_at = time.monotonic()

    def fit(self) -> list[dict[str, Any]]:
        """Train what is left to train. Returns the metrics of every epoch."""
        everyone = list(range(len(self.model.heads)))
        turns = [everyone] if self.run.config.shared else [[index] for index in everyone]
        if self.metrics:
            log.info("Resuming after %d epochs", len(self.metrics))
        for trained in turns:
            self._fit_encoder(trained)
        if self.processes.leads:
            self._draw()
        return self.metrics

    def _fit_encoder(self, trained: list[int]) -> None:
        run, model, processes = self.run, self.model, self.processes
        name = SHARED if run.config.shared else regressor_name(trained[0])
        done = sum(row[ENCODER] == name for row in self.metrics)
        assert run.settings.epochs
        if done >= run.settings.epochs:
            return
        if self.metrics:
            load_weights(self.folder, model)
        self.validator.features.clear()
        if trained[0] and run.settings.warm_locals and not done:
            for parts in (model.encoders, model.heads):
                parts[trained[0]].load_state_dict(parts[0].state_dict())
        torch.manual_seed(run.settings.seed)
        ranks = [sample.rank for sample in self.train]
        plain_memory = run.config.architecture.backbone == MODULE
        layout = torch.contiguous_format if plain_memory else torch.channels_last
        model.to(processes.device, memory_format=layout)  # type: ignore[call-overload]
        objective = Objective(run, model, trained, ranks).to(processes.device)
        if (self.trained_before or done) and name != self._saved_encoder:
            self._fit_plain(objective)
        optimizer = objective.optimizer()
        scaler = torch.GradScaler(
            processes.device.type, enabled=fast_dtype(processes.device) == torch.float16
        )
        parts = {"objective": objective, "optimizer": optimizer, "scaler": scaler}
        if name == self._saved_encoder:
            for key, part in parts.items():
                # A scaler saves nothing unless it was on, and the run may have changed machine.
                if self.saved[key]:
                    part.load_state_dict(self.saved[key])
        runner = nn.parallel.DistributedDataParallel(objective) if processes.size > 1 else objective
        low, high = objective.triplets[0].reach
        samples = [sample for sample in self.train if low <= sample.rank <= high]
        for epoch in range(done, run.settings.epochs):
            start = time.perf_counter()
            loss = self._epoch(runner.train(), optimizer, scaler, samples, trained[0], epoch)
            if processes.leads:
                row = {ENCODER: name, "epoch": epoch + 1, "loss": loss}
                row |= self._score(objective.eval(), trained)
                row["seconds"] = round(time.perf_counter() - start, 1)
                self._record(row, parts, model.encoder_of(trained[0]))
            else:
                self.metrics.append({ENCODER: name})
            processes.wait()

    def _fit_plain(self, objective: Objective) -> None:
        some = self.train[:: -(-len(self.train) // _IMAGES_FOR_PLAIN)]
        features = encode(objective.encoder.eval(), some, self.run.config.preprocessing)
        objective.fit_plain(features, features.new_tensor([sample.rank for sample in some]))

    def _epoch(
        self,
        runner: nn.Module,
        optimizer: torch.optim.Optimizer,
        scaler: torch.GradScaler,
        samples: Sequence[Sample],
        regressor: int,
        epoch: int,
    ) -> float:
        settings, processes = self.run.settings, self.processes
        assert settings.epochs and settings.batch
        # All randomness follows from these numbers, so a resumed run repeats an unbroken one.
        seed = [settings.seed, regressor, epoch]
        rng = np.random.default_rng(seed)
        order = epoch_order(samples, settings.balance, settings.list_weights, rng)
        seed.append(processes.index)
        torch.manual_seed(int(np.random.default_rng(seed).integers(1 << 62)))
        size = max(2, min(settings.batch, len(samples) // processes.size))
        steps = max(1, len(samples) // (size * processes.size))
        mine = np.resize(order, steps * size * processes.size)[processes.index :: processes.size]
        if settings.consistency:
            # Half of each step's images, each twice. Their augmentation differs.
            mine = mine.reshape(steps, size)[:, np.arange(size) // 2].ravel()
        shown, preprocessing = [samples[index] for index in mine], self.run.config.preprocessing
        change = partial(augment, preprocessing, settings.augment, seed)
        what = f"epoch {epoch + 1}/{settings.epochs}"
        loaded = batches(shown, preprocessing, size, processes.device, what, change)
        labels = torch.tensor([sample.rank for sample in shown], device=processes.device)
        total = torch.zeros((), device=processes.device)
        warm_up = self.trained_before * FINE_TUNING_WARM_UP_STEPS / (steps * settings.epochs)
        for step, (images, ranks) in enumerate(zip(loaded, labels.split(size), strict=True)):
            done = (epoch + (step + 0.5) / steps) / settings.epochs
            factor = lr_factor(settings.schedule, done, warm_up)
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * factor
            loss = runner(images, ranks)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            total += loss.detach()
        if not total.isfinite():
            raise MWRError("training diverged: start again with a lower --lr and --head-lr")
        return float(total) / steps

    @torch.no_grad()
    def _score(self, objective: Objective, trained: list[int]) -> dict[str, float]:
        scores = self.validator.score(self.model, trained)
        if self.run.settings.auxiliary and not trained[0]:
            plain = objective.regress(self.validator.features[0][1]).round().cpu()
            errors = self.run.task.units.value(plain.numpy()) - [each.label for each in self.held]
            scores["regression_mae"] = float(np.abs(errors).mean())
        return scores

    def _record(self, row: dict[str, Any], parts: dict[str, Any], encoder: int) -> None:
        earlier = [each["mae"] for each in self.metrics if each[ENCODER] == row[ENCODER]]
        row["best"] = row["mae"] <= min(earlier, default=math.inf)
        if row["best"]:
            self._save_graphs(encoder)
            save_weights(self.folder, self.model)
        self.metrics.append(row)
        write_metrics(self.folder, self.metrics)
        with atomic_file(self.folder / STATE) as scratch:
            state, saved = {key: part.state_dict() for key, part in parts.items()}, io.BytesIO()
            torch.save({"metrics": self.metrics, **state}, saved)  # Its own writer hides the cause.
            scratch.write_bytes(saved.getbuffer())
        log_row(row)
        if time.monotonic() - self._drawn_at > _SECONDS_BETWEEN_CURVES:
            self._draw()

    def _save_graphs(self, changed: int) -> None:
        for index, encoder in enumerate(self.model.encoders):
            if self.tracer and (index == changed or not graph_file(self.folder, index).exists()):
                save_graph(self.folder, index, encoder, self.tracer)

    def _draw(self) -> None:
        self._drawn_at = time.monotonic() if draw(self.folder, self.metrics) else math.inf

    def _read_state(self) -> dict[str, Any]:
        path = self.folder / STATE
        if not path.exists():
            return {}
        try:
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:
            raise CheckpointError(
                f"{path} is damaged ({first_line(error)}): train into another folder, "
                f"with --init {self.folder} to keep what was learnt"
            ) from error
