"""A server that answers every request that it has taken, also when it is told to stop."""

import asyncio
import socket

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mwr.serve.problems import RETRY

_STOPPING = {"detail": "the server is stopping: try again shortly"}


class Server(uvicorn.Server):
    """uvicorn cancels the requests that outlast `grace`, and would answer them with 500."""

    def __init__(self, app: ASGIApp, grace: float) -> None:
        self._app = app
        config = uvicorn.Config(
            self._answer,
            interface="asgi3",
            # httptools drops the body of a request that offers HTTP/2, as Java's client does.
            http="h11",
            lifespan="off",
            log_level="error",
            access_log=False,
            timeout_graceful_shutdown=grace,  # type: ignore[arg-type]
        )
        super().__init__(config)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def watch(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await self._app(scope, receive, watch)
        except asyncio.CancelledError:
            if not begun:
                await JSONResponse(_STOPPING, 503, RETRY)(scope, receive, send)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        if late := set(self.server_state.tasks):
            if self.force_exit:  # A second Ctrl-C.
                for task in late:
                    task.cancel()
            await asyncio.wait(late, timeout=2)
