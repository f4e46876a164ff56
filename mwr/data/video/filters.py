"""Decoded frames as a player shows them. FFmpeg's filters do the work."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import av
import numpy as np

from mwr.data.images.decoding import check_size
from mwr.data.video.yuv import FORMATS, YuvFrame

# FFmpeg's numbers for the curves of PQ and HLG, and for the primaries of BT.2020 and P3.
_HDR, _WIDE_GAMUT = (16, 18), (9, 11, 12)
_DEINTERLACE = "bwdif=mode=send_frame:deint=interlaced"

Shown = tuple[int, float, YuvFrame]
"""A frame's number, its timestamp and its picture."""


class Presenter:
    """Most frames need no filter. A stream can change as it goes, and then so do its filters."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._interlaced = stream, False
        self._first_shape = stream.codec_context.sample_aspect_ratio

    def show(self, frames: Iterable[tuple[float, Any]], every: int) -> Iterator[Shown]:
        runs = groupby(enumerate(frames), lambda each: self._needs(each[1][1]))
        for (filters, *_), run in runs:
            # Deinterlacing looks at the frames before and after.
            some = ((n, *each) for n, each in run if n % every == 0 or _DEINTERLACE in filters)
            for number, seconds, frame in _filtered(some, filters) if filters else some:
                if number % every == 0:
                    yield number, seconds, YuvFrame(frame)

    def _needs(self, frame: Any) -> tuple[Any, ...]:
        """The frame's filters, and all that they are set up for."""
        self._interlaced |= bool(frame.interlaced_frame)
        filters, scaling = [_DEINTERLACE] * self._interlaced, []
        # A container can overrule the shape of the pixels, and a broadcast can change it.
        shape = self._stream.codec_context.sample_aspect_ratio
        shape = self._stream.sample_aspect_ratio if shape == self._first_shape else shape
        if shape and abs(shape - 1) > 0.005:
            check_size(width := 2 * round(frame.width * shape / 2), frame.height)
            scaling.append(f"w={width}:h={frame.height}")
        if frame.color_trc in _HDR or frame.color_primaries in _WIDE_GAMUT:
            scaling.append("out_transfer=bt709:out_primaries=bt709:out_color_matrix=bt709")
        filters += [f"scale={':'.join(scaling)}"] * bool(scaling) + _turns(frame)
        if filters or frame.format.name not in FORMATS:
            filters.append(f"format={FORMATS[0]}")
        colours = frame.colorspace, frame.color_range
        return filters, frame.width, frame.height, frame.format.name, colours


def _turns(frame: Any) -> list[str]:
    """For the display matrix, which can turn a frame and mirror it."""
    if (data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    (x_of_x, y_of_x), (x_of_y, y_of_y) = np.frombuffer(data, np.int32).reshape(3, 3)[:2, :2]
    swapped = bool(abs(y_of_x) > abs(x_of_x))
    across, down = (int(n) < 0 for n in ((x_of_y, y_of_x) if swapped else (x_of_x, y_of_y)))
    # Without the copy, a flipped frame's rows would run backward through memory.
    return ["transpose=cclock_flip"] * swapped + ["hflip"] * across + ["vflip", "copy"] * down


def _filtered(
    frames: Iterable[tuple[int, float, Any]], filters: list[str]
) -> Iterator[tuple[int, float, Any]]:
    graph, waiting = av.filter.Graph(), deque[tuple[int, float]]()

    def ready() -> Iterator[tuple[int, float, Any]]:
        with suppress(av.BlockingIOError, av.EOFError):
            while waiting:
                frame = graph.pull()
                yield *waiting.popleft(), frame

    for count, (number, seconds, frame) in enumerate(frames):
        if not count:
            source = (
                f"buffer=video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:"
                f"time_base=1/25:colorspace={frame.colorspace}:range={frame.color_range}"
            )
            chain = (each.split("=", 1) for each in (source, *filters, "buffersink"))
            graph.link_nodes(*(graph.add(*each) for each in chain)).configure()
        waiting.append((number, seconds))
        graph.push(frame)
        yield from ready()
    if waiting:
        graph.push(None)
        yield from ready()
