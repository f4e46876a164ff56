"""The names of earlier releases. Programs that use them keep working, without a warning."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
_KEYWORD = inspect.Parameter.KEYWORD_ONLY

MOVED = {
    "mwr.groups": "mwr.method.groups",
    "mwr.images": "mwr.data.images",
    "mwr.labels": "mwr.data.labels",
    "mwr.preprocessing": "mwr.data.preprocessing",
    "mwr.runtime.about": "mwr.runtime.info",
    "mwr.runtime.bundle": "mwr.bundle.reader",
    "mwr.runtime.faces": "mwr.faces.detection",
    "mwr.runtime.jobs": "mwr.batch.job",
    "mwr.runtime.jobs.cluster": "mwr.batch.cluster",
    "mwr.runtime.manifest": "mwr.bundle.manifest",
    "mwr.walk": "mwr.method.walk",
    "mwr.windows": "mwr.method.windows",
}


class OldModules:
    """An import hook that serves each module of `MOVED` with the names of its successor."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, cast(Any, self), is_package=True) if name in MOVED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(importlib.import_module(MOVED[module.__name__]))
        vars(module).update({name: names[name] for name in names if not name.startswith("_")})
        if module.__name__ == "mwr.runtime.jobs":
            vars(module)["predict"] = _printing(names["predict"])


def _printing(predict: Callable[..., Any]) -> Callable[..., Any]:
    """Under its old name, `predict` writes to stdout when it is given no file."""

    @functools.wraps(predict)
    def printing(*arguments: Any, out: Any = None, **keywords: Any) -> Any:
        return predict(*arguments, out=out or sys.stdout, **keywords)

    printing.__module__ = "mwr.runtime.jobs"  # Where pickle will look for it.
    return printing


def aliases(**names: str) -> Callable[[F], F]:
    """Give keyword arguments a second name: `@aliases(second="first")`."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for alias in names.keys() & keywords.keys():
                keywords[names[alias]] = keywords.pop(alias)
            return function(*arguments, **keywords)

        signature = inspect.signature(function)
        own = signature.parameters
        more = [own[names[each]].replace(name=each, kind=_KEYWORD) for each in names]
        parameters = sorted([*own.values(), *more], key=lambda parameter: parameter.kind)
        vars(call)["__signature__"] = signature.replace(parameters=parameters)
        return cast(F, call)

    return decorate
