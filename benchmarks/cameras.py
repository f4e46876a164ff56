"""Real cameras' servers on the loopback: mediamtx for RTSP, and one of our own for MJPEG."""

import itertools
import json
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import av


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


class Mediamtx:
    """It can be started again after `stop`, on the same port."""

    def __init__(self, folder: Path) -> None:
        self.port, self._settings = free_port(), folder / f"mediamtx-{id(self)}.yml"
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "paths": {"all_others": {}},
        }
        self._settings.write_text(json.dumps(settings))
        self._process: subprocess.Popen[bytes] | None = None

    def address(self, name: str) -> str:
        return f"rtsp://127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGCONT)
        else:
            self._process = subprocess.Popen(
                ["mediamtx", self._settings], stdout=subprocess.DEVNULL, cwd=self._settings.parent
            )

    def stall(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGSTOP)

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._process = None


def _publish(clip: Path, address: str, fps: int, stop: threading.Event, began: float) -> None:
    """Send the clip round and round without encoding it again, and connect anew after a failure.

    Frame N is due N / fps seconds after `began`, on the monotonic clock.
    """
    with av.open(str(clip)) as source:
        video = source.streams.video[0]
        packets = [(bytes(each), each.is_keyframe) for each in source.demux(video) if each.size]
        while not stop.wait(0.05):
            options = {"rtsp_transport": "tcp"}
            with suppress(av.FFmpegError), av.open(address, "w", "rtsp", options) as out:
                stream = out.add_stream_from_template(video)
                out.start_encoding()
                for number in itertools.count(max(0, round((time.monotonic() - began) * fps))):
                    if stop.wait(began + number / fps - time.monotonic()):
                        return
                    data, key = packets[number % len(packets)]
                    packet = av.Packet(data)
                    packet.stream, packet.is_keyframe = stream, key
                    packet.time_base, packet.pts, packet.dts = Fraction(1, fps), number, number
                    out.mux(packet)


@contextmanager
def publishing(clip: Path, address: str, fps: int, began: float) -> Iterator[None]:
    stop = threading.Event()
    threading.Thread(target=_publish, args=(clip, address, fps, stop, began), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


class Mjpeg:
    """It sends those JPEGs round and round."""

    def __init__(self, jpegs: Sequence[bytes], fps: int) -> None:
        self.port, self._jpegs, self._fps = free_port(), jpegs, fps
        self._server: ThreadingHTTPServer | None = None
        self._sending = threading.Event()

    def address(self, name: str) -> str:
        return f"http://127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        self._sending.set()
        if not self._server:
            methods = {"do_GET": lambda own: self._send(own), "log_message": lambda *_: None}
            handler = type("Handler", (BaseHTTPRequestHandler,), methods)
            self._server = ThreadingHTTPServer(("127.0.0.1", self.port), handler)
            threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stall(self) -> None:
        self._sending.clear()

    def stop(self) -> None:
        server, self._server = self._server, None
        self._sending.set()
        if server:
            server.shutdown()
            server.server_close()

    def _send(self, request: Any) -> None:
        head = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=next\r\n\r\n"
        part = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
        with suppress(OSError):
            for jpeg in itertools.cycle(self._jpegs):
                if not self._sending.wait() or request.server is not self._server:
                    return
                request.wfile.write(head + part % (len(jpeg), jpeg))
                head = b""
                time.sleep(1 / self._fps)
