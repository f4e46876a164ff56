"""The code of an earlier commit, to time beside today's."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
RELEASE = "5d71c49"


def checkout(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, "mwr"], cwd=ROOT)
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return folder


def importing(tree: Path) -> dict[str, str]:
    """The environment of a process that takes `mwr` from that folder, and caches its bytecode."""
    return os.environ | {"PYTHONPATH": str(tree), "PYTHONDONTWRITEBYTECODE": ""}
