"""Write docs/api.md from the docstrings of the public names, which the packages' stubs list."""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

from mwr.batch.options import JobOptions
from mwr.bench.accuracy.options import DecisionOptions
from mwr.data.lists.samples import ListOptions
from mwr.export.options import ExportOptions
from mwr.live.options import WatchOptions
from mwr.networks.options import Selection
from mwr.options import Options
from mwr.runtime.backends.options import RuntimeOptions
from mwr.runtime.options import BuildOptions, PredictorOptions
from mwr.runtime.results.chances import Extras
from mwr.serve.limits import Limits
from mwr.train.settings import Settings, TrainOptions

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"

COMMANDS = {
    "train": "mwr.train.train",
    "export": "mwr.export.export",
    "adapt": "mwr.export.adapt",
    "pack": "mwr.export.pack",
    "build": "mwr.runtime.build",
    "info": "mwr.runtime.info",
    "predict": "mwr.batch.predict",
    "watch": "mwr.live.watch",
    "serve": "mwr.serve.serve",
    "eval": "mwr.bench.evaluate",
    "bench": "mwr.bench.bench",
    "check": "mwr.bench.check",
    "demo": "mwr.demo.demo",
}
SECTIONS = {
    "Predicting": ("runtime", "method", "data", "bundle"),
    "Watching": ("live",),
    "What the commands return": ("batch", "export"),
    "Errors and progress": ("errors", "progress"),
}
OPTIONS: tuple[type[Options], ...] = (
    *(RuntimeOptions, PredictorOptions, BuildOptions, JobOptions, Extras, WatchOptions, Limits),
    *(ListOptions, DecisionOptions, Settings, TrainOptions, ExportOptions, Selection),
)
INTRODUCTION = """\
# API reference

Everything here is reachable after `import mwr`. `docs/make_api.py` writes this page from the
docstrings. [In a Python app](embedding.md) has examples, and [the method](method.md#glossary)
defines the words. In signatures, `Array` is a NumPy array, `Pixels` is one of uint8, and `Row` is a
dictionary. `Rank` is an int, or a float for labels with fractions. `ImageLike` is
[any image](embedding.md#images), and `Tensor` is another library's array. `Thresholds` is a
rank or a class's name, or a list of them.

## Commands

Each command is one function. A keyword has the meaning of the option with its name, which
`mwr COMMAND --help` describes. The function returns what the command prints.
"""


def _source(module: str, suffix: str = ".py") -> str:
    path = ROOT.joinpath(*module.split("."))
    return (path / "__init__" if path.is_dir() else path).with_suffix(suffix).read_text("utf-8")


def _exports(package: str) -> dict[str, str]:
    """The module that defines each public name of a package."""
    if not ROOT.joinpath(*package.split("."), "__init__.pyi").exists():
        return {}
    lines = [n for n in ast.parse(_source(package, ".pyi")).body if isinstance(n, ast.ImportFrom)]
    return {n.names[0].name: f"{package}.{n.module}" for n in lines if n.module}


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in lines)


def _said_after(node: ast.stmt, body: list[ast.stmt]) -> str:
    """The docstring of an assignment is the string that follows it."""
    match body[body.index(node) + 1 :]:
        case [ast.Expr(ast.Constant(str(text))), *_]:
            return " ".join(text.split())
    return ""


def _signature(node: ast.FunctionDef, source: str) -> str:
    lines = source.splitlines()[node.lineno - 1 : max(node.lineno, node.body[0].lineno - 1)]
    return "```python\n" + textwrap.dedent("\n".join(lines)).removesuffix(":") + "\n```"


def _class(title: str, node: ast.ClassDef, source: str) -> Iterator[str]:
    fields: list[tuple[str, ...]] = []
    for each in node.body:
        if isinstance(each, ast.AnnAssign):
            plain = isinstance(each.value, ast.Constant | ast.Tuple)
            default = f" = {ast.unparse(each.value)}" if each.value and plain else ""
            name, kind = ast.unparse(each.target), ast.unparse(each.annotation)
            fields.append((f"`{name}`", f"`{kind}{default}`", _said_after(each, node.body)))
    if fields:
        width = 3 if any(row[2] for row in fields) else 2
        yield _table(("Field", "Type", "Meaning")[:width], [row[:width] for row in fields])
    for each in node.body:
        if isinstance(each, ast.FunctionDef):
            if each.name == "__init__":
                yield _signature(each, source)
            elif each.name[0] != "_" and (text := ast.get_docstring(each)):
                yield from (f"#### `{title}.{each.name}`", _signature(each, source), text)


def _entry(title: str, module: str) -> Iterator[str]:
    name, source = title.rpartition(".")[2], _source(module)
    body = ast.parse(source).body
    yield f"### `{title}`"
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            yield from (f"`{ast.unparse(node.value)}`", _said_after(node, body))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            if not (text := ast.get_docstring(node)):
                raise SystemExit(f"{module}.{name} is public, so it needs a docstring")
            if isinstance(node, ast.FunctionDef):
                yield from (_signature(node, source), text)
            else:
                yield from (text, *_class(name, node, source))


def _keywords(kind: type[Options]) -> Iterator[str]:
    known = [each for each in OPTIONS if each in kind.__bases__]
    inherited = {each.name for base in known for each in dataclasses.fields(base)}
    rows: list[tuple[str, ...]] = []
    for each in (each for each in dataclasses.fields(kind) if each.name not in inherited):
        about = each.metadata["about"]
        choices = f" One of {', '.join(about.allowed)}." * bool(about.allowed)
        rows.append((f"`{each.name}`", f"`{each.default!r}`", about.help + choices))
    more = "".join(f" These come on top of the `{each.__name__}`." for each in known)
    yield from (f"### `{kind.__name__}`", f"{inspect.getdoc(kind)}{more}")
    yield _table(("Keyword", "Default", "Meaning"), rows)


def page() -> str:
    rows: list[tuple[str, ...]] = [(f"`mwr {c}`", f"`{name}`") for c, name in COMMANDS.items()]
    parts, others = [INTRODUCTION, _table(("Command", "Function"), rows)], _exports("mwr")
    for title in COMMANDS.values():
        package, _, name = title.rpartition(".")
        parts += _entry(title, _exports(package).get(name, package))
    parts += _entry("mwr.serve.create_app", "mwr.serve.running")
    parts += _entry("mwr.export.make_thin", "mwr.export.thin")
    del others["__version__"]
    for section, packages in SECTIONS.items():
        parts.append(f"## {section}")
        names = [n for each in packages for n, at in others.items() if at.split(".")[1] == each]
        for name in sorted(names, key=lambda name: not name.startswith("Predictor")):
            parts += _entry(f"mwr.{name}", others.pop(name))
    if others:
        raise SystemExit(f"no section holds {', '.join(others)}: add its package to SECTIONS")
    parts += ["## Keywords", *(part for kind in OPTIONS for part in _keywords(kind))]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
