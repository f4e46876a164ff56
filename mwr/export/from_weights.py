"""The steps from PyTorch's weights to a bundle, in order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mwr.data.labels import ListOptions, Sample, check_images, read_list
from mwr.data.strays import check_strays
from mwr.errors import BundleError, InputError
from mwr.export.intervals import add_intervals, check_enough
from mwr.export.options import ExportOptions
from mwr.export.precisions import Outcome, Precisions
from mwr.export.pytorch_results import pytorch_results
from mwr.export.source import Source
from mwr.export.verification import verify
from mwr.export.writer import Writer
from mwr.networks.devices import torch_device
from mwr.networks.options import Selection


def from_weights(
    source: Source, folder: Path, options: ExportOptions, listing: ListOptions, how: Selection
) -> Outcome:
    device, held = torch_device(options.device), _given(source, options, listing)
    distinct = {sample.path: sample for each in (*source.references, held) for sample in each}
    check_images(list(distinct.values()), source.config.preprocessing)
    writer = Writer(source, folder, device, how)
    draft, expected = writer.write(), pytorch_results(writer)
    try:
        agreements = verify(draft, draft.manifest.variants[0], expected)
    except BundleError as error:
        raise BundleError(f"no bundle was written, since {error}") from error
    if held:
        add_intervals(draft, held, options.coverage)
    precisions = Precisions(draft, expected, source.references, held or source.validation)
    outcome = precisions.add(options.precision or ("fp32", "fp16"))
    outcome.agreements[:0] = agreements
    return outcome


def _given(source: Source, options: ExportOptions, listing: ListOptions) -> list[Sample]:
    """The images of `--intervals`."""
    if not options.intervals:
        return []
    listed = read_list(options.intervals, replace(listing, classes=source.task.classes, where=()))
    check_strays(listed, list(map(source.task.units.rank, source.task.ranks)))
    check_enough(len(listed), options.coverage)
    held = source.prepare(listed)
    check_enough(len(held), options.coverage, no_face=len(listed) - len(held))
    _check_apart(held, source.references)
    return held


def _check_apart(held: Sequence[Sample], references: list[list[Sample]]) -> None:
    known = {sample.path.resolve() for each in references for sample in each}
    if shared := [sample for sample in held if sample.path.resolve() in known]:
        raise InputError(
            f"{len(shared)} images of --intervals, from row {shared[0].row}, are also references, "
            "which would make the intervals too narrow: give images that the model has not seen"
        )
