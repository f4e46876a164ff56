"""Video files as people have them, made with PyAV."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

av = pytest.importorskip("av")
writes_rotation = pytest.mark.skipif(
    not hasattr(av.VideoStream, "set_display_rotation"),
    reason="this release of PyAV reads the flag, and cannot write it",
)


def write_clip(
    path, images, times=None, codec="libx264", sound=0, rotation=0, options=None, encoding=None
):
    """Ten frames a second, unless `times` has each frame's. `sound` is its length in seconds."""
    images = [Image.fromarray(each) if isinstance(each, np.ndarray) else each for each in images]
    tick = Fraction(1, 1000 if times else 10)
    with av.open(str(path), "w", options=options or {}) as file:
        quick = {"libx264": {"preset": "veryfast", "crf": "14"}}.get(codec, {"qmax": "3"})
        video = file.add_stream(codec, rate=10, options=quick | (encoding or {}))
        video.width, video.height, video.pix_fmt = *images[0].size, "yuv420p"
        video.codec_context.time_base = tick
        if rotation:
            video.set_display_rotation(rotation)
        audio = file.add_stream("aac", rate=8000, layout="mono") if sound else None
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(times[number] / tick) if times else number, tick
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if audio:
            samples = np.zeros((1, 8000 * sound), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux(audio.encode(silence) + audio.encode())
    return path


def trim(source, out, seconds):
    """Without encoding again: the frames before the new start stay, and the file hides them."""
    with av.open(str(source)) as whole, av.open(str(out), "w") as file:
        stream = file.add_stream_from_template(whole.streams.video[0])
        for packet in whole.demux(video=0):
            if packet.dts is not None:
                shift = round(seconds / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                file.mux(packet)
    return out


def scene(size, *placed):
    """A plain frame with pictures at some places. A later one hides an earlier one."""
    image = Image.new("RGB", size, (90, 100, 110))
    for picture, corner in placed:
        image.paste(picture, corner)
    return image
