"""The routes."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from mwr.errors import first_line
from mwr.runtime.batcher import Batcher
from mwr.runtime.predictor import Predictor
from mwr.serve import schema
from mwr.serve.about import NameModel, about
from mwr.serve.access import allow_origins, key_check
from mwr.serve.limits import Limits
from mwr.serve.metrics import CountRequests, Metrics
from mwr.serve.predicting import Predicting
from mwr.serve.previews import Previews
from mwr.serve.problems import explain_errors, json_reply
from mwr.serve.references import ReferencePictures
from mwr.serve.uploads import Uploads
from mwr.serve.wording import for_client
from mwr.version import __version__

_PAGE = Path(__file__).parent / "page"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def make_app(
    model: Predictor,
    limits: Limits,
    images: Path | None,
    key: str | None,
    origins: Sequence[str],
    stack: ExitStack,
) -> FastAPI:
    """The app takes over what `stack` would close."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        app.state.close()

    # FastAPI's own schema route takes no key, and its docs pages load from another host.
    app = FastAPI(title="mwr-deploy", version=__version__, openapi_url=None, lifespan=lifespan)
    check_key, check_origin = key_check(key), allow_origins(app, origins)
    keyed = [Depends(check_key)] if key else []
    metrics, pictures = Metrics(model.manifest), ReferencePictures(model, images)
    described = about(model, limits, len(pictures))
    app.add_middleware(NameModel, model=described["model"])
    app.add_middleware(CountRequests, metrics=metrics)
    explain_errors(app)

    batcher = Batcher(
        model,
        max_queue=limits.max_queue,
        max_pixels=limits.max_pixels,
        max_faces=limits.max_faces,
        on_batch=metrics.batches.observe,
    )
    stack.enter_context(batcher)
    metrics.queue.set_function(lambda: batcher.waiting)
    previews = stack.enter_context(closing(Previews(model.manifest.preprocessing)))
    predicting = Predicting(batcher, Uploads(limits), previews, metrics, images is not None)
    app.state.batcher, app.state.metrics, app.state.check_key = batcher, metrics, check_key
    app.state.for_client, app.state.close = for_client, stack.pop_all().close

    @app.post(
        "/predict",
        dependencies=[Depends(check_origin), *keyed],
        response_model=schema.Predictions,
        responses=schema.PROBLEMS,
        openapi_extra={"requestBody": schema.BODY},
    )
    async def predict(request: Request, asked: Annotated[schema.Parameters, Query()]) -> Response:
        """Rank the image in the body, each multipart `file`, or each image in the JSON."""
        return json_reply(await predicting.reply(request, asked))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", responses={503: schema.PROBLEMS[503]})
    async def health() -> dict[str, str]:
        """503 if the last batch failed in the backend."""
        if batcher.failure:
            raise HTTPException(503, f"the backend has failed: {first_line(batcher.failure)}")
        return {"status": "ok"}

    @app.get("/info", dependencies=keyed)
    async def info() -> Response:
        """What the bundle holds, what runs it, and the server's limits."""
        return json_reply(described)

    @app.get("/metrics", dependencies=keyed, response_class=Response)
    async def prometheus() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/reference", dependencies=keyed, response_class=Response)
    def reference(file: str, rank: float) -> Response:
        """A small JPEG of a reference that a trace names, if the server has `--images`."""
        if (picture := pictures.thumbnail(file, rank)) is None:
            raise HTTPException(404, "the server has no picture of such a reference")
        return Response(picture, media_type="image/jpeg")

    @app.get("/openapi.json", dependencies=keyed, include_in_schema=False)
    async def openapi() -> Response:
        # Relative to the schema's own address, since a proxy that strips a prefix need not tell.
        return json_reply(app.openapi() | {"servers": [{"url": "."}]})

    for path in _PAGE.iterdir():
        if path.suffix in _TYPES:
            route = "/" if path.name == "index.html" else f"/page/{path.name}"
            app.api_route(route, methods=["GET", "HEAD"], include_in_schema=False)(_static(path))
    return app


def _static(path: Path) -> Callable[[], Any]:
    content = path.read_bytes()

    async def page() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=_TYPES[path.suffix])

    return page
