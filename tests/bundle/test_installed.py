import shutil
from importlib import metadata

import pytest

from mwr import BundleError
from mwr.bundle.reader import Bundle
from mwr.runtime import info
from tests.support import ROOT


def test_a_name_finds_the_installed_model_unless_it_is_a_path(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Bundle("ages").manifest == Bundle(ROOT / "models" / "ages.mwr").manifest
    shutil.copytree(bundle, "ages")
    assert Bundle("ages").path == tmp_path / "ages"


def test_a_missing_model_names_the_line_that_installs_it(monkeypatch):
    monkeypatch.setattr(metadata, "entry_points", lambda **_: [])
    with pytest.raises(BundleError, match=r"pip install 'mwr-ages @ .*#subdirectory=models'"):
        Bundle("ages")


def test_a_thin_bundle_is_described_with_no_download(tmp_path, monkeypatch):
    monkeypatch.delattr("mwr.bundle.thin.completing.download")
    found = info("ages-large")["bundle"]
    assert found["download"]["megabytes"] > 20 * found["megabytes"] and found["label"] == "age"
    assert len(found["download"]["revision"]) == 40 and not (tmp_path / "cache").exists()
