"""Which graphs run on the device, and at which batch sizes.

An engine for one fixed batch size is far faster than one for a range. So there are a few sizes,
and any other number of images is split between them, with some padding.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mwr.bundle.manifest import Variant
from mwr.bundle.reader import Bundle
from mwr.files import checksum

GATHER = Path(__file__).with_name("gather.onnx")
"""Copies the rows `rows` of `frames` to `gathered`. `gather_graph.py` writes it."""

_STEPS = (1, 4, 16, 64, 256)
# A launch costs about as much as this many more images in a large batch.
_LAUNCH_COST = 2


def engine_sizes(max_batch: int) -> tuple[int, ...]:
    return (*(size for size in _STEPS if size < max_batch), max_batch)


@cache
def splits(sizes: tuple[int, ...], most: int) -> list[tuple[int, ...]]:
    """For each number of images up to `most`, the cheapest run of engines that holds it.

    Only the last pads. The next size up is always a candidate, so no run costs more than that one.
    """
    best: list[tuple[int, ...]] = [()]
    for count in range(1, most + 1):
        options = [(size, *best[max(0, count - size)]) for size in reversed(sizes)]
        best.append(min(options, key=lambda run: sum(run) + _LAUNCH_COST * len(run)))
    return best


@dataclass(frozen=True)
class Graph:
    """An ONNX file with the shapes of its inputs fixed. It becomes one engine."""

    kind: str
    """`encoder`, `head` or `gather`."""
    path: Path
    checksum: str
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    """Of the inputs that have a dynamic dimension. The first has the batch size."""

    def __str__(self) -> str:
        return f"{self.path.name} for batch {self.shapes[0][1][0]}"


class EncoderPlan:
    """The graphs of one encoder and its heads.

    An engine of a `direct` size reads a batch where it was uploaded. One of a `gathered` size
    reads chosen rows, which the gather graph has copied side by side.
    """

    def __init__(self, bundle: Bundle, variant: Variant, encoder: int, max_batch: int) -> None:
        manifest, every = bundle.manifest, engine_sizes(max_batch)
        self.encoder, self.max_batch = encoder, max_batch
        # A local encoder meets a part of a batch, so it does without the largest size, whose
        # scratch memory is most of what an encoder takes.
        self.gathered = every[:-1]
        self.direct = tuple(sorted({1, 1 if encoder else max_batch}))
        self.sizes = tuple(sorted({*self.gathered, *self.direct}))
        self.splits = splits(self.sizes, max_batch)
        self.frame = (manifest.preprocessing.size, manifest.preprocessing.size, 3)

        def graph(kind: str, file: str, name: str, *shape: int) -> Graph:
            return Graph(kind, bundle.file(file), manifest.checksums[file], ((name, shape),))

        self.encoders = {
            size: graph("encoder", variant.encoders[encoder], "images", size, *self.frame)
            for size in self.sizes
        }
        self.heads = {
            size: {
                index: graph("head", variant.heads[index], "features", size, manifest.features)
                for index in manifest.method.heads_on(encoder)
            }
            for size in self.sizes
        }
        self.gather: Graph | None = None
        if self.gathered:
            shapes = ("rows", (self.gathered[-1],)), ("frames", (max_batch, *self.frame))
            self.gather = Graph("gather", GATHER, checksum(GATHER), shapes)

    @property
    def graphs(self) -> list[Graph]:
        heads = [graph for each in self.heads.values() for graph in each.values()]
        return [*self.encoders.values(), *heads, *filter(None, [self.gather])]


def plan_encoders(bundle: Bundle, variant: Variant, max_batch: int) -> list[EncoderPlan]:
    return [EncoderPlan(bundle, variant, n, max_batch) for n in range(len(variant.encoders))]
