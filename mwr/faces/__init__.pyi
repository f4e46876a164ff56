from .detection import Face as Face
from .detection import FaceFinder as FaceFinder
