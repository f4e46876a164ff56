from typing import Any

import click

from mwr.cli import options as shared


@click.command("eval")
@click.argument("bundle")
@click.argument("labels", metavar="LIST")
@shared.list_options
@click.option("--faces", is_flag=True, help="Rank each image's largest face.")
@click.option("--cs", metavar="1,3", callback=shared.whole_numbers, help="Tolerances beside 5.")
@click.option("--by", multiple=True, metavar="rank|COLUMN", help="Break the scores down.")
@click.option("--report", metavar="DIR", help="Draw the errors and the walks here.")
@shared.table_or_json
@shared.model_options
@shared.max_batch
def command(bundle: str, labels: str, kind: str, **values: Any) -> None:
    """Score a bundle on a list of images and ranks."""
    from mwr.bench import evaluate
    from mwr.bench.accuracy.tables import evaluation_text

    result = evaluate(bundle, labels, **values)
    shared.show(result, kind, evaluation_text)
    unfamiliar = round(result["unfamiliar"] * result["count"] / 100)
    shared.warn_of_unfamiliar(unfamiliar, result["count"], values["faces"])
