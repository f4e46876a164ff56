from typing import Any

import click

from mwr.cli.options import flags, show, table_or_json
from mwr.runtime.backends.options import RuntimeOptions


@click.command("check")
@click.argument("bundle")
@click.argument("inputs", nargs=-1, metavar="[INPUT...]")
@click.option("--seconds", default=1.0, show_default=True, help="How long to time each one.")
@table_or_json
@flags(RuntimeOptions)
def command(bundle: str, inputs: tuple[str, ...], kind: str, **values: Any) -> None:
    """Hold every backend, CUDA layer and precision that works here to the CPU's ranks."""
    from mwr.bench import check
    from mwr.bench.checking import check_text

    result = check(bundle, inputs, **values)
    show(result, kind, check_text)
    if wrong := sum(not row["agrees"] for row in result["results"]):
        raise click.ClickException(f"{wrong} of {len(result['results'])} disagree with the CPU")
