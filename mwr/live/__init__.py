"""Any number of cameras to events, with one decision for each person."""

import lazy_loader

# The stub beside this file lists the public names. Each is imported on its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
