"""Lower precisions of a bundle in FP32: each is written, checked and judged on its own."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from msgspec import structs

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.data.lists.samples import Sample, prepared
from mwr.data.lists.subsets import spread
from mwr.errors import MWRError
from mwr.export.draft import Draft
from mwr.export.precision.scoring import Judge
from mwr.export.precision.sensitivity import harmless_layers
from mwr.export.variant_files import write_variant
from mwr.export.verification import IMAGES, Expected, verify
from mwr.graphs.fp16 import to_fp16, to_fp32
from mwr.graphs.int8 import add_offset, ranges_of, to_int8, with_plain_weights
from mwr.graphs.models import weights_of
from mwr.method.arrays import Array, Arrays
from mwr.onnx_runtime import cpu_session
from mwr.runtime.agreement import Agreement
from mwr.runtime.backends.onnxruntime.cpu import encode

log = logging.getLogger(__name__)

CALIBRATION_IMAGES, _FOR_LAYERS, _FOR_OFFSET = 96, 10, 32
_FORMS = ("fp16", "bf16-cpu", "int8-cpu", "int8-cuda")


@dataclass
class Outcome:
    agreements: list[Agreement] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


@dataclass
class Precisions:
    draft: Draft
    expected: Expected
    calibration: Sequence[Sequence[Sample]]
    """For each encoder."""
    held: Sequence[Sample]
    """Labelled images that the model was not trained on. There may be none."""
    _studied: dict[int, tuple[list[str], Any, Array]] = field(default_factory=dict)
    """What both forms of INT8 need of an encoder: its harmless layers, ranges and features."""

    def add(self, wanted: Sequence[str]) -> Outcome:
        """The draft keeps its most exact precision if that is wanted, or if auto needs it."""
        draft, exact = self.draft, self.draft.manifest.variants[0]
        outcome = Outcome()
        judge = Judge(draft, self.held or self.calibration[0])
        forms = [p for p in _FORMS if p.partition("-")[0] in wanted]
        for form in (each for each in forms if each != exact.form):
            before = draft.manifest.variants
            try:
                draft.put(variant := self._written(exact, form))
                agreements = verify(draft, variant, self.expected)
                most = None if self.held or form != "fp16" else IMAGES
                variant, verdict = judge.judged(variant, most)
            except MWRError as error:
                outcome.failures.append(f"{form} is left out: {error}")
                draft.keep([each for each in before if each.form != form])
            else:
                log.info("%s", verdict)
                draft.put(variant)
                outcome.agreements += agreements
        self._settle(exact, wanted)
        return outcome

    def _settle(self, exact: Variant, wanted: Sequence[str]) -> None:
        others = self.draft.manifest.variants[1:]
        usual = [each for each in others if each.auto and each.precision != "bf16"]
        on = ({each.device for each in usual} & {"any", d} for d in ("cpu", "cuda"))
        if exact.precision not in wanted and all(on):
            self.draft.keep(others)
        elif exact.precision not in wanted:
            log.warning("The bundle also holds %s, for auto to take", exact.precision)

    def _written(self, exact: Variant, form: str) -> Variant:
        bundle = Bundle(self.draft.folder)
        if form == "bf16-cpu":
            # The processor rounds as it computes, so this needs no files of its own.
            sound = [e for e in bundle.manifest.variants if e.auto and e.device == "any"]
            return structs.replace(
                sound[-1], precision="bf16", device="cpu", scores=None, auto=False
            )
        heads = [weights_of(onnx.load(bundle.file(name))) for name in exact.heads]
        about = bundle.manifest.method, bundle.manifest.preprocessing.size, form
        arrays = bundle.arrays(exact)
        encoders = self._encoders(bundle, exact, form, arrays)
        variant = write_variant(bundle.path, *about, encoders, heads, arrays)
        return structs.replace(variant, auto=False)

    def _encoders(
        self, bundle: Bundle, exact: Variant, form: str, arrays: Arrays
    ) -> Iterator[onnx.ModelProto]:
        for index, name in enumerate(exact.encoders):
            model = onnx.load(bundle.file(name))
            model = model if exact.precision == "fp32" else to_fp32(model)
            yield to_fp16(model) if form == "fp16" else self._int8(model, index, form, arrays)

    def _int8(
        self, model: onnx.ModelProto, index: int, form: str, arrays: Arrays
    ) -> onnx.ModelProto:
        samples = spread(self.calibration[index], CALIBRATION_IMAGES)
        images = prepared(samples, self.draft.manifest.preprocessing)
        images = np.random.default_rng(0).permutation(images)
        model = with_plain_weights(model)

        def features(encoder: onnx.ModelProto) -> Array:
            return encode(cpu_session(encoder.SerializeToString()), images[:_FOR_OFFSET], 1)

        if index not in self._studied:
            layers = harmless_layers(model, images[:_FOR_LAYERS])
            self._studied[index] = layers, ranges_of(model, images), features(model)
        layers, ranges, exact = self._studied[index]
        narrow = to_int8(model, layers, form.partition("-")[2], ranges)
        rounded = features(narrow)
        add_offset(narrow, offset := (exact - rounded).mean(axis=0))
        if not index:
            # What is left moves every image away from the references, and makes none unfamiliar.
            noise = (exact - rounded - offset) @ arrays["whitening"]
            arrays["ordinary_distances"] += np.square(noise).sum(axis=1).mean()
        return narrow
