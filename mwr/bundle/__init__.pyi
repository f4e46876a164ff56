from .manifest import Variant as Variant
