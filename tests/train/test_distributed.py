import sys

import pytest

from tests.conftest import SMALL
from tests.support import json_lines, run

pytestmark = pytest.mark.slow

TORCHRUN = (
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2),
    *("--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"),
)


def test_two_processes_train_one_run(glasses, tmp_path):
    command = ("train", glasses / "train", "--out", tmp_path / "run", *SMALL, "--epochs", 4)
    assert run(*TORCHRUN, "-m", "mwr", *command).stdout.count("kept epoch") == 1
    rows = json_lines((tmp_path / "run" / "metrics.jsonl").read_text())
    assert [row["epoch"] for row in rows] == [1, 2, 3, 4] and rows[-1]["loss"] < rows[0]["loss"]


def test_the_first_process_may_work_alone_past_pytorchs_limit_on_a_wait(tmp_path):
    (tmp_path / "slow.py").write_text("""
import datetime, time
import torch.distributed as dist
from mwr.train.distributed import join_processes

with join_processes("cpu") as processes:
    dist.group.WORLD.set_timeout(datetime.timedelta(seconds=1))
    time.sleep(3 * processes.leads)
    processes.wait()
    print("met", flush=True)
""")
    assert run(*TORCHRUN, tmp_path / "slow.py").stdout.count("met") == 2
