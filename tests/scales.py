"""Copies of the model of glasses, with a distribution, on other scales."""

from msgspec import structs

from mwr.bundle.manifest import write_manifest
from mwr.bundle.reader import Bundle
from mwr.method.units import Units
from tests.support import with_distribution

NAMES = ("=dry", "a, b", *"cdef", "Wet", "h\ni", "$j$", "full")
LITRES = tuple(level / 8 for level in range(10))
SCALES = {
    "levels": {},
    "names": {"classes": NAMES},
    "litres": {"units": Units(LITRES)},
    "none": {"distribution": None},
}


def on_scale(bundle, folder, scale="levels"):
    out = with_distribution(bundle, folder / f"{scale}.mwr")
    write_manifest(out, structs.replace(Bundle(out).manifest, **SCALES[scale]))
    return out
