from dataclasses import asdict
from typing import Any

import click

from mwr.cli import options as shared
from mwr.cli.options import flags
from mwr.data.lists.samples import ListOptions
from mwr.export.options import ExportOptions
from mwr.runtime.options import PredictorOptions
from mwr.text import table
from mwr.train.settings import Settings


def _as_text(found: dict[str, Any]) -> str:
    rows = [[when, *found[when].values()] for when in ("before", "after")[: 1 + found["written"]]]
    verdict = f"Correction: {found['correction']}. The figures after it are cross-validated."
    if not found["written"]:
        verdict = "No correction clearly lowers the error on these images, so nothing was written."
    elif not found["correction"]:
        verdict = "No correction clearly lowers the error, so only the calibration is new."
    return (
        f"{table([str(found['images']) + ' images', 'MAE', 'bias', 'covered %'], rows)}\n{verdict}"
    )


@click.command("adapt")
@click.argument("bundle")
@click.argument("labels", metavar="LIST")
@click.option("--out", required=True, metavar="BUNDLE", help="The adapted bundle's folder.")
@flags(ListOptions, without="classes")
@click.option("--faces", is_flag=True, help="Use each image's largest face, with any model.")
@flags(ExportOptions, only="overwrite")
@flags(Settings, only="split_by")
@click.option("--coverage", type=float, help="Of the intervals. Default: the bundle's, or 0.9.")
@shared.table_or_json
@flags(PredictorOptions, without="camera_cert")
def command(bundle: str, labels: str, out: str, kind: str, **values: Any) -> None:
    """Correct a bundle's ranks, and calibrate it, from your own labelled images."""
    from mwr.export import adapt

    result = adapt(bundle, labels, out, **values)
    shared.show(asdict(result), kind, _as_text)
    shared.warn_of_unfamiliar(result.unfamiliar, result.images, bundle, values["faces"])
    if result.written:
        click.echo(f"Wrote {click.format_filename(out)}", err=True)
