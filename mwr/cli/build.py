from typing import Any

import click

from mwr.cli.options import engine_options, max_batch


@click.command("build")
@click.argument("bundle")
@click.option("--out", metavar="DIR", help="Write them here, to ship and use as --cache-dir.")
@engine_options
@max_batch
def command(bundle: str, **values: Any) -> None:
    """Build TensorRT engines ahead of first use."""
    from mwr.runtime import build

    click.echo(build(bundle, **values))
