"""A decoded frame as a player shows it. FFmpeg's filters do the work."""

from typing import Any

import av

from mwr.data.yuv import FORMATS, YuvFrame

_TURNS = {1: ["transpose=cclock"], 2: ["hflip", "vflip"], 3: ["transpose=clock"]}


class Presenter:
    """Most frames need no filter. A stream can change as it goes, and then so do its filters."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._key: object = None
        self._graph: Any = None

    def __call__(self, frame: Any) -> YuvFrame:
        filters = _TURNS.get(round(frame.rotation / 90) % 4, [])
        if not filters and frame.format.name in FORMATS:
            return YuvFrame(frame)
        key = filters, frame.width, frame.height, frame.format.name
        if key != self._key:
            self._key, self._graph = key, av.filter.Graph()
            source = self._graph.add_buffer(
                width=frame.width,
                height=frame.height,
                format=frame.format,
                time_base=frame.time_base,
            )
            chain = [
                each.split("=", 1) for each in (*filters, f"format={FORMATS[0]}", "buffersink")
            ]
            self._graph.link_nodes(source, *(self._graph.add(*each) for each in chain)).configure()
        self._graph.push(frame)
        return YuvFrame(self._graph.pull())
