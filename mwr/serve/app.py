"""The routes."""

import hmac
import json
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from mwr.bundle.info import bundle_info
from mwr.errors import ImageError, InputError, OverloadedError, first_line
from mwr.runtime.batcher import Batcher
from mwr.runtime.predictor import Predictor
from mwr.serve import schema
from mwr.serve.limits import Limits
from mwr.serve.metrics import CountRequests, Metrics
from mwr.serve.predicting import RETRY, Predicting
from mwr.serve.references import ReferencePictures
from mwr.serve.uploads import Uploads
from mwr.version import __version__

_PAGE = Path(__file__).parent / "page"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_CLIENT_LEFT = 499
"""No one reads this status but the metrics. It is nginx's number for the same thing."""


def make_app(
    model: Predictor, limits: Limits, images: Path | None, key: str | None, stack: ExitStack
) -> FastAPI:
    """The app takes over what `stack` would close."""
    metrics, pictures = Metrics(model.manifest), ReferencePictures(model, images)
    about = _about(model, limits, pictures)
    batcher = Batcher(
        model,
        max_queue=limits.max_queue,
        max_pixels=limits.max_pixels,
        on_batch=metrics.batches.observe,
    )
    stack.enter_context(batcher)
    metrics.queue.set_function(lambda: batcher.waiting)
    predicting = Predicting(batcher, Uploads(limits), metrics, images is not None)
    close = stack.pop_all().close

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        close()

    # FastAPI's own schema route takes no key, and its docs pages load from another host.
    app = FastAPI(title="mwr-deploy", version=__version__, openapi_url=None, lifespan=lifespan)
    app.state.batcher, app.state.metrics, app.state.close = batcher, metrics, close
    app.add_middleware(CountRequests, metrics=metrics)
    _explain_errors(app)
    keyed = [Depends(_key_check(key))] if key else []

    @app.post(
        "/predict",
        dependencies=keyed,
        response_model=schema.Predictions,
        responses=schema.PROBLEMS,
        openapi_extra={"requestBody": schema.BODY},
    )
    async def predict(
        request: Request, faces: bool = False, aligned: bool = False, trace: bool = False
    ) -> Response:
        """Rank the image in the body, or each multipart `file`."""
        return _json({"predictions": await predicting.rows(request, faces, aligned, trace)})

    @app.get("/health", responses={503: schema.PROBLEMS[503]})
    async def health() -> dict[str, str]:
        """503 if the last batch failed in the backend."""
        if batcher.failure:
            raise HTTPException(503, f"the backend has failed: {first_line(batcher.failure)}")
        return {"status": "ok"}

    @app.get("/info", dependencies=keyed)
    async def info() -> Response:
        """What the bundle holds, what runs it, and the server's limits."""
        return _json(about)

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
    async def openapi(request: Request) -> Response:
        return _json(app.openapi() | {"servers": [{"url": request.scope.get("root_path") or "/"}]})

    for path in _PAGE.iterdir():
        if path.suffix in _TYPES:
            route = "/" if path.name == "index.html" else f"/page/{path.name}"
            app.get(route, include_in_schema=False)(_static(path))
    return app


def _json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, as `mwr predict` writes it, which can hold any file's name."""
    return Response(json.dumps(content), status, headers, "application/json")


def _about(model: Predictor, limits: Limits, pictures: ReferencePictures) -> Any:
    about = {
        "mwr-deploy": __version__,
        "name": model.bundle.path.stem,
        "bundle": bundle_info(model.bundle),
        "setup": asdict(model.setup),
        "limits": asdict(limits),
        "reference_pictures": len(pictures),
    }
    return msgspec.to_builtins(about)


def _static(path: Path) -> Callable[[], Any]:
    content = path.read_bytes()

    async def page() -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=_TYPES[path.suffix])

    return page


def _key_check(key: str) -> Callable[..., Any]:
    Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

    async def check(request: Request, bearer: Bearer) -> None:
        given = (bearer.credentials if bearer else "", request.headers.get("x-api-key", ""))
        if not any(hmac.compare_digest(each.encode("latin-1"), key.encode()) for each in given):
            problem = "send the server's API key, as 'Authorization: Bearer KEY'"
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})

    return check


def _explain_errors(app: FastAPI) -> None:
    """Every error is a `detail` of one sentence."""

    @app.exception_handler(OverloadedError)
    async def overloaded(_: Request, error: OverloadedError) -> Response:
        return _json({"detail": str(error)}, 503, RETRY)

    @app.exception_handler(ImageError)
    async def lost_picture(_: Request, error: ImageError) -> Response:
        return _json({"detail": str(error)}, 404)

    @app.exception_handler(InputError)
    async def wrong_option(_: Request, error: InputError) -> Response:
        return _json({"detail": str(error)}, 422)

    @app.exception_handler(ClientDisconnect)
    async def left(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=_CLIENT_LEFT)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _json({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 422)
