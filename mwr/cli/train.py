from typing import Any

import click

from mwr.cli.options import bits, detector, device, list_options, numbers, split_by


@click.command("train")
@click.argument("labels", metavar="LIST...", nargs=-1, required=True)
@click.option("--out", required=True, metavar="RUN", help="The run's folder.")
@list_options
@click.option(
    "--list-weights", metavar="A,B", callback=numbers, help="Each list's share of an epoch."
)
@click.option("--classes", default="", metavar="A,B,C", help="Class names, from least to greatest.")
@click.option("--recipe", default="default", metavar="default|paper", help="A set of settings.")
@click.option("--backbone", help="A timm model, or mini. Default: resnet18.a1_in1k.")
@click.option("--weights", metavar="pretrained|random|FILE", help="The backbone's first weights.")
@click.option("--init", metavar="RUN|BUNDLE", help="Start from its architecture and weights.")
@click.option("--encoder", metavar="FILE", help="A frozen ONNX encoder, in the backbone's place.")
@click.option("--mean", metavar="R,G,B", callback=numbers, help="Subtracted from pixels of 0 to 1.")
@click.option("--std", metavar="R,G,B", callback=numbers, help="What they are then divided by.")
@click.option("--size", type=int, metavar="PIXELS", help="The side of the encoder's input.")
@click.option("--crop", type=float, metavar="SHARE", help="How much of an image's side it shows.")
@click.option("--features", type=int, help="The features' length; 0 keeps the backbone's.")
@click.option("--hidden", type=int, help="The width of the heads.")
@click.option("--encoders", type=click.Choice(["shared", "separate"]), help="Default: shared.")
@click.option(
    "--warm-locals/--cold-locals", default=None, help="Start local encoders from the global."
)
@click.option("--scheme", type=click.Choice(["geometric", "arithmetic"]), help="Of the windows.")
@click.option("--tau", type=float, help="Half a window, in ranks or in log ranks.")
@click.option("--alpha", type=int, help="How far beyond its group a local regressor trains.")
@click.option("--groups", help="none, geometric:L, equal:L, a preset, or ranges like 0-4,3-9.")
@click.option("--wide-pairs", is_flag=True, default=None, help="Also train on wider pairs.")
@click.option("--epochs", type=int, help="For each encoder. Raise it to go on with a finished run.")
@click.option("--batch", type=int, help="Images in a step, for each process.")
@click.option("--triplets", type=int, help="The most for each head in a step.")
@click.option("--lr", "--rate", type=float, help="The encoder's learning rate; 0 freezes it.")
@click.option("--head-lr", "--head-rate", type=float, help="The heads' learning rate.")
@click.option("--weight-decay", type=float)
@click.option("--schedule", type=click.Choice(["cosine", "constant"]))
@click.option("--auxiliary", type=float, help="The weight of a plain regression loss.")
@click.option("--consistency", type=float, help="How much two views of an image must agree.")
@click.option("--dropout", type=float, help="Before a head's last layer.")
@click.option("--augment", type=click.Choice(["none", "flip", "paper", "photo", "scan"]))
@click.option("--balance", type=float, help="From 0 to 1: how far to even out the ranks' shares.")
@click.option("--faces", is_flag=True, default=None, help="Train on each image's largest face.")
@detector
@bits
@click.option("--validation", type=float, help="The share that is held out. Default: 0.1.")
@click.option("--validation-list", metavar="LIST", help="Hold out nothing, and validate on this.")
@split_by
@click.option("--seed", type=int)
@device
def command(labels: tuple[str, ...], out: str, **values: Any) -> None:
    """Train the global and the local regressors. Repeat the command to resume."""
    from mwr.train import train

    metrics = train(labels, out, **values)
    from mwr.train.run import ENCODER

    # Under torchrun, only the first process has scores.
    best = {row[ENCODER]: row for row in metrics if row.get("best")}
    for encoder, row in best.items():
        click.echo(f"{encoder}: kept epoch {row['epoch']}, validation MAE {row['mae']:.2f}")
