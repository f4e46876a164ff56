from .agreement import Agreement as Agreement
from .exporter import export as export
from .packing import Packed as Packed
from .packing import pack as pack
