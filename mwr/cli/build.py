from typing import Any

import click

from mwr.cli.options import flags
from mwr.runtime.options import BuildOptions


@click.command("build")
@click.argument("bundle")
@click.option("--out", metavar="DIR", help="Write them here, to ship and use as --cache-dir.")
@flags(BuildOptions, without="threads")
def command(bundle: str, **values: Any) -> None:
    """Build TensorRT engines ahead of first use."""
    from mwr.runtime import build

    click.echo(build(bundle, **values))
