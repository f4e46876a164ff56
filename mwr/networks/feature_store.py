"""What a backbone that no longer learns gives for each picture, so that it runs once for each."""

import hashlib
import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from mwr.data.images.degradations import poor_copy
from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample
from mwr.data.lists.subsets import with_poor_copies
from mwr.errors import CheckpointError
from mwr.files import atomic_file
from mwr.method.arrays import Array
from mwr.networks.devices import mixed_precision, true_fp32
from mwr.networks.loading import Augment, batches

_BATCH, _ROWS_IN_A_FILE = 32, 512


class FeatureStore:
    """A picture is known by the digest of its pixels, so a file that has changed is new.

    It starts with what `folder` holds. With `training` it adds to that, and takes the quickest
    precision.
    """

    def __init__(
        self,
        encoder: Any,
        preprocessing: Preprocessing,
        folder: Path | None = None,
        training: bool = False,
    ) -> None:
        self.encoder, self._preprocessing = encoder, preprocessing
        self._folder, self._training = folder, training
        self._known: dict[str, Array] = {}
        self._unsaved: list[str] = []
        for path in folder.glob("*.npz") if folder else ():
            try:
                with np.load(path, allow_pickle=False) as stored:
                    self._known.update(zip(stored["keys"].tolist(), stored["rows"], strict=True))
            except (BadZipFile, ValueError, KeyError, EOFError) as error:
                raise CheckpointError(
                    f"{path} is damaged: remove it, and repeat the command"
                ) from error

    def outputs(
        self, samples: Sequence[Sample], what: str, change: Augment | None = None
    ) -> Tensor:
        """The backbone's output for each sample, before the encoder's last linear layer."""
        keys: list[str] = []
        device = self.encoder.mean.device
        for images in batches(samples, self._preprocessing, _BATCH, device, what, change):
            own = [hashlib.sha256(each).hexdigest()[:24] for each in images.cpu().numpy()]
            if new := {key: row for row, key in enumerate(own) if key not in self._known}:
                self._known.update(zip(new, self._run(images[list(new.values())]), strict=True))
                self._unsaved += new
            keys += own
            if len(self._unsaved) >= _ROWS_IN_A_FILE or len(keys) == len(samples):
                self._save()
        rows = np.array([self._known[key] for key in keys], np.float32)
        return torch.from_numpy(rows.reshape(len(keys), self.encoder.trunk_width)).to(device)

    def poor_outputs(self, held: Sequence[Sample]) -> Tensor:
        """Of the poor copies that calibration takes of those images."""
        some = [held[row] for row in with_poor_copies(held)]
        return self.outputs(
            some, "encoding poor copies", partial(poor_copy, self._preprocessing, 0)
        )

    @torch.no_grad()
    def features(self, outputs: Tensor) -> Array:
        features: Array = self.encoder.top(outputs).cpu().numpy()
        return features

    @torch.no_grad()
    def _run(self, images: Tensor) -> Array:
        with mixed_precision(self.encoder) if self._training else nullcontext(), true_fp32():
            rows: Array = self.encoder.trunk(images).float().cpu().numpy()
        if not np.isfinite(rows).all():
            raise CheckpointError("the encoder gives NaN or infinite features")
        return rows

    def _save(self) -> None:
        keys, self._unsaved = self._unsaved, []
        if self._folder and self._training and keys:
            with atomic_file(self._folder / f"{uuid.uuid4().hex[:12]}.npz") as scratch:
                np.savez(
                    scratch, keys=np.array(keys), rows=np.array([self._known[k] for k in keys])
                )
