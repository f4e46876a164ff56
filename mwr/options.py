"""Options that are declared once, as the fields of a dataclass.

A function's keywords, a command's flags, their checks, `--help` and the API reference all follow
from those fields.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from mwr.errors import InputError, brief

T = TypeVar("T", bound="Options")


@dataclass(frozen=True)
class About:
    help: str
    metavar: str | None = None
    choices: Sequence[str] | Callable[[], Sequence[str]] = ()
    least: float = -math.inf
    most: float = math.inf
    each: Callable[[Any], Any] | None = None
    """For an option of several values: their type. Its flag can be repeated."""
    commas: bool = False
    """Its flag takes them all at once instead, with commas between them."""
    opposite: str | None = None
    """The flag that turns it off."""

    @property
    def allowed(self) -> Sequence[str]:
        return self.choices() if callable(self.choices) else self.choices

    def checked(self, flag: str, value: Any) -> Any:
        if not self.each:
            return self._one(flag, os.fspath(value) if isinstance(value, os.PathLike) else value)
        if isinstance(value, str):
            value = filter(None, map(str.strip, value.split(",") if self.commas else [value]))
        try:
            values = list(map(self.each, value if hasattr(value, "__iter__") else [value]))
        except ValueError as error:
            raise InputError(f"{flag} takes numbers: {brief(str(error))}") from error
        return tuple(self._one(flag, each) for each in values)

    def _one(self, flag: str, value: Any) -> Any:
        if self.allowed and value not in self.allowed:
            raise InputError(f"{flag} is one of {', '.join(self.allowed)}, not '{value}'")
        if (self.least, self.most) != (
            -math.inf,
            math.inf,
        ) and not self.least <= value <= self.most:
            span = f"from {self.least:g} to {self.most:g}"
            span = span if self.most < math.inf else f"at least {self.least:g}"
            raise InputError(f"{flag} must be {span}, not {value}")
        return value


def option(default: Any, help: str, metavar: str | None = None, **about: Any) -> Any:
    return field(default=default, kw_only=True, metadata={"about": About(help, metavar, **about)})


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for each in fields(self):
            if (value := getattr(self, each.name)) is None:
                value = each.default
            else:
                value = each.metadata["about"].checked(flag_of(each.name), value)
            object.__setattr__(self, each.name, value)

    @classmethod
    def take(cls: type[T], keywords: dict[str, Any]) -> T:
        """Remove this class's keywords, and leave the rest. None stands for the default."""
        return cls(**{each.name: keywords.pop(each.name, None) for each in fields(cls)})


@dataclass(frozen=True)
class DeviceOption(Options):
    device: str = option("auto", "Where to run. `auto` takes a GPU if one works.", "cpu|cuda[:N]")

    def __post_init__(self) -> None:
        super().__post_init__()
        kind, colon, number = self.device.partition(":")
        if self.device not in ("auto", "cpu") and (kind, number.isdecimal()) != (
            "cuda",
            bool(colon),
        ):
            raise InputError(f"the device is auto, cpu, cuda or cuda:N, not '{self.device}'")
