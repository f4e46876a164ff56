"""Options that several commands share."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from mwr.bundle.manifest import PRECISIONS
from mwr.faces.options import MIN_SCORE
from mwr.runtime.backends.registry import CUDA_LAYERS, backend_names

F = TypeVar("F", bound=Callable[..., Any])


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return apply


def automatic(flag: str, choices: tuple[str, ...], help: str) -> Callable[[F], F]:
    return click.option(flag, type=click.Choice(["auto", *choices]), default="auto", help=help)


def whole_numbers(ctx: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    parts: list[Any] = text.split(",") if text else []
    return [click.IntRange(min=0).convert(part, option, ctx) for part in parts]


def numbers(ctx: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    parts: list[Any] = text.split(",") if text else []
    return [click.FLOAT.convert(part, option, ctx) for part in parts] or None


split_by = click.option(
    "--split-by", metavar="COLUMN", help="Keep rows with one value here on one side of the split."
)
device = click.option(
    "--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where to run the model."
)
detector = click.option(
    "--detector", metavar="FILE", help="A YuNet model, in place of the one in mwr-ages."
)
bits = click.option(
    "--bits", type=int, metavar="8..16", help="How many count in 16-bit images that do not say."
)
max_batch = click.option(
    "--max-batch", default=64, show_default=True, help="The most images on the device at once."
)
threads = click.option("--threads", type=int, help="CPU threads. The default is one for each core.")
table_or_json = click.option(
    "--format", "kind", type=click.Choice(["table", "json"]), default="table"
)
engine_options = together(
    device,
    automatic("--backend", backend_names(), "auto takes the fastest that works."),
    automatic("--precision", PRECISIONS, "One that the bundle holds."),
    automatic("--cuda-layer", CUDA_LAYERS, "How TensorRT reaches CUDA."),
    click.option("--cache-dir", metavar="DIR", help="Where engines are kept."),
)
model_options = together(
    engine_options,
    threads,
    click.option("--fast-decode", is_flag=True, help="Decode large JPEGs at a reduced size."),
    bits,
    detector,
    click.option("--min-score", default=MIN_SCORE, show_default=True, help="Of a face, 0.1 to 1."),
    click.option("--min-face", default=0, metavar="PIXELS", help="Leave out smaller faces."),
    click.option("--thorough", is_flag=True, help="Search large photos in tiles, for small faces."),
)
list_options = together(
    click.option("--images", metavar="DIR", help="The folder that the list's names start from."),
    click.option("--file-column", metavar="NAME", help="The column of file names."),
    click.option("--rank-column", metavar="NAME", help="The column of ranks."),
    click.option(
        "--where", multiple=True, metavar="COLUMN=A,B", help="Keep these rows; != drops them."
    ),
)


def show(result: dict[str, Any], kind: str, as_text: Callable[[dict[str, Any]], str]) -> None:
    click.echo(json.dumps(result, indent=1) if kind == "json" else as_text(result))


def warn_of_unfamiliar(count: int, pictures: int, faces: bool) -> None:
    if 4 * count > pictures:
        click.echo(
            f"{count} of {pictures} pictures are unfamiliar to this model, so their ranks cannot "
            "be trusted." + ("" if faces else " If they are photos of people, add --faces."),
            err=True,
        )
