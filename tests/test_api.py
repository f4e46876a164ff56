"""What `import mwr` offers."""

import csv
import inspect
import json
import re
import shutil
import sys
from dataclasses import fields

import pytest

import mwr
from docs.make_api import OPTIONS
from mwr.cli import main
from tests.support import ROOT, run

FUNCTIONS = {
    "train": mwr.train.train,
    "export": mwr.export.export,
    "adapt": mwr.export.adapt,
    "pack": mwr.export.pack,
    "build": mwr.runtime.build,
    "info": mwr.runtime.info,
    "predict": mwr.batch.predict,
    "watch": mwr.live.watch,
    "serve": mwr.serve.serve,
    "eval": mwr.bench.evaluate,
    "bench": mwr.bench.bench,
    "check": mwr.bench.check,
    "demo": mwr.demo.demo,
}


def test_nothing_is_imported_until_it_is_used_and_no_name_needs_an_extra():
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "onnxruntime", "ray", "matplotlib"]))
sys.modules.update(dict.fromkeys(["av", "fastapi", "prometheus_client", "uvicorn"]))
import mwr
assert not {"numpy", "PIL", "cv2", "click"} & set(sys.modules)
for thing in [getattr(mwr, name) for name in mwr.__all__]:
    [getattr(thing, name) for name in getattr(thing, "__all__", [])]
try:
    mwr.train.train("list.csv", "run")
except mwr.MissingExtraError as error:
    print(error)
"""
    assert "mwr-deploy[train]" in run(sys.executable, "-c", code).stdout


@pytest.mark.parametrize("name", main.commands)
def test_each_option_of_a_command_is_a_keyword_of_its_function(name):
    function = FUNCTIONS[name]
    said = function.__doc__ + mwr.serve.create_app.__doc__ * (name == "serve")
    said += mwr.Watcher.__doc__ * (name == "watch")
    keywords = set(inspect.signature(function).parameters)
    keywords |= {f.name for kind in OPTIONS if f"`{kind.__name__}`" in said for f in fields(kind)}
    flags = {each.opts[0].lstrip("-").replace("-", "_") for each in main.commands[name].params}
    # The command prints the function's result in that format.
    assert flags - ({"format"} if name != "predict" else set()) <= keywords


def test_a_lists_options_are_keywords(bundle, glasses, pictures, tmp_path):
    rows = [f"{p.relative_to(glasses)},{p.parent.name},{n % 4}\n" for n, p in enumerate(pictures)]
    (tmp_path / "list.csv").write_text("photo,level,fold\n" + "".join(rows))
    columns = {"images": glasses, "file_column": "photo", "rank_column": "level"}
    scores = mwr.bench.evaluate(
        bundle, tmp_path / "list.csv", **columns, where="fold=1", cs=[2], by="fold"
    )
    assert (scores["count"], scores["cs2"], list(scores["by"]["fold"])) == (10, 100, ["1"])
    with pytest.raises(TypeError, match="tolerances"):
        mwr.bench.evaluate(bundle, tmp_path / "list.csv", **columns, tolerances=[2])


def with_one_more_line(folder, file, after, line, program):
    """What a program prints on a copy of the package."""
    shutil.copytree(ROOT / "mwr", folder / "mwr")
    text = (folder / "mwr" / file).read_text()
    assert text.count(after) == 1
    (folder / "mwr" / file).write_text(text.replace(after, f"{after}    {line}\n"))
    return run(sys.executable, "-c", program, cwd=folder).stdout


def test_a_new_option_of_the_predictor_is_one_declaration(bundle, tmp_path):
    program = f"""
import mwr, mwr.cli
print(mwr.Predictor({str(bundle)!r}, "cpu", patience=7).options.patience)
for name in ("predict", "eval", "adapt", "serve", "bench"):
    mwr.cli.main([name, "--help"], standalone_mode=False, terminal_width=200)
try:
    mwr.batch.predict({str(bundle)!r}, [], patience=0)
except mwr.InputError as error:
    print(error)
"""
    line = 'patience: int = option(3, "How long to wait.", least=1)'
    after = 'with a warning.\n    """\n'
    said = with_one_more_line(tmp_path, "runtime/options.py", after, line, program)
    assert said.startswith("7\n") and said.endswith("--patience must be at least 1, not 0\n")
    assert len(re.findall(r"--patience INTEGER +How long to wait. Default: 3.", said)) == 5


def test_a_new_field_of_a_result_is_one_declaration(bundle, pictures, tmp_path):
    program = f"""
import mwr, pyarrow.parquet
from mwr.serve.schema import Row
for out in ("o.csv", "o.jsonl", "o.parquet"):
    mwr.batch.predict({str(bundle)!r}, [{str(pictures[0])!r}], out=out, device="cpu")
print(pyarrow.parquet.read_table("o.parquet")["spread"].to_pylist(), "spread" in Row.model_fields)
"""
    after, line = 'how many its picture has."""\n', "spread: float = 0.25"
    said = with_one_more_line(tmp_path, "runtime/results/prediction.py", after, line, program)
    assert said == "[0.25] True\n"
    assert json.loads((tmp_path / "o.jsonl").read_text())["spread"] == 0.25
    assert next(csv.DictReader((tmp_path / "o.csv").read_text().splitlines()))["spread"] == "0.25"
