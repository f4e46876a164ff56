import click

from mwr.cli.options import flags
from mwr.options import DeviceOption


@click.command("demo")
@click.option("--out", default="mwr-demo", show_default=True, metavar="DIR")
@flags(DeviceOption)
def command(out: str, device: str) -> None:
    """Make a small data set, then train, export, predict, evaluate and benchmark."""
    from mwr.demo import demo

    demo(out, device, click.echo)
