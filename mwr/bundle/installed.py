"""Models that other distributions offer by name, through entry points."""

import json
import os
import shlex
from pathlib import Path

from mwr.errors import BundleError
from mwr.files import PathLike

OURS = ("ages", "ages-large", "ages-xl")


def locate(name: PathLike) -> Path:
    """A path that exists, or else the installed model of that name, or else the path as it is."""
    if os.path.exists(name):
        return Path(name)
    from importlib.metadata import entry_points

    for each in entry_points(group="mwr.models", name=os.fspath(name)):
        try:
            return Path(found() if callable(found := each.load()) else found)
        except ImportError as error:
            raise BundleError(
                f"the model '{name}' is for another release: upgrade its package"
            ) from error
    if os.fspath(name) in OURS:
        raise BundleError(f"the model '{name}' is not installed: {install_line()}")
    return Path(name)


def install_line() -> str:
    """The command that installs mwr-ages, from where mwr-deploy came if that was git or a clone."""
    from importlib.metadata import distributions

    records = (each.read_text("direct_url.json") for each in distributions(name="mwr-deploy"))
    origin = json.loads(next(filter(None, records), "{}"))
    source = f"git+{origin['url'] if 'vcs_info' in origin else 'REPOSITORY_URL'}"
    # Older releases of pip need a host in a git URL.
    source = origin["url"] if "dir_info" in origin else source.replace(":///", "://localhost/")
    return "pip install " + shlex.quote(f"mwr-ages @ {source}#subdirectory=models")
