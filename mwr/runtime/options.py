"""All that a `Predictor` can be told."""

from dataclasses import dataclass

from mwr.data.images.bit_depth import BitsOption
from mwr.faces.options import DetectorOption, FaceOptions
from mwr.files import PathLike
from mwr.options import option
from mwr.runtime.backends.options import RuntimeOptions

MAX_QUEUE, MAX_PIXELS, MAX_FACES = 128, 64_000_000, 500
"""The defaults of a `Batcher`."""


@dataclass(frozen=True)
class BuildOptions(DetectorOption, RuntimeOptions):
    """Which engines to build."""

    faces: bool = option(False, "Also those that find faces, as a model of faces gets anyway.")


@dataclass(frozen=True)
class PredictorOptions(FaceOptions, BitsOption, RuntimeOptions):
    """Where and how to run a bundle.

    A device, a backend or a precision that cannot be had is an error. If the largest batches do
    not fit on a GPU, smaller ones are used, with a warning.
    """

    aligned: bool = option(False, "The images are aligned crops already: look for no faces.")
    fast_decode: bool = option(False, "Decode large JPEGs at a reduced size. Ranks move a little.")
    camera_cert: PathLike | None = option(
        None, "Trust this certificate of an `rtsps://` camera, and no authority.", "FILE"
    )
