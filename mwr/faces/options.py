"""What a search for faces can be told. Reading it needs no OpenCV."""

from dataclasses import dataclass
from pathlib import Path

from mwr.files import PathLike
from mwr.options import Options, option

YUNET = Path(__file__).with_name("yunet_n_dynamic.onnx")
"""The network as its authors publish it."""
DETECTOR_GRAPH = Path(__file__).with_name("detector.onnx")
"""What `detector_graph` makes of it."""


@dataclass(frozen=True)
class DetectorOption(Options):
    detector: PathLike | None = option(None, "A YuNet file, in place of our own.", "FILE")

    @property
    def detector_file(self) -> Path:
        return Path(self.detector or YUNET)


@dataclass(frozen=True)
class FaceOptions(DetectorOption):
    # Below 0.1 the detector finds a face at almost every place.
    min_score: float = option(0.6, "Leave out faces with a lower score.", least=0.1, most=1)
    min_face: int = option(0, "Leave out faces whose box has a shorter side.", "PIXELS", least=0)
    thorough: bool = option(False, "Also search at full size, for faces of under 32 pixels.")
    detector_device: str = option(
        "auto", "Where faces are found. `auto` is where the model runs.", choices=("auto", "cpu")
    )
