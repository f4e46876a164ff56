from typing import Any

import click

from mwr.bench.accuracy.options import DecisionOptions
from mwr.cli import options as shared
from mwr.cli.options import flags
from mwr.data.lists.samples import ListOptions
from mwr.runtime.options import PredictorOptions


@click.command("eval")
@click.argument("bundle")
@click.argument("labels", nargs=-1, required=True, metavar="LIST...")
@flags(ListOptions, without="classes")
@click.option("--faces", is_flag=True, help="Rank each image's largest face, with any model.")
@click.option("--cs", metavar="1,3", callback=shared.whole_numbers, help="Tolerances beside 5.")
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Break the scores down, also by rank or rank:13,18.",
)
@click.option("--report", metavar="DIR", help="Draw the errors, walks and decisions here.")
@flags(DecisionOptions)
@shared.table_or_json
@flags(PredictorOptions, without="camera_cert")
def command(bundle: str, labels: tuple[str, ...], kind: str, **values: Any) -> None:
    """Score a bundle or a packed file on lists of images and ranks."""
    from mwr.bench import evaluate
    from mwr.bench.accuracy.tables import evaluation_text

    result = evaluate(bundle, labels, **values)
    shared.show(result, kind, evaluation_text)
    unfamiliar = round(result["unfamiliar"] * result["count"] / 100)
    shared.warn_of_unfamiliar(unfamiliar, result["count"], bundle, values["faces"])
    if result.get("passed") is False:
        raise click.ClickException(
            f"the MAE is {result['mae']:.6g}, which is above --max-mae {values['max_mae']:g}"
        )
