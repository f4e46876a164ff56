"""Ray Data: one `Predictor` in each actor."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mwr.batch.formats import arrow_table, stored_source
from mwr.batch.rows import Ranker, Row, error_rows
from mwr.batch.sources import Item
from mwr.bundle.manifest import MANIFEST
from mwr.bundle.reader import Bundle
from mwr.bundle.thin.completing import open_whole
from mwr.data.images.loading import has_frames
from mwr.errors import BackendError, ImageError, MWRError, require
from mwr.files import PathLike
from mwr.onnx_runtime import NO_TELEMETRY
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.predictor import Predictor
from mwr.runtime.results.chances import Extras

log = logging.getLogger(__name__)

_IMAGES_IN_TASK = 64
_DETECTOR = ".detector"
_SEVERAL = "a video, or an image of several frames, cannot go with --ray"


@dataclass(frozen=True)
class Shipped:
    """A bundle in Ray's object store, for workers that share no disk with the driver."""

    files: Any


def ship(bundle: PathLike, detector: PathLike | None = None) -> Shipped:
    """Put a bundle, and a face detector if one is given, where every Ray worker can read it."""
    source = open_whole(bundle)
    paths = {name: source.file(name) for name in source.manifest.checksums}
    paths |= {MANIFEST: source.path / MANIFEST} | ({_DETECTOR: Path(detector)} if detector else {})
    return Shipped(require("ray", "ray").put({k: path.read_bytes() for k, path in paths.items()}))


class RankImages:
    """Ranks images in a Ray Data pipeline of your own: pass it to `map_batches`.

    `bundle` is from `ship`, or a path that each worker has.
    A batch has `path`, and may have the pictures in `bytes` or `image`, as Ray's readers name
    them. The result has the rows of `mwr predict`. The other keywords are the `Extras` and the
    `PredictorOptions`.
    """

    def __init__(
        self,
        bundle: Shipped | PathLike,
        faces: bool = False,
        trace: bool = False,
        **options: Any,
    ) -> None:
        if isinstance(bundle, Shipped):
            self._folder = TemporaryDirectory(prefix="mwr-")
            files, bundle = require("ray", "ray").get(bundle.files), Path(self._folder.name)
            for name, content in files.items():
                (bundle / name).write_bytes(content)
            if _DETECTOR in files:
                options["detector"] = bundle / _DETECTOR
        extras = Extras.take(options)
        model = Predictor(bundle, **options)
        extras.check(model.manifest)
        self._ranker = Ranker(model, model.finds_faces(faces), trace, extras=extras)

    def __call__(self, batch: Mapping[str, Any]) -> Any:
        images = batch[next(name for name in ("bytes", "image", "path") if name in batch)]
        errors = batch.get("read_error", [""] * len(images))
        errors = [
            error or _SEVERAL * has_frames(image)
            for error, image in zip(errors, images, strict=True)
        ]
        items = [
            Item(str(path), ImageError(error) if error else image)
            for path, image, error in zip(batch["path"], images, errors, strict=True)
        ]
        found = [row for rows in self._ranker(items) for row in rows]
        return arrow_table(found, self._ranker.model.manifest, extras=self._ranker.extras)


def _read(batch: Mapping[str, Any]) -> Any:
    rows = []
    for name in batch["file"]:
        content, error = b"", ""
        try:
            content = Path(os.fsdecode(name)).read_bytes()
        except OSError as failure:
            error = failure.strerror or "the file cannot be read"
        rows.append({"bytes": content, "read_error": error})
    table = require("pyarrow", "ray").Table.from_pylist(rows)
    return table.append_column("path", [list(batch["path"])])


def rank_on_cluster(
    bundle: PathLike, items: Iterable[Item], workers: int | None, **options: Any
) -> Iterator[list[Row]]:
    """Each picture's rows, in any order. This machine reads the files."""
    paths = []
    for item in items:
        if isinstance(item.image, ImageError):
            yield error_rows(item.source, item.image)
        elif item.video:
            yield error_rows(item.source, ImageError(_SEVERAL))
        else:
            paths.append(item.source)
    if not paths:
        return
    rows: list[Row] = []
    # Arrow holds only valid text, and a file's name need not be.
    real = {stored: path for path in paths if (stored := stored_source(path, "parquet")) != path}
    try:
        for table in _dataset(bundle, paths, workers, options).iter_batches(
            batch_size=None, batch_format="pyarrow"
        ):
            for found in table.to_pylist():
                row = {name: value for name, value in found.items() if value is not None}
                rows.append(row | {"source": real.get(row["source"], row["source"])})
                if row.get("face", 0) + 1 >= row.get("faces", 0):
                    yield rows
                    rows = []
    except MWRError:
        raise
    except require("ray", "ray").exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise BackendError(f"the job failed on the cluster: {cause}") from error


def _dataset(
    bundle: PathLike, paths: list[str], workers: int | None, options: dict[str, Any]
) -> Any:
    ray, data = require("ray", "ray"), require("ray.data", "ray")
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    data.DataContext.get_current().enable_progress_bars = False
    detector = options.pop("detector", None)
    resources, options = _resources(ray.cluster_resources(), options)
    Bundle(bundle).check_precision(RuntimeOptions.take(dict(options)).precision)
    tasks = -(-len(paths) // _IMAGES_IN_TASK)
    kind, each = ("GPU", 1) if "num_gpus" in resources else ("CPU", resources["num_cpus"])
    room = max(1, int(ray.cluster_resources().get(kind, 0) // each))
    workers = min(workers or room, room, tasks)
    log.info("Ranking %d images with %d Ray actors, each on %d %s", len(paths), workers, each, kind)
    names = require("pyarrow", "ray").table(
        {
            "path": [stored_source(path, "parquet") for path in paths],
            "file": [os.fsencode(os.path.abspath(path)) for path in paths],
        }
    )
    blocks = [names.take(list(range(at, len(paths), tasks))) for at in range(tasks)]
    return (
        data.from_arrow(blocks)
        .map_batches(
            _read,
            batch_size=None,
            compute=data.TaskPoolStrategy(size=min(8, workers)),
            num_cpus=0,
            label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},
        )
        .map_batches(
            RankImages,
            # Ray gives no GPU without a size. A greater one than a block's would join the blocks.
            batch_size=len(paths) // tasks,
            compute=data.ActorPoolStrategy(size=workers),
            fn_constructor_kwargs={"bundle": ship(bundle, detector), **options},
            # Workers on other machines do not inherit an app's choice.
            runtime_env={"env_vars": {NO_TELEMETRY: os.environ.get(NO_TELEMETRY, "1")}},
            **resources,
        )
    )


def _resources(
    cluster: Mapping[str, float], options: dict[str, Any]
) -> tuple[dict[str, int], dict[str, Any]]:
    """What each actor asks of Ray, and the options of its Predictor."""
    asked = RuntimeOptions.take(dict(options))
    needs_gpu = all(entry.device == "cuda" for entry in asked.candidates())
    if needs_gpu and not cluster.get("GPU"):
        raise BackendError("the Ray cluster has no GPU: use --device cpu")
    if asked.device != "cpu" and cluster.get("GPU"):
        # Ray shows each actor its own GPU as number 0, and sets its OMP_NUM_THREADS to 1.
        share = asked.threads or min(16, max(1, int(cluster.get("CPU", 1) / cluster["GPU"])))
        own = {"device": "cuda" if needs_gpu else "auto", "threads": share}
        return {"num_gpus": 1}, options | own
    threads = min(asked.threads or 1, max(1, int(cluster.get("CPU", 1))))
    return {"num_cpus": threads}, options | {"device": "cpu", "threads": threads}
