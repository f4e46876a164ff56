"""The page of `examples/web` in Chromium, with a photo as its camera."""

import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import av
from PIL import Image
from playwright.sync_api import Page, sync_playwright

EXAMPLES = Path(__file__).parent.parent / "examples"
_FLAGS = (
    *("--disable-quic", "--disable-background-networking"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
)
_CAMERA_FPS = 60  # At 30, the camera would set the page's rate.
_SOFTWARE_ADAPTER = ("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader")


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def installed(example: str, folder: Path) -> Path:
    """A copy of an example in JavaScript, with its packages."""
    skipped = shutil.ignore_patterns("node_modules")
    shutil.copytree(EXAMPLES / example, folder, ignore=skipped, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--no-audit"], cwd=folder, check=True)
    return folder


@contextmanager
def browsing(site: Path, camera: Image.Image, webgpu: bool = False) -> Iterator[tuple[Page, str]]:
    """An empty page, and the address at which that folder is served."""
    with av.open(str(video := site / "camera.y4m"), "w") as file:
        stream: Any = file.add_stream("wrapped_avframe", rate=_CAMERA_FPS)
        (stream.width, stream.height), stream.pix_fmt = camera.size, "yuv420p"
        file.mux(stream.encode(av.VideoFrame.from_image(camera)))
    flags = [*_FLAGS, f"--use-file-for-fake-video-capture={video}"]
    flags += _SOFTWARE_ADAPTER if webgpu else ["--disable-gpu"]
    handler = partial(_QuietHandler, directory=str(site))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            path = shutil.which("chromium")
            with playwright.chromium.launch(executable_path=path, args=flags) as browser:
                yield browser.new_page(), f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
