from typing import Any

import click

from mwr.cli.options import flags
from mwr.data.lists.samples import ListOptions
from mwr.export.options import ExportOptions
from mwr.networks.options import Selection


@click.command("export")
@click.argument("source", metavar="RUN|CHECKPOINT|BUNDLE")
@click.option("--out", required=True, metavar="BUNDLE", help="The bundle's folder.")
@flags(ExportOptions, ListOptions, Selection, without="classes")
def command(source: str, out: str, **values: Any) -> None:
    """Turn a run or the authors' checkpoints into a checked bundle, or add to a bundle."""
    from mwr.export import export

    for agreement in export(source, out, **values):
        click.echo(agreement)
    click.echo(f"Wrote {click.format_filename(out)}")
