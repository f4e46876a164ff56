"""`make_thin`: a bundle without its encoder's public weights. Nothing here needs PyTorch."""

import hashlib
from pathlib import Path

from mwr.bundle.manifest import ON_ANY_CPU, RECIPE, THIN_GRAPH, Recipe
from mwr.bundle.reader import Bundle
from mwr.bundle.thin.hub import download, tensors
from mwr.errors import InputError, require
from mwr.export.draft import Draft
from mwr.files import PathLike, atomic_folder, checksum, write_json
from mwr.method.arrays import Array


def make_thin(bundle: PathLike, repository: str, file: str, out: PathLike) -> None:
    """Write a copy of a bundle without the weights that `file` of a Hugging Face repository has.

    That is a safetensors file. The bundle has one frozen transformer, in FP32 and perhaps more.
    INT8 for a GPU and BF16 are left out.
    """
    onnx, source = require("onnx", "pack"), Bundle(bundle)
    from mwr.graphs.int8 import OFFSET, quantised_layers
    from mwr.graphs.models import weights_of

    if Path(out).exists() or [(e.form, len(e.encoders)) for e in source.manifest.variants[:1]] != [
        ("fp32", 1)
    ]:
        raise InputError(
            f"a thin bundle needs a new folder, and one encoder in fp32: check {out} and {bundle}"
        )
    path = download(repository, file)
    variants = tuple(each for each in source.manifest.variants if each.form in ON_ANY_CPU)
    encoders = {each.form: each.encoders[0] for each in variants}
    graph, layers, offset = onnx.load(source.file(encoders["fp32"])), [], []
    if "int8-cpu" in encoders:
        narrow = onnx.load(source.file(encoders["int8-cpu"]))
        layers, offset = quantised_layers(graph, narrow), weights_of(narrow)[OFFSET].tolist()
    public, keys = {_digest(array): key for key, array in tensors(path)}, {}
    for weight in graph.graph.initializer:
        if key := public.get(_digest(onnx.numpy_helper.to_array(weight))):
            keys[weight.name] = key
            weight.ClearField("raw_data")
    size, revision = round(path.stat().st_size / 1e6), path.parents[len(Path(file).parts) - 1].name
    with atomic_folder(Path(out)) as folder:
        Draft.copy_of(source, folder).keep(variants)
        for name in encoders.values():
            (folder / name).unlink()
        onnx.save(graph, folder / THIN_GRAPH)
        write_json(
            folder / RECIPE,
            Recipe(repository, file, checksum(path), size, keys, layers, offset, revision),
        )


def _digest(array: Array) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()
