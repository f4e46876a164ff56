"""The encoder's input for one face or picture, with what is known of it before it is ranked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mwr.data.images import Pixels, load_image
from mwr.data.preprocessing import Preprocessing
from mwr.runtime.prediction import Prediction

if TYPE_CHECKING:
    from mwr.faces.detection import Face, FaceFinder


@dataclass(frozen=True, eq=False)
class Crop:
    pixels: Pixels
    box: tuple[int, int, int, int] | None = None
    score: float | None = None
    track: int | None = None

    @classmethod
    def of(cls, face: "Face", prepare: Preprocessing, track: int | None = None) -> "Crop":
        return cls(prepare(face.crop), face.box, face.score, track)

    def fill(self, prediction: Prediction) -> Prediction:
        prediction.box, prediction.score, prediction.track = self.box, self.score, self.track
        return prediction


def face_crops(
    source: Any, finder: "FaceFinder", prepare: Preprocessing, bgr: bool = False
) -> list[Crop]:
    image = load_image(source, bgr, bits=prepare.bits)
    return [Crop.of(face, prepare) for face in finder.aligned(image, finder.search(image), prepare)]
