"""What `import mwr` offers."""

import inspect
import sys
import typing

import pytest

import mwr
from mwr.cli import main
from tests.support import run

FUNCTIONS = {
    "train": mwr.train.train,
    "export": mwr.export.export,
    "adapt": mwr.export.adapt,
    "pack": mwr.export.pack,
    "build": mwr.runtime.build,
    "info": mwr.runtime.info,
    "predict": mwr.batch.predict,
    "serve": mwr.serve.serve,
    "eval": mwr.bench.evaluate,
    "bench": mwr.bench.bench,
    "check": mwr.bench.check,
    "demo": mwr.demo.demo,
}
PUBLIC = [getattr(mwr, name) for name in mwr.__all__]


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
def test_each_option_of_a_command_is_a_typed_keyword_of_its_function(name):
    hints = typing.get_type_hints(FUNCTIONS[name])
    for parameter in inspect.signature(FUNCTIONS[name]).parameters.values():
        if parameter.kind == parameter.VAR_KEYWORD:
            hints |= typing.get_type_hints(typing.get_args(hints[parameter.name])[0])
    flags = {each.opts[0].lstrip("-").replace("-", "_") for each in main.commands[name].params}
    # The command prints the function's result in that format.
    assert flags - ({"format"} if name != "predict" else set()) <= set(hints)


def own_types(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("mwr."):
        yield hint
    for inner in typing.get_args(hint):
        for each in inner if isinstance(inner, list) else [inner]:
            yield from own_types(each)


def test_every_type_in_a_public_signature_is_exported():
    typed = list(FUNCTIONS.values())
    for thing in PUBLIC:
        if inspect.isfunction(thing) or inspect.isclass(thing):
            typed.append(thing)
            methods = inspect.getmembers(thing, inspect.isfunction)
            typed += [each for name, each in methods if name[0] != "_" or name == "__init__"]
    # A type that is imported only for type checkers must be found among the exported names.
    names = dict(zip(mwr.__all__, PUBLIC, strict=True))
    hints = [hint for each in typed for hint in typing.get_type_hints(each, None, names).values()]
    found = {each for hint in hints for each in own_types(hint)}
    assert len(found) > 15 and not [each for each in found if each not in PUBLIC]


def test_keywords_take_the_place_of_option_objects(bundle, glasses, pictures, tmp_path):
    rows = [f"{p.relative_to(glasses)},{p.parent.name},{n % 4}\n" for n, p in enumerate(pictures)]
    (tmp_path / "list.csv").write_text("photo,level,fold\n" + "".join(rows))
    columns = {"images": glasses, "file_column": "photo", "rank_column": "level"}
    scores = mwr.evaluate(
        bundle, tmp_path / "list.csv", **columns, where="fold=1", cs=[2], by="fold"
    )
    assert (scores["count"], scores["cs2"], list(scores["by"]["fold"])) == (10, 100, ["1"])
    older = {"options": mwr.ListOptions(**columns, where=("fold=1",)), "tolerances": [2]}
    assert mwr.evaluate(bundle, tmp_path / "list.csv", **older, by=["fold"]) == scores
