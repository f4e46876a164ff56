"""A web service of your own, with the routes and the page of `mwr serve` under /mwr/.

pip install ".[cpu,serve]"
python examples/service.py ages
curl -F image=@face.jpg http://127.0.0.1:8000/rank
"""

import argparse
import asyncio
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, UploadFile
from fastapi.responses import RedirectResponse

import mwr

MAX_UPLOAD = 20_000_000


def make_app(model: mwr.Predictor) -> FastAPI:
    served = mwr.serve.create_app(model)
    # With $MWR_API_KEY set, your own routes ask for it too. FastAPI's schema route would not.
    app = FastAPI(dependencies=[Depends(served.state.check_key)], openapi_url=None)
    app.mount("/mwr", served)
    # A plain route needs no key. The page asks for it.
    app.add_route("/", RedirectResponse("mwr/"), ["GET"])  # type: ignore[arg-type]

    @app.post("/rank")
    async def rank(image: UploadFile, aligned: bool = False) -> dict[str, Any]:
        """A route of your own shares its batches with the mounted ones."""
        if (image.size or 0) > MAX_UPLOAD:
            raise HTTPException(413, f"an image has at most {MAX_UPLOAD} bytes")
        try:
            found: list[mwr.Prediction] = await asyncio.wrap_future(
                served.state.batcher.submit(await image.read(), aligned=aligned)
            )
        except (mwr.ImageError, mwr.OverloadedError) as error:
            status = 422 if isinstance(error, mwr.ImageError) else 503
            raise HTTPException(status, served.state.for_client(error)) from error
        return found[0].as_dict()

    @app.get("/counts")
    async def counts() -> dict[str, int]:
        read = served.state.metrics.registry.get_sample_value
        return {"images": read("mwr_batch_size_sum"), "batches": read("mwr_batch_size_count")}

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a bundle over HTTP.")
    parser.add_argument("bundle")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    with mwr.Predictor(given.bundle) as opened:
        # httptools, uvicorn's other parser, drops the body that Java's client sends.
        uvicorn.run(make_app(opened), host=given.host, port=given.port, http="h11")
