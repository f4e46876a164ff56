from typing import Any

import click

from mwr.cli.options import flags, show, table_or_json, whole_numbers
from mwr.runtime.options import PredictorOptions


@click.command("bench")
@click.argument("bundle")
@click.argument("inputs", nargs=-1, metavar="[INPUT...]")
@click.option(
    "--batch",
    metavar="1,8,64",
    callback=whole_numbers,
    help="Default: 1,8,64 on a GPU and 1,8 on a CPU.",
)
@click.option("--seconds", default=2.0, show_default=True, help="The least time for each figure.")
@click.option("--baselines", is_flag=True, help="Also run plain and tuned PyTorch.")
@click.option("--compile/--no-compile", default=True, help="torch.compile for tuned on a CPU.")
@click.option("--start-up/--no-start-up", default=True, help="Time whole mwr predict processes.")
@click.option("--faces", is_flag=True, help="Also time finding the faces, with any model.")
@click.option("--latency", type=float, metavar="MS", help="Name the best batch size within it.")
@click.option("--plot", metavar="FILE", help="Draw the speeds.")
@table_or_json
@flags(PredictorOptions, without="max_batch camera_cert")
def command(bundle: str, inputs: tuple[str, ...], kind: str, **values: Any) -> None:
    """Measure speed and memory, in each precision, on your images or on made-up ones."""
    from mwr.bench import bench
    from mwr.bench.speed.tables import benchmark_text

    show(bench(bundle, inputs, **values), kind, benchmark_text)
