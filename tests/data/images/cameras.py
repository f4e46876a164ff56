"""A network camera on loopback, which speaks as much RTSP as FFmpeg needs."""

import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from functools import partial

from tests.clips import av

SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=door\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\n"
    "a=rtpmap:96 H264/90000\r\na=control:video\r\n"
)


def _packets(frames):
    """Each unit of H.264 in one packet of RTP, framed for the RTSP connection."""
    codec, count = av.CodecContext.create("libx264", "w"), 0
    codec.width, codec.height, codec.pix_fmt = 32, 32, "yuv420p"
    codec.options = {"tune": "zerolatency"}
    for number in range(frames):
        frame = av.VideoFrame(32, 32, "yuv420p")
        for packet in codec.encode(frame):
            for unit in re.split(b"\0?\0\0\1", bytes(packet))[1:]:
                count += 1
                rtp = struct.pack("!BBHII", 0x80, 96, count, 9000 * number, 1) + unit
                yield struct.pack("!cBH", b"$", 0, len(rtp)) + rtp


def _talk(listener, frames, hang_up, tls):
    wrap = partial(tls.wrap_socket, server_side=True) if tls else lambda line: line
    # A client that distrusts it hangs up.
    with suppress(OSError), wrap(listener.accept()[0]) as line:
        while request := line.recv(4096).decode("latin-1"):
            if frames is None or not (number := re.search(r"CSeq: \d+", request)):
                continue
            body = SDP * request.startswith("DESCRIBE")
            head = f"RTSP/1.0 200 OK\r\n{number[0]}\r\nSession: 1\r\nContent-Length: {len(body)}"
            line.sendall(f"{head}\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n\r\n{body}".encode())
            if request.startswith("PLAY"):
                line.sendall(b"".join(_packets(frames)))
                if hang_up:
                    if tls:
                        line.unwrap()
                    return
                frames = None


@contextmanager
def camera(frames, hang_up=False, tls=None):
    """Its address. It falls silent after that many frames, and with None never says a word."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_talk, args=(listener, frames, hang_up, tls), daemon=True).start()
        yield f"rtsp{'s' * bool(tls)}://127.0.0.1:{listener.getsockname()[1]}/door"
