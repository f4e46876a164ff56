"""The export's own check, which catches a broken graph: real images, down to their ranks."""

from dataclasses import dataclass, replace

import numpy as np

from mwr.bundle.manifest import Variant
from mwr.data.images.loading import Pixels
from mwr.errors import BundleError
from mwr.export.draft import Draft
from mwr.method.arrays import Array
from mwr.runtime.agreement import LIMITS, Agreement, compare, ranked
from mwr.runtime.backends.onnxruntime.cpu import CpuBackend
from mwr.runtime.backends.probe import rho_errors

IMAGES, _IMAGES_FOR_TABLES = 12, 2


@dataclass(frozen=True)
class Expected:
    images: Pixels
    ranks: Array
    """The walk's, before any correction."""
    tables: dict[int, Array]
    """Of every regressor, also those that no walk entered, for the images of `table_rows`."""


def table_rows(images: int) -> range:
    return range((images - 1) // 2, images)[:_IMAGES_FOR_TABLES]


def own_results(draft: Draft, images: Pixels) -> Expected:
    """Those of the bundle's most exact precision, where there is no PyTorch model."""
    with draft.backend(draft.manifest.variants[0]) as backend:
        tables = _tables(backend, images[table_rows(len(images))])
        return Expected(images, _walk_ranks(backend, images, 1), tables)


def verify(draft: Draft, variant: Variant, expected: Expected) -> list[Agreement]:
    """One image at a time, and as one batch."""
    found, manifest, images = [], draft.manifest, expected.images
    with draft.backend(variant, whole_batches=True) as backend:
        for batch in (1, len(images)):
            ours = {"rank": _walk_ranks(backend, images, batch)}
            agreement = compare(manifest, variant, batch, ours, {"rank": expected.ranks})
            tables = _tables(backend, images[table_rows(len(images))[:batch]])
            errors = [
                rho_errors(manifest.method, index, own, expected.tables[index][:batch]).mean()
                for index, own in tables.items()
            ]
            found.append(replace(agreement, rho_error=float(np.max(errors))))
            if not found[-1].holds:
                rho_limit, shift_limit = LIMITS[variant.precision]
                raise BundleError(
                    f"it failed its check in {found[-1]} (the limit is {rho_limit}); ranks moved "
                    f"by {found[-1].rank_shift:.2f} half-windows (the limit is {shift_limit})"
                )
        backend.check_probe()
    return found


def _walk_ranks(backend: CpuBackend, images: Pixels, batch: int) -> Array:
    found = ranked(backend.manifest, backend, images, batch).as_dict()
    return found.get("walk_rank", found["rank"])


def _tables(backend: CpuBackend, images: Pixels) -> dict[int, Array]:
    outputs = (backend.run_heads(*each) for each in enumerate(backend.embed(images)))
    return {index: table for each in outputs for index, table in each.items() if index >= 0}
