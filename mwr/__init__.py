"""Moving Window Regression in production. `Predictor` ranks images with an exported bundle."""

import lazy_loader

# The stub beside this file lists the public names. Each is imported on its first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
