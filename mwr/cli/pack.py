from typing import Any

import click

from mwr.cli.options import flags
from mwr.runtime.backends.options import BatchOption


@click.command("pack")
@click.argument("bundle")
@click.option("--faces", is_flag=True, help="The file takes a photo, and ranks each face in it.")
@click.option("--frame", metavar="WIDTHxHEIGHT", help="Fix every shape, for accelerators.")
@click.option("--max-faces", type=int, help="The rows of such a file. Default: 4.")
@click.option("--resize", is_flag=True, help="The file takes a whole picture of any size.")
@click.option("--to", type=click.Choice(["onnx", "triton"]), default="onnx", show_default=True)
@click.option("--out", required=True, metavar="PATH")
@click.option("--precision", default="auto", help="auto takes the most exact in the bundle.")
@click.option(
    "--device", type=click.Choice(["cpu", "cuda"]), default="cpu", help="For INT8's form."
)
@flags(BatchOption)
@click.option("--check", multiple=True, metavar="INPUT", help="Images to check the file with.")
def command(bundle: str, out: str, to: str, **values: Any) -> None:
    """Write the whole method as one ONNX file, or as a Triton repository."""
    from mwr.export import pack

    click.echo(pack(bundle, out, to, **values))
