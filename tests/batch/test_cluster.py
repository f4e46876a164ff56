import importlib
import ipaddress
import os
import shutil
import socket
import sys
from importlib.util import find_spec
from urllib.parse import urlsplit

import psutil
import pytest

from mwr.batch.cluster import RankImages, _resources, rank_on_cluster, ship
from mwr.batch.ray_connection import connect
from mwr.batch.sources import expand
from tests.support import (
    DETECTOR,
    UTK,
    json_lines,
    listed,
    mwr,
    needs_data,
    refusal,
    run,
    with_distribution,
)

# Ray is not imported here: the first import decides whether a cluster keeps to loopback.
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")]
FP32 = {"device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def cluster():
    with connect("local"):
        yield sys.modules["ray"]


def test_a_local_cluster_listens_on_loopback(cluster):
    children = psutil.Process().children(recursive=True)
    listening = [c for p in children for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening
    for each in listening:
        address = ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
        assert address.is_loopback, each


def test_rays_own_requests_end_on_this_machine(cluster):
    children = psutil.Process().children(recursive=True)
    (server,) = [p for p in children if any(part.endswith("dashboard.py") for part in p.cmdline())]
    proxy = urlsplit(server.environ()["http_proxy"])
    assert (proxy.hostname, server.environ()["no_proxy"]) == ("127.0.0.1", "127.0.0.1,localhost")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((proxy.hostname, proxy.port))
    assert os.environ.get("http_proxy") != proxy.geturl()


def test_the_command_gives_the_single_processs_rows(cluster, bundle, glasses, tmp_path):
    halves = listed(
        tmp_path / "list.csv", glasses / "test", lambda path: int(path.parent.name) // 2
    )
    mwr("adapt", bundle, halves, "--out", tmp_path / "adapted.mwr")
    with_distribution(tmp_path / "adapted.mwr", tmp_path / "b.mwr")
    (tmp_path / "bad.png").write_bytes(b"not an image")
    inputs = (glasses / "held", tmp_path / "bad.png", tmp_path / "gone.png")
    command = ("predict", tmp_path / "b.mwr", *inputs, "--precision", "fp32", "--format", "jsonl")
    command += ("--at-least", 2, "--probabilities")
    alone, spread = (
        sorted(json_lines(mwr(*command, *more, fails=True).stdout), key=lambda row: row["source"])
        for more in (("--device", "cpu"), ("--ray", "local", "--device", "cpu"))
    )
    assert len(spread) == 102
    for one, other in zip(alone, spread, strict=True):
        assert ("at_least" in one) == ("probabilities" in one) == ("rank" in one)
        for key in ("value", "walk_value", "familiarity", "at_least", "probabilities"):
            room = 0.01 if key == "familiarity" else 1e-4
            assert other.pop(key, 0) == pytest.approx(one.pop(key, 0), abs=room)
        assert other == one


def test_a_killed_worker_loses_and_doubles_nothing(cluster, bundle, model, glasses, tmp_path):
    for copy in range(8):
        shutil.copytree(glasses / "train", tmp_path / str(copy))
    paths, rows, killed = sorted(map(str, tmp_path.rglob("*.png"))), [], []
    shipped = shutil.copytree(bundle, tmp_path / ".bundle")
    for found in rank_on_cluster(shipped, expand(paths), None, faces=False, **FP32):
        rows += found
        if len(rows) == 1:
            shutil.rmtree(shipped)  # The workers' copy comes through Ray.
            children = psutil.Process().children(recursive=True)
            killed = [child for child in children if "RankImages" in " ".join(child.cmdline())]
            for worker in killed:
                worker.kill()
    assert killed
    expected = [each.rank for each in model.predict_batch(paths)]
    assert sorted((r["source"], r["rank"]) for r in rows) == list(zip(paths, expected, strict=True))


@needs_data
def test_the_callable_in_a_users_own_pipeline(cluster, bundle, pictures):
    paths = [str(min((UTK / "utk").glob("30_*"))), str(pictures[0])]
    arguments = {"bundle": ship(bundle, DETECTOR), "faces": True, "device": "cpu"}
    data = importlib.import_module("ray.data")
    dataset = data.read_binary_files(paths, include_paths=True).map_batches(
        RankImages, fn_constructor_kwargs=arguments, compute=data.ActorPoolStrategy(size=1)
    )
    assert {row["source"]: row["faces"] for row in dataset.take_all()} == {paths[0]: 1, paths[1]: 0}


def test_gpus_are_requested_where_the_device_is_cuda(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    some, own = {"CPU": 8, "GPU": 2}, {"device": "cuda", "threads": 4}
    assert _resources(some, {"device": "cuda:1"}) == ({"num_gpus": 1}, own)
    assert _resources(some, {"device": "cpu", "threads": 4})[0] == {"num_cpus": 4}


def test_a_cluster_without_a_gpu(cluster, bundle, pictures):
    if cluster.cluster_resources().get("GPU"):
        pytest.skip("this machine has a GPU")
    assert "has no GPU" in refusal(
        "predict", bundle, pictures[0], "--ray", "local", "--device", "cuda"
    )


def test_a_cluster_with_a_gpu(bundle, model, pictures):
    """Ray accepts a GPU that is made up. The actor that gets it then passes on to the CPU."""
    command = ("predict", bundle, *pictures, "--ray", "local", "--precision", "fp32")
    made_up = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    done = run(sys.executable, "-m", "mwr", *command, "--format", "jsonl", env=made_up)
    assert "each on 1 GPU" in done.stderr
    assert [row["rank"] for row in json_lines(done.stdout)] == [
        each.rank for each in model.predict_batch(pictures)
    ]


def test_a_local_cluster_is_refused_once_ray_was_imported():
    code = """
import ray, mwr
from mwr.batch.ray_connection import connect
ray.init = None
try:
    connect("local").__enter__()
except mwr.BackendError as error:
    print(error)
"""
    assert "open to the network" in run(sys.executable, "-c", code).stdout
