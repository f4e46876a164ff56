from typing import Any

import click

from mwr.bundle.manifest import PRECISIONS
from mwr.cli.options import automatic, max_batch


@click.command("pack")
@click.argument("bundle")
@click.option("--to", type=click.Choice(["onnx", "triton"]), required=True)
@click.option("--out", required=True, metavar="PATH")
@automatic("--precision", PRECISIONS, "auto takes the most exact that the bundle holds.")
@click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), default="cpu", help="For INT8's form."
)
@max_batch
@click.option("--check", multiple=True, metavar="INPUT", help="Images to check the file with.")
def command(bundle: str, out: str, to: str, **values: Any) -> None:
    """Write the whole method as one ONNX file, or as a Triton repository."""
    from mwr.export import pack

    click.echo(pack(bundle, out, to, **values))
