import io
import sys
from typing import Any

import click

from mwr.batch.options import JobOptions
from mwr.cli.options import flags, warn_of_unfamiliar
from mwr.runtime.options import PredictorOptions
from mwr.runtime.results.chances import Extras


@click.command("predict")
@click.argument("bundle")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@flags(JobOptions, Extras, PredictorOptions)
def command(bundle: str, inputs: tuple[str, ...], out: str | None, **values: Any) -> None:
    """Rank images. An input is a file, a folder, a pattern, a video, camera:N or an address."""
    from mwr.batch import predict

    if not out and values["format"] == "csv" and isinstance(sys.stdout, io.TextIOWrapper):
        # The same bytes as in a file, whatever the system's encoding and line ends.
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    summary = predict(bundle, inputs, out=out or sys.stdout, **values)
    if summary.faces:
        warn_of_unfamiliar(summary.unfamiliar_faces, summary.faces, bundle, True, "faces")
    else:
        ranked = summary.pictures - summary.errors
        warn_of_unfamiliar(summary.unfamiliar, ranked, bundle, values["faces"])
    if summary.errors:
        raise click.ClickException(f"{summary.errors} of {summary.pictures} inputs failed")
