import torch

from mwr.data.lists.samples import read_list
from mwr.networks import loading


def test_the_processes_of_one_machine_share_its_cores(monkeypatch):
    monkeypatch.setattr(loading, "usable_cores", lambda: 16)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert [loading.loading_workers(torch.device(each)) for each in ("cuda", "cpu")] == [4, 0]


def test_workers_send_their_batches_without_shared_memory(model, glasses, monkeypatch):
    def load():
        arguments = model.manifest.preprocessing, 16, torch.device("cpu")
        return list(loading.batches(read_list(glasses / "test"), *arguments))

    alone = load()
    monkeypatch.setattr(loading, "loading_workers", lambda _: 1)
    for found, expected in zip(load(), alone, strict=True):
        assert torch.equal(found, expected) and not found.is_shared()
