"""Branches and loops in a graph. Accelerators take neither."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import onnx

from mwr.graphs.values import Graph, Value


@contextmanager
def _subgraph(graph: Graph) -> Iterator[onnx.GraphProto]:
    """It gets the nodes that are added within the block."""
    body, before = onnx.GraphProto(name="body"), len(graph.nodes)
    yield body
    body.node.extend(graph.nodes[before:])
    del graph.nodes[before:]


def either(condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    """Only the branch that is chosen runs."""
    branches = {}
    for name, branch in (("then_branch", yes), ("else_branch", no)):
        with _subgraph(condition.graph) as body:
            result = branch().op("Identity")
            body.output.append(result.described())
        branches[name] = body
    return condition.op("If", dtype=result.dtype, **branches)


def for_each(rows: Value, work: Callable[[Value], Mapping[str, Value]]) -> dict[str, Value]:
    """The results of `work` for each row, in one more axis. With no rows they are empty."""
    graph, count = rows.graph, rows.shape[0]
    number = Value(graph, graph.new_name("number"), np.int64)
    going = Value(graph, graph.new_name("going"), bool)
    with _subgraph(graph) as body:
        results = {name: each.op("Identity") for name, each in work(rows[number]).items()}
        body.input.extend([number.described([]), going.described([])])
        body.output.append(going.op("Identity").described([]))
        body.output.extend(each.described() for each in results.values())
    dtypes = [each.dtype for each in results.values()]
    stacked = count.ops("Loop", dtypes, count.like(True, bool), body=body)
    return dict(zip(results, stacked, strict=True))
