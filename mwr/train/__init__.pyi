from .settings import Selection as Selection
from .settings import SettingChanges as SettingChanges
from .settings import Settings as Settings
from .settings import TorchModule as TorchModule
from .training import train as train
