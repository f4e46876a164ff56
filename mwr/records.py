"""Dataclasses from JSON, with each value held to its declared type."""

import dataclasses
import types
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
_hints: dict[type, dict[str, Any]] = {}


def from_json(kind: type[T], data: Any) -> T:
    """Raises TypeError or ValueError where `data` has another shape."""
    return cast(T, _convert(kind, data))


def _convert(kind: Any, data: Any) -> Any:
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any:
        return data
    if origin is types.UnionType:
        return None if data is None else _convert(args[0], data)
    if origin is tuple:
        items = _convert(list, data)
        kinds = [args[0]] * len(items) if args[-1] is ... else args
        return tuple(_convert(k, item) for k, item in zip(kinds, items, strict=True))
    if origin is dict:
        return {key: _convert(args[1], item) for key, item in _convert(dict, data).items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        if kind not in _hints:
            _hints[kind] = get_type_hints(kind)
        hints, fields = _hints[kind], _convert(dict, data)
        return kind(**{key: _convert(hints[key], fields[key]) for key in hints if key in fields})
    if not isinstance(data, (int, float) if kind is float else kind):
        raise TypeError(f"expected {kind.__name__}, found {str(data)[:40]!r}")
    return data
