"""The forms of the file: for crops, a picture of any size, a photo's faces, and a frame's."""

import json

import numpy as np
import onnx
from msgspec import structs, to_builtins

from mwr.bundle.manifest import Manifest
from mwr.bundle.subject import FACES
from mwr.data.images.pictures import Size
from mwr.errors import BundleError
from mwr.export.packing.alignment import face_pixels
from mwr.export.packing.detection import boxes, found_faces
from mwr.export.packing.fixed import crops_of, largest_faces
from mwr.export.packing.resizing import prepared, size_of
from mwr.export.packing.results import DISTRIBUTION, FEATURES, TURNED, Faces, results
from mwr.export.packing.turns import is_turned, may_be_turned
from mwr.export.packing.walk import Source
from mwr.graphs.control import either, for_each
from mwr.graphs.folding import fold_shapes
from mwr.graphs.models import BATCH
from mwr.graphs.values import Graph, Value
from mwr.onnx_runtime import cpu_session

PIXELS, ROWS = "pixels", "rows"
"""The encoder's input, and the detector's rows."""
FOR_THE_CHECK = (DISTRIBUTION, FEATURES, PIXELS, ROWS, TURNED)
"""The outputs that are removed before the file is written."""
_PHOTO = ("height", "width", 3)
_CUBIC_FROM_OPSET = 20


def for_crops(source: Source) -> onnx.ModelProto:
    images = Graph().input("images", np.uint8, [BATCH, *_row_shapes(source.manifest)[PIXELS]])
    return _model(source, results(images, source), BATCH)


def for_pictures(source: Source) -> onnx.ModelProto:
    photo = Graph().input("photo", np.uint8, _PHOTO)
    images = _as_batch(prepared(photo, source.manifest.preprocessing), source.manifest)
    found = results(images, source) | {PIXELS: images}
    return _model(source, found, 1)


def for_faces(source: Source) -> onnx.ModelProto:
    """The faces go through the encoder one by one, so that a crowd needs no more memory."""
    photo, manifest = Graph().input("photo", np.uint8, _PHOTO), source.manifest
    faces, shapes = found_faces(photo), _row_shapes(manifest)

    def rank(face: Value) -> dict[str, Value]:
        points, keep_crops = face[4:14].reshape(5, 2), manifest.subject == FACES
        images = _as_batch(face_pixels(photo, points, manifest.preprocessing, keep_crops), manifest)
        unsure = may_be_turned(row := face.with_axis(0))
        turned = either(unsure, lambda: is_turned(images, row, 1), lambda: unsure)
        found = results(images, source, Faces(row, size_of(photo), turned)) | {PIXELS: images}
        return {name: each.reshape(*shapes.get(name, [])) for name, each in found.items()}

    found = {"box": boxes(faces, size_of(photo)).astype(np.int32), "score": faces[:, 14]}
    return _model(source, found | for_each(faces, rank) | {ROWS: faces}, "faces")


def for_frames(source: Source, frame: Size, most: int) -> onnx.ModelProto:
    """Every shape is fixed, for accelerators. Swift cannot read a bool, so no output is one."""
    photo = Graph().input("photo", np.uint8, [frame[1], frame[0], 3])
    planes = photo.astype(np.float32).with_axis(0).transpose(0, 3, 1, 2)
    faces, size = largest_faces(planes, frame, most), planes.like(frame)
    images = crops_of(planes, faces, frame, most, source.manifest.preprocessing)
    used = (faces[:, 14:] > 0).astype(np.float32)
    found = {"box": (boxes(faces, size) * used).astype(np.int32), "score": faces[:, 14]}
    found |= results(images, source, Faces(faces, size, is_turned(images, faces, most)))
    found |= {PIXELS: images.astype(np.uint8), ROWS: faces}
    model = _model(source, found | {"unfamiliar": found["unfamiliar"].astype(np.int32)}, most)
    if quantises_as_it_runs(model.graph):
        raise BundleError("no accelerator runs a transformer's INT8: use --precision fp16")
    fold_shapes(model, cpu_session)
    return model


def quantises_as_it_runs(graph: onnx.GraphProto) -> bool:
    """As a transformer's INT8 does."""
    return any(
        node.op_type == "DynamicQuantizeLinear"
        or any(quantises_as_it_runs(each.g) for each in node.attribute)
        for node in graph.node
    )


def _rename_bicubic(graph: onnx.GraphProto) -> None:
    for node in graph.node:
        for each in node.attribute:
            if node.op_type == "GridSample" and each.s == b"bicubic":
                each.s = b"cubic"
            _rename_bicubic(each.g)


def _as_batch(pixels: Value, manifest: Manifest) -> Value:
    return pixels.reshape(1, *_row_shapes(manifest)[PIXELS])


def _row_shapes(manifest: Manifest) -> dict[str, list[int]]:
    """Of the outputs that have more than one number in a row."""
    side, ranks = manifest.preprocessing.size, len(manifest.scale_ranks)
    return {
        "box": [4],
        "interval": [2],
        ROWS: [15],
        "probabilities": [ranks],
        DISTRIBUTION: [ranks],
        FEATURES: [manifest.features],
        PIXELS: [side, side, 3],
    }


def _model(source: Source, found: dict[str, Value], rows: int | str) -> onnx.ModelProto:
    manifest, shapes = source.manifest, _row_shapes(source.manifest)
    outputs = {name: (each, (rows, *shapes.get(name, []))) for name, each in found.items()}
    model = found["rank"].graph.model("moving window regression", **outputs)
    if found["rank"].graph.opset >= _CUBIC_FROM_OPSET:
        _rename_bicubic(model.graph)
    # The long ones come first, so that a browser finds the others near the file's end.
    metadata = {
        "manifest": structs.replace(manifest, provenance={}),
        "terms": manifest.terms,
        "preprocessing": manifest.preprocessing,
        "ranks": manifest.method.ranks,
        "rank_step": manifest.method.rank_step,
        "classes": manifest.classes,
        "intervals": manifest.intervals,
        "units": manifest.units.values,
        "precision": source.variant.precision,
        "label": manifest.label,
        "unit": manifest.unit,
        "coverage": manifest.coverage,
        "probabilities_of": manifest.scale_ranks if manifest.distribution else None,
    }
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in to_builtins(metadata).items()})
    return model
