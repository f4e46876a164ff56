import json
import pkgutil
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from msgspec import structs
from PIL import Image

from mwr import Predictor
from mwr.bundle.manifest import write_manifest
from mwr.bundle.reader import Bundle
from mwr.export.packing.walk import _walk
from mwr.graphs.values import Graph
from mwr.onnx_runtime import cpu_session
from tests.method.test_walk import problems, tables_of, walk_through
from tests.stored.test_formats import ARCHIVES, unpacked
from tests.support import mwr, prepared, refusal, with_distribution


@pytest.fixture(scope="module")
def calibrated(bundle, tmp_path_factory):
    return with_distribution(bundle, tmp_path_factory.mktemp("calibrated") / "model.mwr")


def outputs(session, **inputs):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def ranks_of_both(bundle, packed, paths, **options):
    session = onnxruntime.InferenceSession(packed, providers=["CPUExecutionProvider"])
    with Predictor(bundle, "cpu", backend="onnxruntime", **options) as model:
        images = np.stack(
            [model.manifest.preprocessing(Image.open(p).convert("RGB")) for p in paths]
        )
        expected = model.predict_batch(images, prepared=True)
    parts = [
        session.run(["rank", "value"], {"images": images[n : n + 7]})
        for n in range(0, len(images), 7)
    ]
    return *map(np.concatenate, zip(*parts, strict=True)), expected


@pytest.mark.parametrize(("name", "images"), [("bundle", "pictures"), ("six", "aged")])
def test_one_standard_file_gives_the_predictors_results(request, tmp_path, name, images):
    bundle, paths, out = *map(request.getfixturevalue, (name, images)), tmp_path / "whole.onnx"
    said = mwr("pack", bundle, "--to", "onnx", "--out", out, "--check", paths[0]).stdout
    assert ("All 6 encoders run" in said) == (name == "six")
    ranks, values, expected = ranks_of_both(bundle, out, paths, precision="fp32")
    assert ranks.tolist() == [each.rank for each in expected]
    assert values == pytest.approx([each.value for each in expected], abs=1e-3)
    model = onnx.load(out)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    about = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (about["ranks"], about["preprocessing"]["size"]) in (([0, 9], 32), ([21, 60], 224))


def assert_every_output_is_the_predictors(bundle, paths, out):
    mwr("pack", bundle, "--out", out, "--precision", "fp32")
    with Predictor(bundle, "cpu", precision="fp32") as model:
        images, chances = prepared(model, paths), bool(model.manifest.distribution)
        expected = model.predict_batch(images, prepared=True, probabilities=chances, columns=True)
    found = outputs(cpu_session(out), images=images)
    for name, column in found.items():
        assert column == pytest.approx(expected[name], abs=1e-3), name
    return found


@pytest.mark.parametrize(("name", "images"), [("bundle", "pictures"), ("six", "aged")])
def test_a_distribution_gives_probabilities_and_intervals(request, tmp_path, name, images):
    """The first has a linear scale, and the second a geometric one."""
    bundle = with_distribution(request.getfixturevalue(name), tmp_path / "model.mwr")
    paths, out = request.getfixturevalue(images), tmp_path / "whole.onnx"
    found = assert_every_output_is_the_predictors(bundle, paths, out)
    assert [*found] == ["rank", "value", "interval", "probabilities", "familiarity", "unfamiliar"]
    assert len({*map(tuple, found["interval"])}) > 1 and found["probabilities"].min() >= 0
    ranks = json.loads(cpu_session(out).get_modelmeta().custom_metadata_map["probabilities_of"])
    assert len(ranks) == found["probabilities"].shape[1]


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name[:8])
def test_an_older_bundle_keeps_its_intervals(archive, tmp_path):
    here = unpacked(archive, tmp_path)
    manifest = json.loads((file := here / "model.mwr" / "manifest.json").read_text())
    lowest, highest = Bundle(file.parent).manifest.method.ranks
    widths = np.linspace(0.2, 3.1, highest - lowest + 1).tolist()
    intervals = {"coverage": 0.9, "images": 100, "half_widths": widths}
    file.write_text(json.dumps(manifest | {"intervals": intervals}))
    paths = sorted((here / "images").rglob("*.jpg"))
    found = assert_every_output_is_the_predictors(file.parent, paths, tmp_path / "whole.onnx")
    assert [*found] == ["rank", "value", "interval", "familiarity", "unfamiliar"]


def test_a_bundle_without_a_local_stage(calibrated, pictures, tmp_path):
    bundle = shutil.copytree(calibrated, tmp_path / "global.mwr")
    manifest = Bundle(bundle).manifest
    method = structs.replace(manifest.method, regressors=manifest.method.regressors[:1])
    variants = tuple(structs.replace(each, heads=each.heads[:1]) for each in manifest.variants)
    write_manifest(bundle, structs.replace(manifest, method=method, variants=variants))
    assert_every_output_is_the_predictors(bundle, pictures, tmp_path / "whole.onnx")


@settings(max_examples=40)
@given(problems())
def test_the_walk_in_gathers_equals_the_table_walk(problem):
    method, rhos, start = problem
    # Sixty-fourths are exact in FP32, so that both round alike.
    tables = [np.round(np.array(table) * 64) / 64 for table in tables_of(method, rhos)]
    graph, walk = Graph(), walk_through(method, round(start), tables)
    given = np.concatenate(tables)[None], [[round(start)]]
    place, value = _walk(method, *(graph.constant(each, np.float32) for each in given))
    model = graph.model("walk", rank=(place + method.ranks[0], [1]), value=(value, [1]))
    rank, value = cpu_session(model.SerializeToString(), 1).run(None, {})
    assert (rank[0], value[0]) == (walk.ranks[-1], pytest.approx(walk.value, abs=1e-4))


@pytest.mark.parametrize("form", [[], ["--resize"], ["--faces"]], ids=str)
def test_tritons_own_schema_accepts_the_repository(calibrated, tmp_path, form):
    schema = pytest.importorskip("tritonclient.grpc.model_config_pb2")
    mwr("pack", calibrated, *form, "--to", "triton", "--out", tmp_path / "all", "--max-batch", 32)
    folder, batched = tmp_path / "all" / "mwr", not form
    config = text_format.Parse((folder / "config.pbtxt").read_text(), schema.ModelConfig())
    assert (config.max_batch_size, config.HasField("dynamic_batching")) == (32 * batched, batched)
    (cuda,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert (cuda.name, dict(cuda.parameters)) == ("cuda", {"use_tf32": "0"})
    session = cpu_session(folder / "1" / "model.onnx")
    tensors = [*session.get_inputs(), *session.get_outputs()]
    kinds = {"uint8": "UINT8", "int32": "INT32", "float": "FP32", "bool": "BOOL"}
    for told, real in zip([*config.input, *config.output], tensors, strict=True):
        shape = told.reshape.shape if told.HasField("reshape") else told.dims
        sizes = [each if isinstance(each, int) else -1 for each in real.shape]
        assert told.dims and (told.name, [-1] * batched + list(shape)) == (real.name, sizes)
        assert schema.DataType.Name(told.data_type) == f"TYPE_{kinds[real.type[7:-1]]}"


@pytest.mark.parametrize("to", ["onnx", "triton"])
def test_packing_replaces_nothing(bundle, tmp_path, to):
    (tmp_path / "mine").write_text("mine")
    for out in (tmp_path, tmp_path / "mine"):
        assert "exists" in refusal("pack", bundle, "--to", to, "--out", out)


def test_faces_and_resize_do_not_go_together(bundle, tmp_path):
    assert "leave out one" in refusal(
        "pack", bundle, "--faces", "--resize", "--out", tmp_path / "a"
    )


def test_a_file_with_other_ranks_is_not_written(bundle, glasses, tmp_path, monkeypatch):
    def even_ranks_only(method, tables, start):
        return _walk(structs.replace(method, rank_step=2), tables, start)

    monkeypatch.setattr("mwr.export.packing.walk._walk", even_ranks_only)
    command = ("pack", bundle, "--out", tmp_path / "whole.onnx")
    assert "nothing was written" in refusal(*command, "--check", glasses / "test")
    assert not (tmp_path / "whole.onnx").exists()


@pytest.mark.parametrize(
    ("form", "part", "fault", "said"),
    [
        ([], "results._differences", lambda right: right * 0.5, "in probabilities"),
        (["--resize"], "results._around", lambda right: right + 1, "in interval"),
        (["--faces"], "results._familiarity", lambda right: right + 0.1, "in familiarity"),
        (["--faces"], "results._least_familiarity", lambda right: right - 1, "in unfamiliar"),
        (["--resize"], "forms.prepared", lambda right: right.transpose(1, 0, 2), "other crops"),
        (["--faces"], "forms.face_pixels", lambda right: right[:, :, [2, 1, 0]], "other crops"),
        (["--faces"], "forms.found_faces", lambda right: right[:1], "other crops"),
    ],
)
def test_a_fault_in_any_part_is_refused(calibrated, tmp_path, monkeypatch, form, part, fault, said):
    right = pkgutil.resolve_name(name := f"mwr.export.packing.{part}")
    monkeypatch.setattr(name, lambda *arguments: fault(right(*arguments)))
    assert said in refusal("pack", calibrated, *form, "--out", tmp_path / "whole.onnx")
    assert not (tmp_path / "whole.onnx").exists()
