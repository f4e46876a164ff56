import signal
import sys
from contextlib import suppress
from typing import Any

import click

from mwr.cli.options import max_batch, model_options


@click.command("serve")
@click.argument("bundle")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, help="0 takes a free one.")
@click.option("--images", metavar="DIR", help="Show the references' pictures from this folder.")
@click.option("--max-body", type=int, metavar="BYTES", help="Of a request. Default: 32 million.")
@click.option("--max-pixels", type=int, help="Of an image. Default: 64 million.")
@click.option("--max-queue", type=int, help="Images in work or waiting. Default: 128.")
@click.option("--timeout", type=float, metavar="SECONDS", help="To send a body. Default: 30.")
@model_options
@max_batch
def command(bundle: str, **values: Any) -> None:
    """Rank images over HTTP, with a page to try it on. $MWR_API_KEY sets a key."""
    from mwr.serve import serve

    # Being told to stop is how a server ends, and is no failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt):
        serve(bundle, **{name: value for name, value in values.items() if value is not None})
