from .running import create_app as create_app
from .running import serve as serve
