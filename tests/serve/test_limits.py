import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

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


def test_the_command_listens_on_loopback_and_finishes_its_requests_on_sigterm(bundle, pictures):
    command, image = [sys.executable, "-m", "mwr", "serve", bundle], pictures[0].read_bytes()
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            said = next(line for line in server.stderr if "Serving" in line)
            port = int(re.fullmatch(r"Serving at http://127.0.0.1:(\d+)/\n", said)[1])
            assert "cannot listen" in refusal("serve", bundle, "--port", port)
            line = begin(port, len(image), image[:10])
            assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
            server.send_signal(signal.SIGTERM)

            def closed():
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port))

            soon(closed)
            line.sendall(image[10:])
            assert (status(line), server.wait(20)) == (200, 0)
        finally:
            server.kill()
