"""What `evaluate` can be asked, on top of the errors."""

from dataclasses import dataclass, fields

from mwr.errors import InputError
from mwr.files import PathLike
from mwr.live.options import Rule
from mwr.options import flag_of, option


@dataclass(frozen=True)
class DecisionOptions(Rule):
    """The decisions that an evaluation is to support."""

    threshold: tuple[str, ...] = option(
        (), "Score the decision that the rank is this or more.", "RANK", each=str
    )
    max_false_accept: float | None = option(
        None, "Find the cut-off that keeps false accepts within this share, such as 0.01.", "SHARE"
    )
    max_false_reject: float | None = option(None, "The same, for false rejects.", "SHARE")
    against: PathLike | None = option(None, "Compare with this bundle, image by image.", "BUNDLE")
    max_mae: float | None = option(None, "Fail if the MAE is greater.", "X", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.against == "":  # An unset variable in a script must not skip the comparison.
            raise InputError("--against names a bundle, and is empty")
        limits = {name: getattr(self, name) for name in ("max_false_accept", "max_false_reject")}
        given = [flag_of(name) for name, share in limits.items() if share is not None]
        for name, share in limits.items():
            if share is not None and not 1e-9 <= share < 1:
                raise InputError(
                    f"{flag_of(name)} is a share between 0 and 1, not {share:g}: 1% is 0.01"
                )
        given += [flag_of(f.name) for f in fields(Rule) if getattr(self, f.name) != f.default]
        if given and not self.threshold:
            raise InputError(f"{given[0]} needs a --threshold")
