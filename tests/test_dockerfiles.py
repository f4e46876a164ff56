import json
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("name", ["Dockerfile", "Dockerfile.gpu"])
@pytest.mark.parametrize("status", [200, 503])
def test_the_health_check_asks_the_server_and_no_proxy(name, status):
    class Health(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/health" else 404)
            self.end_headers()

    line = re.search(r"(?m)^HEALTHCHECK .*CMD (.*)", (ROOT / name).read_text())[1]
    with HTTPServer(("127.0.0.1", 0), Health) as server, socket.socket() as dead:
        threading.Thread(target=server.handle_request, daemon=True).start()
        dead.bind(("127.0.0.1", 0))
        proxy = {"HTTP_PROXY": f"http://127.0.0.1:{dead.getsockname()[1]}"}
        assert "//127.0.0.1:8000/" in line
        _, *arguments = json.loads(line.replace(":8000/", f":{server.server_port}/"))
        done = subprocess.run([sys.executable, *arguments], env=proxy, capture_output=True)
    assert (done.returncode == 0, b"503" in done.stderr) == (status == 200, status == 503)
