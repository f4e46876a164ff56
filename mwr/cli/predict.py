import io
import sys
from typing import Any

import click

from mwr.cli.options import max_batch, model_options, warn_of_unfamiliar


@click.command("predict")
@click.argument("bundle")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("--faces", is_flag=True, help="Find, align and rank every face.")
@click.option("--trace", is_flag=True, help="Show each step of the walk.")
@click.option("--every", default=1, metavar="N", help="Rank one frame of a video in this many.")
@click.option("--summary", is_flag=True, help="Give a row for each track of a face in a video.")
@click.option("--draw", metavar="DIR|VIDEO", help="Write the pictures with their boxes and ranks.")
@click.option(
    "--format",
    type=click.Choice(["table", "csv", "jsonl", "parquet"]),
    help="Default: a table, or what the suffix of --out says.",
)
@click.option("--out", metavar="FILE", help="Write the rows here.")
@click.option("--resume", is_flag=True, help="Continue the job in --out.")
@click.option("--ray", metavar="ADDRESS|local", help="Spread the job over a Ray cluster.")
@click.option("--workers", type=click.IntRange(1), help="The most Ray actors.")
@model_options
@max_batch
def command(bundle: str, inputs: tuple[str, ...], out: str | None, **values: Any) -> None:
    """Rank images. An input is a file, a folder, a pattern, a video, camera:N or rtsp://HOST."""
    from mwr.batch import predict

    if not out and values["format"] == "csv" and isinstance(sys.stdout, io.TextIOWrapper):
        # The same bytes as in a file, whatever the system's encoding and line ends.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    summary = predict(bundle, inputs, out=out or sys.stdout, **values)
    warn_of_unfamiliar(summary.unfamiliar, summary.pictures - summary.errors, values["faces"])
    if summary.errors:
        raise click.ClickException(f"{summary.errors} of {summary.pictures} inputs failed")
