import pytest

from mwr.files import atomic_folder


def test_an_interrupted_write_keeps_what_was_there(tmp_path):
    out = tmp_path / "out"
    with atomic_folder(out) as scratch:
        (scratch / "old").touch()
    with pytest.raises(KeyboardInterrupt), atomic_folder(out) as scratch:
        (scratch / "new").touch()
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["old", "out"]
