from typing import Any

import click

from mwr.bundle.manifest import PRECISIONS
from mwr.cli.options import bits, detector, device, list_options


@click.command("export")
@click.argument("source", metavar="RUN|CHECKPOINT")
@click.option("--out", required=True, metavar="BUNDLE", help="The bundle's folder.")
@click.option("--local", metavar="CHECKPOINT", help="The authors' file of local regressors.")
@click.option("--references", metavar="LIST", help="A run's default is its training list.")
@click.option("--local-references", metavar="LIST", help="Other references for the local stage.")
@list_options
@click.option("--groups", help="utk, morph, clap2015, cacd, or ranges like 21-28,24-33.")
@click.option("--max-references", type=click.IntRange(2), help="Keep a seeded sample of this size.")
@click.option("--gamma", type=click.Choice(["least", "random", "greatest"]), help="Default: least.")
@click.option("--candidates", type=int, help="Search up to this many pairs exactly. Default: 256.")
@click.option("--scorers", type=int, help="Images that score a sampled pair. Default: 1024.")
@click.option("--seed", type=int)
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS),
    multiple=True,
    default=("fp32", "fp16"),
    help="Repeat it for several. Default: fp32 and fp16.",
)
@click.option("--intervals", metavar="LIST", help="Unseen images to calibrate intervals on.")
@click.option("--coverage", default=0.9, show_default=True, help="Of the intervals.")
@detector
@bits
@device
def command(source: str, out: str, **values: Any) -> None:
    """Turn a run or the authors' checkpoints into a checked bundle."""
    from mwr.export import export

    for agreement in export(source, out, **values):
        click.echo(agreement)
    click.echo(f"Wrote {click.format_filename(out)}")
