import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.data.images.test_loading import saved
from tests.runtime.test_batcher import crowd
from tests.serve.test_app import metrics
from tests.support import held_back, refusal, soon


def begin(port, length, sent=b"", more=""):
    """A request of which only a part has been sent."""
    line = socket.create_connection(("127.0.0.1", port), timeout=20)
    size = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    line.sendall(f"POST /predict HTTP/1.1\r\nHost: here\r\n{more}{size}\r\n\r\n".encode() + sent)
    return line


def status(line):
    with line:
        return int(line.recv(4096).split()[1])


def test_a_large_body_is_refused_before_it_has_arrived(served, model):
    port = served(model, max_body=1000).base_url.port
    assert status(begin(port, 1001)) == 413
    assert status(begin(port, None, b"800\r\n" + bytes(0x800))) == 413


def test_a_client_that_stalls_holds_nothing_up(served, model, pictures):
    client = served(model, max_queue=1, timeout=1)
    stalled = [begin(client.base_url.port, 500, b"x") for _ in range(20)]
    assert client.post("/predict", content=pictures[0].read_bytes()).is_success
    assert {status(line) for line in stalled} == {408}


def test_all_bodies_together_are_bounded(served, model):
    client = served(model, max_body=1000)
    lines = [begin(client.base_url.port, 1000, bytes(999)) for _ in range(8)]
    soon(lambda: client.post("/predict", content=bytes(100)).status_code == 503)
    for line in lines:
        line.close()
    soon(lambda: client.post("/predict", content=bytes(1000)).status_code == 422)


def test_a_client_that_leaves_is_not_waited_for(served, model, pictures):
    client, image = served(model), pictures[0].read_bytes()
    with held_back(model) as busy:
        with begin(client.base_url.port, len(image), image):
            assert busy.wait(10)
        soon(lambda: ("mwr_requests_total", "/predict", "499") in metrics(client))
    assert client.post("/predict", content=image).is_success


def test_overload_is_shed_and_passes(served, model, pictures):
    client = served(model, max_queue=8)

    def post(path):
        return client.post("/predict", content=path.read_bytes())

    with ThreadPoolExecutor(8) as pool:
        with held_back(model):
            replies = pool.map(post, pictures[::5])
            soon(lambda: client.app.state.batcher.waiting == 8)
            refused = post(pictures[0])
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert client.get("/health").is_success
        ranks = [reply.json()["predictions"][0]["rank"] for reply in replies]
    assert ranks == [each.rank for each in model.predict_batch(pictures[::5])]
    assert post(pictures[0]).is_success


def test_a_request_has_a_limit_on_its_faces(served, model):
    client, photo = served(model, max_faces=3), saved(crowd(2), "PNG")
    assert client.post("/predict?faces=true", content=photo).is_success
    reply = client.post("/predict?faces=true", files=[("file", photo)] * 2)
    assert reply.status_code == 413 and "limit of 3 faces" in reply.text
    assert client.get("/health").is_success


# The command, on a device that takes a fifth of a second for a batch.
SLOW = """
import time
from mwr.cli import main
from mwr.runtime.backends.host import HostBackend
load = HostBackend.load
HostBackend.load = lambda *given: time.sleep(0.2) or load(*given)
main()
"""


@contextmanager
def command(*arguments):
    program = [sys.executable, "-c", SLOW, "serve", *map(str, arguments), "--port=0"]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr if "Serving" in line)
            yield server, int(re.fullmatch(r"Serving at http://127.0.0.1:(\d+)/\n", said)[1])
        finally:
            server.kill()


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port))


def test_the_command_listens_on_loopback_and_finishes_its_requests_on_sigterm(bundle, pictures):
    image = pictures[0].read_bytes()
    with command(bundle) as (server, port):
        assert "cannot listen" in refusal("serve", bundle, "--port", port)
        line = begin(port, len(image), image[:10])
        assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        server.send_signal(signal.SIGTERM)
        soon(lambda: is_closed(port))
        line.sendall(image[10:])
        assert (status(line), server.wait(20)) == (200, 0)


@pytest.mark.parametrize(
    ("grace", "signals"), [(0.5, [signal.SIGTERM]), (60, [signal.SIGINT, signal.SIGINT])]
)
def test_a_backlog_that_cannot_be_finished_gets_503(bundle, pictures, grace, signals):
    image = pictures[0].read_bytes()
    with command(bundle, "--max-batch=1", "--grace", grace) as (server, port):
        lines = [begin(port, len(image), image) for _ in range(60)]
        lines.append(begin(port, len(image), image[:10]))
        assert status(lines[0]) == 200
        for each in signals:
            server.send_signal(each)
            soon(lambda: is_closed(port))
        *ranked, stalled = map(status, lines[1:])
        assert (set(ranked) | {200}, stalled, server.wait(10)) == ({200, 503}, 503, 0)
        assert "Traceback" not in server.stderr.read()
