from .images import ImageLike as ImageLike
from .images import load_image as load_image
from .labels import ListOptions as ListOptions
from .preprocessing import Preprocessing as Preprocessing
