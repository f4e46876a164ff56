"""A thin bundle: one without its encoder's public weights, which its first use downloads.

So a package can offer a model on a large frozen encoder, and hold only what was trained. Nothing
here needs PyTorch.
"""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import onnx
from msgspec import Struct, structs
from onnx import numpy_helper

from mwr.bundle.manifest import write_manifest
from mwr.bundle.reader import Bundle
from mwr.errors import BundleError, first_line
from mwr.export.draft import Draft
from mwr.export.fp16 import to_fp16
from mwr.export.int8 import OFFSET, add_offset, quantised_layers, to_int8, with_plain_weights
from mwr.files import PathLike, atomic_folder, checksum, write_json
from mwr.graphs.models import weights_of
from mwr.method.arrays import Array

log = logging.getLogger(__name__)
RECIPE, GRAPH = "thin.json", "encoder.thin.onnx"


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    repository: str
    file: str
    """A safetensors file of that repository on Hugging Face."""
    sha256: str
    megabytes: int
    keys: dict[str, str]
    """For each weight that the graph lacks, its name in that file."""
    int8_layers: list[str]
    int8_offset: list[float]


def make_thin(bundle: PathLike, repository: str, file: str, out: PathLike) -> None:
    """From a bundle with one transformer, in FP32 and perhaps other precisions.

    INT8 for a GPU is left out, since it takes images to make.
    """
    source, path = Bundle(bundle), _download(repository, file)
    variants = tuple(each for each in source.manifest.variants if each.device != "cuda")
    encoders = {each.form: each.encoders[0] for each in variants}
    graph, layers, offset = onnx.load(source.file(encoders["fp32"])), [], []
    if "int8-cpu" in encoders:
        narrow = onnx.load(source.file(encoders["int8-cpu"]))
        layers, offset = quantised_layers(graph, narrow), weights_of(narrow)[OFFSET].tolist()
    public, keys = {_digest(array): key for key, array in _tensors(path)}, {}
    for weight in graph.graph.initializer:
        if key := public.get(_digest(numpy_helper.to_array(weight))):
            keys[weight.name] = key
            weight.ClearField("raw_data")
    size = round(path.stat().st_size / 1e6)
    with atomic_folder(Path(out)) as folder:
        Draft.copy_of(source, folder).keep(variants)
        for name in encoders.values():
            (folder / name).unlink()
        onnx.save(graph, folder / GRAPH)
        write_json(
            folder / RECIPE, Recipe(repository, file, checksum(path), size, keys, layers, offset)
        )


def complete(thin: Path, out: Path) -> None:
    """Write the whole bundle."""
    source, recipe = Bundle(thin), msgspec.json.decode((thin / RECIPE).read_bytes(), type=Recipe)
    log.warning(
        "The first use of %s downloads its encoder (%d MB), and writes the model into %s. If that "
        "is stopped, run the command again",
        *(thin.stem, recipe.megabytes, out),
    )
    graph, manifest = _filled(onnx.load(thin / GRAPH), recipe), source.manifest
    with atomic_folder(out) as folder:
        sums = {}
        for variant in manifest.variants:
            path = folder / variant.encoders[0]
            onnx.save(_in_precision(graph, variant.precision, recipe), path)
            sums[path.name] = checksum(path)
        for name in manifest.checksums.keys() - sums.keys():
            shutil.copyfile(source.file(name), folder / name)
        write_manifest(folder, structs.replace(manifest, checksums=manifest.checksums | sums))


def _filled(graph: onnx.ModelProto, recipe: Recipe) -> onnx.ModelProto:
    path = _download(recipe.repository, recipe.file)
    if checksum(path) != recipe.sha256:
        raise BundleError(
            f"{path} is not the file that this model was trained with, since its SHA-256 differs: "
            "remove it, and run the command again"
        )
    wanted = set(recipe.keys.values())
    public = {key: array for key, array in _tensors(path) if key in wanted}
    for weight in graph.graph.initializer:
        if weight.name in recipe.keys:
            weight.raw_data = public[recipe.keys[weight.name]].tobytes()
    return graph


def _in_precision(graph: onnx.ModelProto, precision: str, recipe: Recipe) -> onnx.ModelProto:
    if precision != "int8":
        return to_fp16(graph) if precision == "fp16" else graph
    narrow = to_int8(with_plain_weights(graph), recipe.int8_layers, "cpu", np.empty(0, np.uint8))
    add_offset(narrow, np.array(recipe.int8_offset, np.float32))
    return narrow


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:
        raise BundleError(
            f"{file} of {repository} cannot be downloaded from Hugging Face ({first_line(error)}). "
            "Run the command again once you are online. Or on a machine that is, run mwr export "
            "NAME --out FOLDER with the model's name, and copy that folder here"
        ) from error


def _tensors(path: Path) -> Iterator[tuple[str, Array]]:
    from safetensors import safe_open

    with safe_open(path, "numpy") as stored:
        for key in stored.keys():  # noqa: SIM118
            yield key, stored.get_tensor(key)


def _digest(array: Array) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()
