"""The code of an earlier commit, to time beside today's."""

import json
import os
import shutil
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


def in_format_1(bundle: str, copy: Path) -> str:
    """A copy of a plain bundle that the first release can open. Its walks are the paper's."""
    path = Path(shutil.copytree(bundle, copy)) / "manifest.json"
    manifest = json.loads(path.read_text()) | {"format_version": 1}
    del manifest["units"], manifest["correction"]
    del manifest["method"]["average_circles"], manifest["preprocessing"]["bits"]
    path.write_text(json.dumps(manifest))
    return str(copy)
