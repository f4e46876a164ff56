import pytest

from mwr import InputError
from mwr.faces import download
from mwr.files import checksum
from tests.support import refusal


def test_a_failed_download_names_the_option(bundle, pictures, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(pictures[0].parent / "none"))
    monkeypatch.setattr(download, "DETECTORS", "a.group.that.nothing.offers")
    said = refusal("predict", bundle, pictures[0], "--faces")
    assert "--detector FILE" in said and "pip install 'mwr-ages @ " in said


def test_only_the_expected_file_is_taken_from_the_cache(tmp_path, monkeypatch):
    folder = tmp_path / f"models--{download.REPOSITORY.replace('/', '--')}"
    (folder / "snapshots" / "main").mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text("main")
    (path := folder / "snapshots" / "main" / download.FILE).write_bytes(b"another model")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    # Older releases keep a copy of that name.
    monkeypatch.setattr("huggingface_hub.file_download.HF_HUB_CACHE", str(tmp_path), raising=False)
    with pytest.raises(InputError, match="wrong checksum"):
        download.fetch_detector()
    monkeypatch.setattr(download, "SHA256", checksum(path))
    assert download.fetch_detector() == path
