import json

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from msgspec import structs
from PIL import Image

from mwr import Predictor
from mwr.bundle.graph_builder import GraphBuilder, tensor
from mwr.export.whole_graph import _walk
from mwr.onnx_runtime import cpu_session
from tests.method.test_walk import problems, tables_of, walk_through
from tests.support import mwr, refusal


def ranks_of_both(bundle, packed, paths, **options):
    session = onnxruntime.InferenceSession(packed, providers=["CPUExecutionProvider"])
    with Predictor(bundle, "cpu", **options) as model:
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


@settings(max_examples=40)
@given(problems())
def test_the_walk_in_gathers_equals_the_table_walk(problem):
    method, rhos, start = problem
    # Sixty-fourths are exact in FP32, so that both round alike.
    tables = [np.round(np.array(table) * 64) / 64 for table in tables_of(method, rhos)]
    graph, walk = GraphBuilder(), walk_through(method, round(start), tables)
    for index, table in enumerate(tables):
        graph.constant([table], np.float32, f"head{index}/estimates")
    place, value = _walk(graph, method, graph.constant([[round(start)]], np.float32))
    graph.op("Add", place, graph.constant(method.ranks[0], np.int32), name="rank")
    graph.op("Identity", value, name="value")
    model = graph.model(
        "walk", [], [tensor("rank", np.int32, [1]), tensor("value", np.float32, [1])]
    )
    rank, value = cpu_session(model.SerializeToString(), 1).run(None, {})
    assert (rank[0], value[0]) == (walk.ranks[-1], pytest.approx(walk.value, abs=1e-4))


def test_tritons_own_schema_accepts_the_repository(bundle, tmp_path):
    schema = pytest.importorskip("tritonclient.grpc.model_config_pb2")
    mwr("pack", bundle, "--to", "triton", "--out", tmp_path / "models", "--max-batch", 32)
    folder = tmp_path / "models" / "mwr"
    config = text_format.Parse((folder / "config.pbtxt").read_text(), schema.ModelConfig())
    assert config.max_batch_size == 32 and config.HasField("dynamic_batching")
    (cuda,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert (cuda.name, dict(cuda.parameters)) == ("cuda", {"use_tf32": "0"})
    session = cpu_session(folder / "1" / "model.onnx")
    tensors = [*session.get_inputs(), *session.get_outputs()]
    kinds = {"uint8": schema.TYPE_UINT8, "int32": schema.TYPE_INT32, "float": schema.TYPE_FP32}
    for told, real in zip([*config.input, *config.output], tensors, strict=True):
        shape = told.reshape.shape if told.HasField("reshape") else told.dims
        assert (told.name, ["batch", *shape]) == (real.name, real.shape)
        assert told.data_type == kinds[real.type[7:-1]]


@pytest.mark.parametrize("to", ["onnx", "triton"])
def test_packing_replaces_nothing(bundle, tmp_path, to):
    (tmp_path / "mine").write_text("mine")
    for out in (tmp_path, tmp_path / "mine"):
        assert "exists" in refusal("pack", bundle, "--to", to, "--out", out)


def test_a_file_with_other_ranks_is_not_written(bundle, glasses, tmp_path, monkeypatch):
    def even_ranks_only(graph, method, start):
        return _walk(graph, structs.replace(method, rank_step=2), start)

    monkeypatch.setattr("mwr.export.whole_graph._walk", even_ranks_only)
    command = ("pack", bundle, "--to", "onnx", "--out", tmp_path / "whole.onnx")
    assert "nothing was written" in refusal(*command, "--check", glasses / "test")
    assert not (tmp_path / "whole.onnx").exists()
