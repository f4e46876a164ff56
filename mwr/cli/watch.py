from typing import Any

import click

from mwr.cli.options import flags
from mwr.live.options import WatchOptions
from mwr.runtime.options import PredictorOptions


@click.command("watch")
@click.argument("bundle")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@flags(WatchOptions)
@click.option("--out", metavar="FILE", help="Add the events to this file.")
@flags(PredictorOptions, without="aligned fast_decode")
def command(bundle: str, sources: tuple[str, ...], **values: Any) -> None:
    """Follow people, and decide on each. A source is a video, camera:N, rtsp:// or http://."""
    from mwr.live import watch

    watch(bundle, sources, **values)
