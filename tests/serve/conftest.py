import json
import socket
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import uvicorn

from mwr.serve import create_app


@contextmanager
def running(app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, http="h11", log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                client.app = app
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def served(monkeypatch):
    """`served(model, **options)` is a client of a real server on loopback."""
    monkeypatch.delenv("MWR_API_KEY", raising=False)
    with ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(running(create_app(*given, **options)))


def edited(bundle, method=None, **fields):
    manifest = json.loads((bundle / "manifest.json").read_text()) | fields
    manifest["method"] |= method or {}
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    return bundle
