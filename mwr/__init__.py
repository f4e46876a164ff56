"""Moving Window Regression in production. `Predictor` ranks images with an exported bundle."""

import sys

import lazy_loader

from mwr.compat import OldModules

# The stub beside this file lists the public names. Each is imported on its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.append(OldModules())
