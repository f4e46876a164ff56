"""The result of the export's own check."""

from dataclasses import dataclass

from mwr.bundle.manifest import Variant


@dataclass(frozen=True)
class Agreement:
    """How closely one precision of a new bundle follows PyTorch, at one batch size."""

    variant: Variant
    batch: int
    images: int
    same_ranks: int
    """How many of the images got PyTorch's final rank."""
    rho_error: float
    """The mean error of rho, in the worst regressor."""
    rank_shift: float
    """How far the ranks moved on average, in half-widths of a window."""

    def __str__(self) -> str:
        device = "" if self.variant.device == "any" else f" for {self.variant.device}"
        return (
            f"{self.variant.precision}{device}, batch {self.batch}: {self.same_ranks} of "
            f"{self.images} final ranks equal PyTorch's, and rho differs by {self.rho_error:.1e}"
        )
