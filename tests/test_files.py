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


def test_a_killed_write_is_cleared_and_a_running_one_is_not(tmp_path):
    (tmp_path / ".out.0123abcd.partial" / "previous" / "out").mkdir(parents=True)
    (tmp_path / ".old.0123abcd.partial").touch()
    with atomic_folder(tmp_path / "one") as running, atomic_folder(tmp_path / "two"):
        (running / "file").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "one", "out", "two"]
