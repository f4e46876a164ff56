"""What `evaluate` can be asked, on top of the errors."""

from dataclasses import dataclass

from mwr.errors import InputError
from mwr.files import PathLike
from mwr.options import Options, option


@dataclass(frozen=True)
class DecisionOptions(Options):
    """The decisions that an evaluation is to support."""

    threshold: tuple[str, ...] = option(
        (), "Score the decision that the rank is this or more.", "RANK", each=str
    )
    max_false_accept: float | None = option(
        None, "Find the cut-off that keeps false accepts within this share, such as 0.01.", "SHARE"
    )
    against: PathLike | None = option(None, "Compare with this bundle, image by image.", "BUNDLE")
    max_mae: float | None = option(None, "Fail if the MAE is greater.", "X", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.against == "":  # An unset variable in a script must not skip the comparison.
            raise InputError("--against names a bundle, and is empty")
        if (share := self.max_false_accept) is None:
            return
        if not 1e-9 <= share < 1:
            raise InputError(
                f"--max-false-accept is a share between 0 and 1, not {share:g}: 1% is 0.01"
            )
        if not self.threshold:
            raise InputError("--max-false-accept needs a --threshold")
