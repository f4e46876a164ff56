"""Release 0.3.0, as a baseline. It comes from the repository's history."""

import io
import subprocess
import tarfile
from pathlib import Path

_COMMIT = "ffcbf6b"


def unpacked(folder: Path, *paths: str) -> Path:
    """A folder with those of its paths."""
    command = ["git", "archive", _COMMIT, *paths]
    archive = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder
