"""The `mwr` command. Each subcommand imports its work only when it runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
from importlib import import_module
from typing import Any

import click

from mwr.errors import MWRError, without_long_words
from mwr.machine import use_small_image_blocks
from mwr.progress import show_progress
from mwr.text import printable
from mwr.version import __version__


def _harmless(message: str) -> str:
    return "\n".join(map(printable, without_long_words(message).split("\n")))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(_harmless(record.getMessage()), err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MWRError as error:
            raise click.ClickException(_harmless(str(error))) from error
        except BrokenPipeError:
            raise  # Click ends quietly on this one.
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(_harmless(cause)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.option("--verbose", "-v", is_flag=True, help="Also say why each backend was passed over.")
@click.pass_context
def main(ctx: click.Context, verbose: bool) -> None:
    """Moving Window Regression: train, export, predict and measure."""
    log, handler = logging.getLogger("mwr"), _Messages()
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    show_progress()

    @ctx.call_on_close
    def restore() -> None:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True
        show_progress(False)

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name can hold any character, and a pipe on Windows cannot.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Or Python's last garbage collections take a tenth of a short command's time.
    atexit.register(gc.freeze)
    use_small_image_blocks()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    if threading.current_thread() is threading.main_thread():
        # As an exception, so that half-written folders are removed.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


_MAKING = ("train", "export", "adapt", "build", "pack")
_RUNNING = ("predict", "watch", "serve")
for _name in (*_MAKING, *_RUNNING, "evaluate", "bench", "check", "info", "demo"):
    main.add_command(import_module(f"mwr.cli.{_name}").command)
