from .command import watch as watch
