"""What an export can be told, besides the `ListOptions` and the `Selection`."""

from dataclasses import dataclass

from mwr.bundle.manifest import PRECISIONS
from mwr.bundle.subject import Subject
from mwr.data.images.bit_depth import BitsOption
from mwr.faces.options import DetectorOption
from mwr.files import PathLike
from mwr.networks.options import ThreadsOption
from mwr.options import DeviceOption, option


@dataclass(frozen=True)
class ExportOptions(DeviceOption, BitsOption, DetectorOption, ThreadsOption, Subject):
    """What goes into a bundle."""

    local: PathLike | None = option(None, "The authors' file of local regressors.", "CHECKPOINT")
    references: PathLike | None = option(
        None,
        "Default: a run's training list. For a bundle, images to make a precision with.",
        "LIST",
    )
    local_references: PathLike | None = option(None, "Others for the local stage.", "LIST")
    groups: str | None = option(None, "utk, morph, clap2015, cacd, or ranges like 21-28,24-33.")
    max_references: int | None = option(None, "Keep a seeded sample of this size.", least=2)
    precision: tuple[str, ...] = option(
        (), "Repeat it for several. Default: fp32 and fp16.", choices=PRECISIONS, each=str
    )
    intervals: PathLike | None = option(
        None, "Unseen images to calibrate on. Default: a run's validation images.", "LIST"
    )
    coverage: float = option(0.9, "The share of true ranks that the intervals should hold.")
    balance: float = option(
        0.0, "How far to even out the ranks' shares among those images.", least=0, most=1
    )
    terms: str | None = option(None, "What the model may be used for. The bundle keeps it.", "TEXT")
    reference_names: bool = option(False, "Keep the references' file names, not only digests.")
    overwrite: bool = option(False, "Also replace the bundle of another model.")
