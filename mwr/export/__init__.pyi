from .adaptation.command import adapt as adapt
from .exporter import export as export
from .packing.command import pack as pack
from .thin import make_thin as make_thin
