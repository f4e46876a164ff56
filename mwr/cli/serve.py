import signal
import sys
from contextlib import suppress
from typing import Any

import click

from mwr.cli.options import flags
from mwr.runtime.options import PredictorOptions
from mwr.serve.limits import GRACE, Limits


@click.command("serve")
@click.argument("bundle")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, help="0 takes a free one.")
@click.option("--images", metavar="DIR", help="Show the references' pictures from this folder.")
@click.option(
    "--allow-origin",
    metavar="ORIGIN",
    multiple=True,
    help="Let the pages of this site call the server. It can be repeated.",
)
@click.option(
    "--grace",
    default=GRACE,
    show_default=True,
    help="The seconds that requests have to finish after SIGTERM. The rest get 503.",
)
@flags(Limits, PredictorOptions, without="camera_cert")
def command(bundle: str, **values: Any) -> None:
    """Rank images over HTTP, with a page to try it on. $MWR_API_KEY sets a key."""
    from mwr.serve import serve

    # Being told to stop is how a server ends, and is no failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt):
        serve(bundle, **values)
