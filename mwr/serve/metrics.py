"""What `/metrics` tells Prometheus."""

import time
from collections.abc import Iterable

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mwr.bundle.manifest import Manifest
from mwr.runtime.results.prediction import Prediction

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_FAMILIARITIES = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1)
_MOST_RANK_BUCKETS = 24


class Metrics:
    """Each app has its own registry, so that a process can hold several."""

    def __init__(self, manifest: Manifest) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("mwr_requests", "Requests.", ["route", "status"], registry=own)
        self.errors = Counter(
            "mwr_errors", "Refused or failed requests, and bad images.", ["cause"], registry=own
        )
        self.seconds = Histogram(
            "mwr_request_seconds", "The latency.", ["route"], buckets=_SECONDS, registry=own
        )
        self.batches = Histogram(
            "mwr_batch_size", "Images in a batch.", buckets=[2**n for n in range(9)], registry=own
        )
        self.queue = Gauge("mwr_queue_images", "Images in work or waiting.", registry=own)
        self.ranks = Histogram("mwr_rank", "Ranks.", buckets=_rank_buckets(manifest), registry=own)
        self.familiarity = Histogram(
            "mwr_familiarity", "Familiarities.", buckets=_FAMILIARITIES, registry=own
        )

    def ranked(self, predictions: Iterable[Prediction]) -> None:
        for each in predictions:
            self.ranks.observe(each.rank)
            self.familiarity.observe(each.familiarity or 0)


def _rank_buckets(manifest: Manifest) -> list[float]:
    (lowest, highest), step = manifest.method.ranks, manifest.method.rank_step
    ranks = np.arange(highest, lowest - 1, -step)
    some = ranks[:: -(-len(ranks) // _MOST_RANK_BUCKETS)][::-1]
    return list(manifest.units.rank(some).tolist())


class CountRequests:
    """Middleware. A route is named by its pattern, so that no client can add labels."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, outer = time.perf_counter(), 500, scope.get("route")

        async def watch(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, watch)
        finally:
            route = "other" if scope.get("route") is outer else scope["route"].path
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
            if status >= 400:
                self._metrics.errors.labels(f"http_{status}").inc()
