import os
import zipfile

import numpy as np
import pytest
import torch

from mwr import CheckpointError
from mwr.networks.authors import read_checkpoints
from tests.checkpoints import regressor

STATE = regressor(None, 0)
EXTRAS = {"epoch": np.int64(3), "loss": np.float32(0.1), "optimizer_state_dict": {"state": {}}}


def as_if_saved_on_a_gpu(path):
    with zipfile.ZipFile(path) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, data in parts.items():
            if name.endswith("data.pkl"):
                assert b"X\x03\0\0\0cpu" in data
                data = data.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0")
            new.writestr(name, data)


FORMS = {
    "bare": lambda path: torch.save(STATE, path),
    "with extras": lambda path: torch.save({"model_state_dict": STATE, **EXTRAS}, path),
    "prefixes": lambda path: torch.save(
        {f"module._orig_mod.{k}": v for k, v in STATE.items()}, path
    ),
    "old format": lambda path: torch.save(STATE, path, _use_new_zipfile_serialization=False),
    "on a GPU": lambda path: (torch.save(STATE, path), as_if_saved_on_a_gpu(path)),
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_variations_load(tmp_path, form):
    FORMS[form](tmp_path / "file.pth")
    _, model = read_checkpoints(tmp_path / "file.pth", None)
    assert torch.equal(model.heads[0].first.weight, STATE["regressor.convA.weight"].flatten(1))
    variance = model.encoders[0].backbone.stage5.unit3.bn.running_var
    assert torch.equal(variance, STATE["encoder.features.stage5.unit3.bn.running_var"])


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model_state_dict": STATE, "extra": Code()}, tmp_path / "file.pth")
    with pytest.raises(CheckpointError, match="never run"):
        read_checkpoints(tmp_path / "file.pth", None)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"fc.weight": torch.zeros(2)}, "not an MWR checkpoint"),
        (regressor(0, 0), "give it with --local"),
        ({k: v for k, v in STATE.items() if "convB" not in k}, "incomplete"),
        (STATE | {"regressor.convC.bias": torch.tensor([np.nan])}, "NaN"),
    ],
)
def test_foreign_checkpoints(tmp_path, state, cause):
    torch.save(state, tmp_path / "file.pth")
    with pytest.raises(CheckpointError, match=cause):
        read_checkpoints(tmp_path / "file.pth", None)


@pytest.mark.parametrize("length", [0, 3, 5000])
def test_cut_checkpoints(authors, tmp_path, length):
    (tmp_path / "file.pth").write_bytes((authors / "global.pth").read_bytes()[:length])
    with pytest.raises(CheckpointError, match="cut short"):
        read_checkpoints(tmp_path / "file.pth", None)
