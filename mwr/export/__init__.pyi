from .adapting import adapt as adapt
from .exporter import export as export
from .packing import pack as pack
