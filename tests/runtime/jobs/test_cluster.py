import ipaddress
import shutil

import psutil
import pytest

from mwr.runtime.jobs.cluster import RankImages, _resources, connect, rank_on_cluster, ship
from mwr.runtime.jobs.sources import expand
from tests.support import DETECTOR, UTK, json_lines, mwr, needs_data, refusal

ray = pytest.importorskip("ray")
FP32 = {"device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="module")
def cluster():
    with connect("local"):
        yield


def test_a_local_cluster_listens_on_loopback_and_has_no_dashboard(cluster):
    children = psutil.Process().children(recursive=True)
    listening = [c for p in children for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening
    for each in listening:
        address = ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
        assert address.is_loopback, each
    assert not any(part.endswith("dashboard.py") for p in children for part in p.cmdline())


def test_the_command_gives_the_single_processs_rows(cluster, bundle, glasses, tmp_path):
    (tmp_path / "bad.png").write_bytes(b"not an image")
    inputs = (glasses / "held", tmp_path / "bad.png", tmp_path / "gone.png")
    command = ("predict", bundle, *inputs, "--precision", "fp32", "--format", "jsonl")
    alone, spread = (
        sorted(json_lines(mwr(*command, *more, fails=True).stdout), key=lambda row: row["source"])
        for more in (("--device", "cpu"), ("--ray", "local", "--device", "cpu"))
    )
    assert len(spread) == 102
    for one, other in zip(alone, spread, strict=True):
        assert other.pop("value", 0) == pytest.approx(one.pop("value", 0), abs=1e-4)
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
    dataset = ray.data.read_binary_files(paths, include_paths=True).map_batches(
        RankImages, fn_constructor_kwargs=arguments, compute=ray.data.ActorPoolStrategy(size=1)
    )
    assert {row["source"]: row["faces"] for row in dataset.take_all()} == {paths[0]: 1, paths[1]: 0}


def test_gpus_are_requested_where_the_device_is_cuda():
    some = {"CPU": 8, "GPU": 2}
    assert _resources(some, {"device": "cuda:1"}) == ({"num_gpus": 1}, {"device": "cuda"})
    assert _resources(some, {"device": "cpu", "threads": 4})[0] == {"num_cpus": 4}


def test_a_cluster_without_a_gpu(cluster, bundle, pictures):
    if ray.cluster_resources().get("GPU"):
        pytest.skip("this machine has a GPU")
    assert "has no GPU" in refusal(
        "predict", bundle, pictures[0], "--ray", "local", "--device", "cuda"
    )
