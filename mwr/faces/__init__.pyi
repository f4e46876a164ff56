from .detection import Face as Face
from .detection import FaceFinder as FaceFinder
from .yunet import Detection as Detection
