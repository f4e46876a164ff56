"""From an image of any size to the encoder's input."""

import numpy as np
from msgspec import Struct, structs
from PIL import Image

from mwr.data.images.bit_depth import BitsOption
from mwr.data.images.loading import ImageLike, Pixels, load_image
from mwr.data.images.pictures import Picture
from mwr.method.arrays import Array

# Where UTKFace's crops have the eyes, the nose and the mouth corners, as shares of the side.
FACE_TEMPLATE = ((0.300, 0.285), (0.692, 0.278), (0.507, 0.503), (0.332, 0.677), (0.671, 0.671))

Box = tuple[float, float, float, float]


class Preprocessing(Struct, frozen=True, forbid_unknown_fields=True):
    """How a model wants its images. `model.manifest.preprocessing` is one.

    Call it with an RGB image to get the array that `prepared=True` takes.
    """

    size: int
    """The side of the encoder's input, in pixels. It is cut from the centre."""
    resize: int
    """What the image is resized to before that."""
    keep_aspect: bool
    """Whether `resize` is for the shorter side alone, or for both."""
    filter: str
    """The name of one of Pillow's resampling filters."""
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    """The encoder's graph applies the mean and this itself."""
    face_template: tuple[tuple[float, float], ...] = FACE_TEMPLATE
    """Where an aligned face has its eyes, nose and mouth corners, as shares of the side."""
    bits: int | None = None
    """How many bits count in a 16-bit image that does not say."""

    def __post_init__(self) -> None:
        BitsOption(bits=self.bits)
        if not 0 < self.size <= self.resize:
            raise ValueError(f"a crop of {self.size} does not fit in {self.resize} pixels")
        if self.filter.upper() not in Image.Resampling.__members__:
            raise ValueError(f"unknown resize filter '{self.filter}'")

    def with_bits(self, bits: int | None) -> "Preprocessing":
        return structs.replace(self, bits=bits or self.bits)

    def read(
        self, source: ImageLike, bgr: bool = False, at_least: int | None = None
    ) -> Image.Image:
        """`load_image`, with this model's bits."""
        return load_image(source, bgr, at_least, self.bits)

    @property
    def landmarks(self) -> Array:
        """Where the template's points lie in the encoder's input, as x + iy."""
        # The template is in shares of a side of twice `resize`, between its pixels' centres.
        offset = (self.resize - self.size) / 2 + 0.25
        points: Array = (np.array(self.face_template) * self.resize - offset) @ [1, 1j]
        return points

    def box(
        self, image: Image.Image | Picture, x: float = 0.5, y: float = 0.5, zoom: float = 1.0
    ) -> Box:
        """The crop in the image's own pixels. `x` and `y` slide it from one edge to the other."""
        share = min(1.0, self.size / self.resize / zoom)
        width, height = (min(image.size),) * 2 if self.keep_aspect else image.size
        wide, high = image.size
        spare_x, spare_y = wide - width * share, high - height * share
        return x * spare_x, y * spare_y, wide - (1 - x) * spare_x, high - (1 - y) * spare_y

    def crop(self, image: Image.Image, box: Box) -> Image.Image:
        # Pillow's filters antialias and OpenCV's do not; the weights were trained on Pillow's.
        return image.resize((self.size, self.size), Image.Resampling[self.filter.upper()], box)

    def __call__(self, image: Image.Image) -> Pixels:
        return np.asarray(self.crop(image, self.box(image)))
