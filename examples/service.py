"""A web service that ranks uploaded images, and batches the requests that arrive together.

pip install fastapi python-multipart uvicorn
python examples/service.py models/utkface-mobilenet.mwr
curl -F image=@face.jpg http://127.0.0.1:8000/rank
"""

import argparse
import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, UploadFile

from mwr import ImageError, Prediction, Predictor

MAX_UPLOAD = 20_000_000
MAX_WAITING = 256


class Batcher:
    """The requests that arrive during one batch make the next, so a lone one never waits."""

    def __init__(self, model: Predictor) -> None:
        self.model = model
        self.waiting: asyncio.Queue[tuple[bytes, asyncio.Future[Prediction]]]
        self.waiting = asyncio.Queue(MAX_WAITING)
        self.counts = {"images": 0, "batches": 0}

    async def rank(self, image: bytes) -> Prediction:
        answer: asyncio.Future[Prediction] = asyncio.get_running_loop().create_future()
        self.waiting.put_nowait((image, answer))
        return await answer

    async def work(self) -> None:
        while True:
            batch = [await self.waiting.get()]
            while len(batch) < self.model.max_batch and not self.waiting.empty():
                batch.append(self.waiting.get_nowait())
            results = await asyncio.to_thread(self._predict, [image for image, _ in batch])
            self.counts["images"] += len(batch)
            self.counts["batches"] += 1
            for (_, answer), result in zip(batch, results, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)

    def _predict(self, images: list[bytes]) -> list[Prediction | Exception]:
        try:
            # An unreadable image yields its error, and the rest of its batch is ranked.
            return list(self.model.predict_stream(images))
        except Exception as error:
            return [error] * len(images)


def make_app(model: Predictor) -> FastAPI:
    batcher = Batcher(model)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker = asyncio.create_task(batcher.work())
        yield
        worker.cancel()

    app = FastAPI(title="MWR", lifespan=lifespan)

    @app.post("/rank")
    async def rank(image: UploadFile) -> dict[str, Any]:
        content = await image.read(MAX_UPLOAD + 1)
        if len(content) > MAX_UPLOAD:
            raise HTTPException(413, f"an image has at most {MAX_UPLOAD} bytes")
        try:
            return (await batcher.rank(content)).as_dict()
        except ImageError as error:
            raise HTTPException(422, str(error)) from error
        except asyncio.QueueFull as error:
            raise HTTPException(503, "too many images are waiting: try again") from error

    @app.get("/counts")
    async def counts() -> dict[str, int]:
        return batcher.counts

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a bundle over HTTP.")
    parser.add_argument("bundle")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    with Predictor(given.bundle) as model:
        uvicorn.run(make_app(model), host=given.host, port=given.port)


if __name__ == "__main__":
    main()
