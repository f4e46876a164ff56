from .building import build as build
from .info import info as info
