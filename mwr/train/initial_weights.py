"""What a run starts from: a backbone by name, the user's own encoder, another run or a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
import torch
from msgspec import structs
from torch import nn

from mwr.bundle.installed import locate
from mwr.bundle.manifest import is_bundle
from mwr.bundle.thin.completing import open_whole
from mwr.data.images.preprocessing import Preprocessing
from mwr.data.lists.samples import Sample, prepared
from mwr.errors import InputError
from mwr.files import checksum
from mwr.networks.backbones import (
    MODULE,
    ONNX,
    SHORT_NAMES,
    Architecture,
    backbone_defaults,
    patch_size,
)
from mwr.networks.foreign_onnx import ForeignOnnx
from mwr.networks.from_bundle import (
    architecture_of,
    float_variant,
    restore_encoders,
    restore_heads,
    unfold_norms,
)
from mwr.networks.modules import ModelConfig, Regressors
from mwr.networks.onnx_encoder import OnnxEncoder, read_graph
from mwr.train.run_folder import load_model, read_run
from mwr.train.settings import Settings

log = logging.getLogger(__name__)
_IMAGES_FOR_NORMS = 48


@dataclass
class InitialWeights:
    settings: Settings
    """With what the start decides, such as the backbone."""
    architecture: Architecture
    defaults: dict[str, Any]
    """The preprocessing that it expects, in timm's terms."""
    module: nn.Module | None = None
    graph: ForeignOnnx | onnx.ModelProto | None = None
    earlier: Regressors | None = None
    """The model whose weights it takes."""
    from_bundle: bool = False
    identity: str | None = None
    """Tells one encoder of the user's from another."""

    def model(self, config: ModelConfig, samples: Sequence[Sample]) -> Regressors:
        settings, earlier, graph = self.settings, self.earlier, self.graph
        torch.manual_seed(settings.seed)
        if graph is None:
            weights = "random" if earlier else settings.weights
            model = config.build(weights, settings.dropout, self.module)
        else:
            graph = (
                graph.for_images(config.preprocessing) if isinstance(graph, ForeignOnnx) else graph
            )
            model = config.around([OnnxEncoder(graph, settings.features)], settings.dropout)
        if earlier:
            if self.from_bundle and graph is None and not settings.frozen:
                some = samples[:: -(-len(samples) // _IMAGES_FOR_NORMS)]
                images = prepared(some, config.preprocessing)
                for encoder in earlier.encoders:
                    unfold_norms(encoder, torch.from_numpy(images))
            _copy(earlier, model)
        return model


def _copy(earlier: Regressors, model: Regressors) -> None:
    same_heads = model.heads[0].last.in_features == earlier.heads[0].last.in_features
    for ours, theirs in ((model.encoders, earlier.encoders), (model.heads, earlier.heads))[
        : 1 + same_heads
    ]:
        for index, part in enumerate(ours):
            try:
                part.load_state_dict(theirs[index if len(theirs) == len(ours) else 0].state_dict())
            except RuntimeError as error:
                raise InputError("the weights of --init do not fit this --size") from error


def find_initial_weights(settings: Settings, encoder: nn.Module | Path | None) -> InitialWeights:
    if settings.init and isinstance(encoder, Path):
        raise InputError("--init brings its own encoder: leave out --encoder, or --init")
    module = encoder if isinstance(encoder, nn.Module) else None
    start = _from_earlier(settings, module) if settings.init else _fresh(settings, encoder)
    shape = start.architecture
    start.settings = replace(
        start.settings, backbone=shape.backbone, features=shape.features, hidden=shape.hidden
    )
    if module is not None:
        start.module, start.identity = module, type(module).__qualname__
    if start.graph is not None:
        size = start.defaults["input_size"][-1]
        if start.defaults["fixed_input_size"] and settings.size not in (None, size):
            raise InputError(f"this ONNX encoder takes {size} pixels: leave out --size")
    if (settings.frozen or start.graph is not None) and settings.encoders != "shared":
        raise InputError("a frozen encoder is always shared: leave out --encoders")
    return start


def _fresh(settings: Settings, encoder: nn.Module | Path | None) -> InitialWeights:
    own = ONNX if isinstance(encoder, Path) else MODULE
    if encoder is None and settings.backbone in (MODULE, ONNX):
        raise InputError(f"'{settings.backbone}' stands for an encoder of your own: give --encoder")
    name = SHORT_NAMES.get(settings.backbone, settings.backbone) if encoder is None else own
    tokens = settings.frozen and bool(patch_size(name))
    shape = Architecture(name, settings.features, settings.hidden, tokens=tokens)
    start = InitialWeights(settings, shape, backbone_defaults(name))
    if settings.frozen:
        start.defaults["crop_pct"] = 1.0  # A margin is there for the random crops.
    if isinstance(encoder, Path):
        start.graph = graph = ForeignOnnx(encoder)
        start.defaults |= {"input_size": [graph.size or 224], "fixed_input_size": bool(graph.size)}
        start.identity = checksum(encoder)
    return start


def _from_earlier(settings: Settings, module: nn.Module | None) -> InitialWeights:
    path, crop = locate(settings.init or ""), None
    if is_bundle(path):
        if module is not None:
            raise InputError("a bundle has no weights for a module: start from its run instead")
        bundle = open_whole(path)
        shape, preprocessing = architecture_of(bundle), bundle.manifest.preprocessing
        graph = bundle.file(float_variant(bundle).encoders[0])
        encoders: Sequence[nn.Module] = restore_encoders(bundle, fold=False)
        earlier = Regressors(encoders or [OnnxEncoder(read_graph(graph), 0)], restore_heads(bundle))
    else:
        run = read_run(path)
        shape, preprocessing = run.config.architecture, run.config.preprocessing
        earlier, crop = load_model(path, run, module, settings.frozen), run.settings.crop
    if settings.frozen:
        shape = structs.replace(shape, hidden=settings.hidden)
    chosen = replace(settings, size=settings.size or preprocessing.size, crop=settings.crop or crop)
    start = InitialWeights(chosen, shape, _defaults(preprocessing), earlier=earlier)
    start.from_bundle = is_bundle(path)
    if isinstance(first := earlier.encoders[0], OnnxEncoder):
        log.info("The encoder of %s is at hand only as ONNX, so it stays frozen", path)
        features = first.width if isinstance(first.neck, nn.Linear) else 0
        start.graph, start.architecture = first.graph, Architecture(ONNX, features, shape.hidden)
    return start


def _defaults(preprocessing: Preprocessing) -> dict[str, Any]:
    return {
        "input_size": [preprocessing.size],
        "fixed_input_size": True,
        "crop_pct": preprocessing.size / preprocessing.resize,
        "crop_mode": "center" if preprocessing.keep_aspect else "squash",
        "interpolation": preprocessing.filter,
        "mean": preprocessing.mean,
        "std": preprocessing.std,
        "bits": preprocessing.bits,
        "face_template": preprocessing.face_template,
    }
