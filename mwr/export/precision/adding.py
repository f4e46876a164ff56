"""A copy of a bundle with more precisions."""

from dataclasses import asdict, replace
from pathlib import Path

from mwr.bundle.reader import Bundle
from mwr.bundle.subject import FACES
from mwr.data.lists.samples import ListOptions, check_images, prepared, read_list
from mwr.data.lists.subsets import spread
from mwr.errors import BundleError, InputError
from mwr.export.aligned_lists import Aligner
from mwr.export.draft import Draft
from mwr.export.options import ExportOptions
from mwr.export.precision.variants import CALIBRATION_IMAGES, Outcome, Precisions
from mwr.export.verification import IMAGES, own_results


def extend(
    bundle: Bundle, folder: Path, options: ExportOptions, listing: ListOptions, crops: Path
) -> Outcome:
    """The list's images are parted: some calibrate INT8, and the rest judge it."""
    manifest, draft = bundle.manifest, Draft.copy_of(bundle, folder)
    about = options.over(manifest.subject, manifest.label, manifest.unit)
    draft.change(preprocessing=manifest.preprocessing.with_bits(options.bits), **asdict(about))
    draft.change(terms=options.terms or manifest.terms)
    if not (new := set(options.precision) - {manifest.precisions[0]}):
        return Outcome()
    if manifest.precisions[0] == "int8" or "fp32" in new:
        held = " and ".join(manifest.precisions)
        raise BundleError(f"no {min(new)} can be made from {held}: export the run again")
    if not options.references:
        raise InputError("a new precision is made and judged on labelled images: give --references")
    samples = read_list(options.references, replace(listing, classes=manifest.classes))
    check_images(samples, draft.manifest.preprocessing)
    if about.subject == FACES:
        samples = Aligner(crops, draft.manifest.preprocessing, options.detector)(samples)
    calibration = spread(samples, min(CALIBRATION_IMAGES, -(-len(samples) // 3)))
    used = set(calibration)
    rest = [sample for sample in samples if sample not in used]
    expected = own_results(draft, prepared(spread(samples, IMAGES), draft.manifest.preprocessing))
    precisions = Precisions(draft, expected, [calibration] * len(manifest.method.regressors), rest)
    return precisions.add([manifest.precisions[0], *new])
