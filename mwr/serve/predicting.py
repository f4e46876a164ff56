"""`POST /predict`: from a request to the rows of `mwr predict`."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from mwr.batch.rows import Row, error_rows, picture_rows
from mwr.errors import ImageError, InputError, MissingExtraError, MWRError, first_line
from mwr.runtime.batcher import Batcher
from mwr.runtime.results.prediction import Prediction
from mwr.serve.metrics import Metrics
from mwr.serve.previews import Previews
from mwr.serve.problems import RETRY
from mwr.serve.schema import Parameters
from mwr.serve.uploads import Uploads
from mwr.serve.wording import for_client

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predicting:
    batcher: Batcher
    uploads: Uploads
    previews: Previews
    metrics: Metrics
    names_references: bool

    async def reply(self, request: Request, asked: Parameters) -> dict[str, Any]:
        faces = self.batcher.model.finds_faces(asked.faces, asked.aligned)
        self.batcher.check_room()  # Before the body is read, so that a refusal costs little.
        async with self.uploads.read(request) as files:
            if asked.picture and len(files) > 1:
                raise InputError(f"picture: it is for one image, and the request has {len(files)}")
            names, images = zip(*files, strict=True)
            futures = self.batcher.submit_all(
                images, faces=faces, frames=True, **asked.model_dump(exclude={"faces", "picture"})
            )
            results = await _unless_client_leaves(request, futures)
            reply: dict[str, Any] = {"predictions": self._rows(names, results, faces)}
            if asked.picture:
                reply["pictures"] = await self.previews.of(images[0], len(results[0]))
        return reply

    def _rows(self, names: Sequence[str], results: list[Any], faces: bool) -> list[Row]:
        rows = [
            row
            for name, found in zip(names, results, strict=True)
            for row in self._rows_of(name, found, faces)
        ]
        if all("error" in row for row in rows):
            several = f"none of the {len(rows)} images can be read. {names[0]}: " * (len(rows) > 1)
            raise HTTPException(422, several + rows[0]["error"])
        return rows

    def _rows_of(
        self, name: str, found: list[list[Prediction]] | BaseException, faces: bool
    ) -> list[Row]:
        if isinstance(found, ImageError):
            self.metrics.errors.labels("image").inc()
            return error_rows(name, ImageError(for_client(found)))
        if isinstance(found, InputError):
            raise HTTPException(413, str(found))
        if isinstance(found, MissingExtraError):
            raise HTTPException(501, str(found))
        if isinstance(found, BaseException):
            log.error(
                "A request failed: %s",
                found,
                exc_info=None if isinstance(found, MWRError) else found,
            )
            raise HTTPException(503, f"the backend has failed: {first_line(found)}", RETRY)
        rows = []
        for frame, own in enumerate(found):
            self.metrics.ranked(own)
            place: Row = {"source": name} | ({"frame": frame} if len(found) > 1 else {})
            rows += picture_rows(place, own, faces)
        if not self.names_references:
            for row in filter(lambda row: "trace" in row, rows):
                row["trace"] = [s | {"lower_file": "", "upper_file": ""} for s in row["trace"]]
                row["nearest"] = [each | {"file": None} for each in row["nearest"]]
        return rows


async def _unless_client_leaves(request: Request, futures: "list[Future[Any]]") -> list[Any]:
    """Each future's result or error. Work that nobody waits for any more is cancelled."""
    results = asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
    # After the body, all that can arrive is word that the client has left.
    gone = asyncio.ensure_future(request.receive())
    try:
        both: list[asyncio.Future[Any]] = [results, gone]
        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
    finally:
        gone.cancel()
        if left := not results.done():
            for future in futures:
                future.cancel()
    if left:
        raise ClientDisconnect
    return results.result()
