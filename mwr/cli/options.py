"""Flags from the declarations of options, and what else several commands share."""

import json
import os
from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, TypeVar, get_args

import click

from mwr.options import About, Options, flag_of

F = TypeVar("F", bound=Callable[..., Any])


def flags(*kinds: type[Options], only: str = "", without: str = "") -> Callable[[F], F]:
    """A flag for each field. One that is not given passes None, and the library checks the rest."""

    def apply(function: F) -> F:
        for each in reversed([each for kind in kinds for each in fields(kind)]):
            if each.name in (only.split() or [each.name]) and each.name not in without.split():
                function = _flag(each)(function)
        return function

    return apply


def _flag(field: Field[Any]) -> Callable[[F], F]:
    about: About = field.metadata["about"]
    types = get_args(field.type) or [field.type]
    kind = next((each for each in (bool, int, float) if each in types and not about.each), str)
    default = " and ".join(field.default) if isinstance(field.default, tuple) else field.default
    said = f" Default: {default}." if default and kind is not bool else ""
    several = bool(about.each) and not about.commas
    return click.option(
        flag_of(field.name) + (f"/{flag_of(about.opposite)}" if about.opposite else ""),
        type=None if kind is bool else kind,
        is_flag=kind is bool,
        default=None,
        multiple=several,
        callback=lambda _, __, value: value or None if several else value,
        metavar=about.metavar or "|".join(about.allowed) or None,
        help=about.help.replace("`", "") + said,
    )


def whole_numbers(ctx: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    parts: list[Any] = text.split(",") if text else []
    return [click.IntRange(min=0).convert(part, option, ctx) for part in parts]


table_or_json = click.option(
    "--format", "kind", type=click.Choice(["table", "json"]), default="table"
)


def show(result: dict[str, Any], kind: str, as_text: Callable[[dict[str, Any]], str]) -> None:
    click.echo(json.dumps(result, indent=1) if kind == "json" else as_text(result))


def warn_of_unfamiliar(
    count: int, total: int, bundle: str, faces: bool | None, what: str = "pictures"
) -> None:
    if 4 * count > total:
        from mwr.bundle.reader import Bundle

        untold = not (faces or os.path.isfile(bundle) or Bundle(bundle).manifest.subject)
        click.echo(
            f"{count} of {total} {what} are unfamiliar to this model, so their ranks cannot "
            "be trusted." + " If they are photos of people, add --faces." * untold,
            err=True,
        )
