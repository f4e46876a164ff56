from typing import Any

import click

from mwr.cli.options import flags
from mwr.data.lists.samples import ListOptions
from mwr.train.settings import Settings, TrainOptions


@click.command("train")
@click.argument("labels", metavar="LIST...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="RUN", help="The run's folder.")
@click.option("--encoder", metavar="FILE", help="A frozen ONNX encoder, in the backbone's place.")
@flags(ListOptions, TrainOptions, Settings)
def command(labels: tuple[str, ...], out: str, **values: Any) -> None:
    """Train the global and the local regressors. Repeat the command to resume."""
    from mwr.train import train

    metrics = train(labels, out, **values)
    from mwr.train.run_folder import ENCODER

    # Under torchrun, only the first process has scores.
    best = {row[ENCODER]: row for row in metrics if row.get("best")}
    for encoder, row in best.items():
        click.echo(f"{encoder}: kept epoch {row['epoch']}, validation MAE {row['mae']:.2f}")
