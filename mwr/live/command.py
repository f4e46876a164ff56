"""`watch`: a `Watcher`'s events as JSON lines."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from mwr.data.video.live import is_live
from mwr.errors import ImageError, InputError
from mwr.files import PathLike, writing
from mwr.live.sources import ENDED
from mwr.live.watcher import Watcher

log = logging.getLogger(__name__)


def watch(
    bundle: PathLike,
    sources: Sequence[PathLike],
    *,
    out: PathLike | TextIO | None = None,
    **options: Any,
) -> None:
    """Write each event as a JSON line, to the end of the file `out` or to stdout.

    It returns after the last source if all are files, and otherwise at SIGTERM or Ctrl+C. If a file
    could not be read whole, it then raises `ImageError`. The keywords are those of a `Watcher`.
    """
    if isinstance(sources, str | os.PathLike) or not sources:
        raise InputError("sources is a list of files, cameras or addresses")
    with ExitStack() as stack:
        watcher, file = stack.enter_context(Watcher(bundle, **options)), out or sys.stdout
        if isinstance(file, str | os.PathLike):
            stack.enter_context(writing(path := Path(file)))
            _check_log(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("a", encoding="ascii"))
        files = {watcher.add(each): not is_live(os.fspath(each)) for each in sources}
        stopped, failed = stack.enter_context(_closing_at_a_signal(watcher)), []
        for event in watcher:
            print(json.dumps(event.as_dict()), file=file, flush=True)
            if event.cause not in (None, ENDED) and not stopped.is_set():
                log.warning("%s is down: %s", event.source, event.cause)
                failed += [event.source] * files[event.source]
    if failed:
        raise ImageError(f"{len(failed)} of {len(sources)} sources could not be read whole")


def _check_log(path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.read(16).startswith(b'{"event": '):
                raise InputError(f"{path} exists, and holds no events: choose another --out")


@contextmanager
def _closing_at_a_signal(watcher: Watcher) -> Iterator[threading.Event]:
    stopped = threading.Event()

    def stop(*_: object) -> None:
        stopped.set()
        threading.Thread(target=watcher.close).start()

    own = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, stop) for each in (signal.SIGTERM, signal.SIGINT) * own}
    try:
        yield stopped
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
