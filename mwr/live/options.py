"""What a `Watcher` can be told, besides the `PredictorOptions`."""

from dataclasses import dataclass

from mwr.errors import InputError
from mwr.files import PathLike
from mwr.method.decisions import decide
from mwr.options import Options, option


@dataclass(frozen=True)
class Rule(Options):
    """How a chance becomes `accept`, `reject` or `unsure`."""

    accept: float = option(0.95, "Accept from this chance up.", "CHANCE", least=0, most=1)
    reject: float = option(0.2, "Reject up to this chance.", "CHANCE", least=0, most=1)
    confirm: PathLike | None = option(
        None, "This model has the last word on whomever the first does not reject.", "BUNDLE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reject >= self.accept:
            raise InputError(f"--reject {self.reject:g} must be below --accept {self.accept:g}")
        if self.confirm == "":  # An unset variable in a script must not skip the second model.
            raise InputError("--confirm names a bundle, and is empty")

    def outcome(self, chance: float) -> str:
        return decide(chance, self.accept, self.reject)


@dataclass(frozen=True)
class WatchOptions(Rule):
    """What to decide about each person, and by when."""

    at_least: str | None = option(None, "Decide whether each rank is this or more.", "RANK")
    deadline: float = option(
        3.0, "Decide this long after a person's first view at the latest.", "SECONDS", least=0.1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.at_least, list | tuple):
            raise InputError("a person gets one decision: give one threshold as at_least")
        if self.at_least is not None:
            object.__setattr__(self, "at_least", str(self.at_least))
        elif self.confirm or (self.accept, self.reject) != (Rule.accept, Rule.reject):
            raise InputError("--accept, --reject and --confirm need --at-least")
