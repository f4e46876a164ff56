from .adapting import Adaptation as Adaptation
from .adapting import Quality as Quality
from .adapting import adapt as adapt
from .agreement import Agreement as Agreement
from .exporter import export as export
from .packing import Packed as Packed
from .packing import pack as pack
