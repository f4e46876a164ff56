"""Hold every pass of an encoder's stream to the probe, by the launches that requests will use."""

from collections.abc import Sequence

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.method.arrays import Array
from mwr.runtime.backends.cuda.encoder_stream import EncoderStream, Pass
from mwr.runtime.backends.cuda.loader import Slot
from mwr.runtime.backends.probe import Outputs, Probe, joined


def probe_stream(
    stream: EncoderStream, probe: Probe, images: Pixels, slots: Sequence[Slot]
) -> None:
    """`images` are the probe's, enough to fill a slot."""
    encoder, most = stream.plan.encoder, stream.plan.sizes[-1]
    singly = []
    for image in images[:most]:
        stream.send(slots[0].images, image)
        singly.append(_run(stream, stream.direct[0][1]))
        if len(singly) == 1:
            probe.check_stored(encoder, singly[0])
    expected = joined(singly)

    def check(each: Pass, rows: Array) -> None:
        stream.clear()
        probe.check(encoder, _run(stream, each), {k: v[rows] for k, v in expected.items()})

    for index, slot in enumerate(slots):
        if stream.from_host:
            slot.pinned[0] = images[most - 1]
            stream.send(slot.images, np.zeros_like(images[0]))
            check(stream.from_host[index], np.array([most - 1]))
        stream.send(slot.images, images)
        for size, each in stream.direct[index].items():
            check(each, np.arange(size))
        for size, passes in stream.gathered[index].items():
            for each in passes:
                each.rows[:size] = most - 1 - np.arange(size)
                check(each, each.rows[:size])
    _probe_heads(stream, probe)


def _run(stream: EncoderStream, each: Pass) -> Outputs:
    for table in each.outputs.values():
        table[:] = -1
    each.launch()
    stream.cuda.wait(stream.stream)
    return {key: table.copy() for key, table in each.outputs.items()}


def _probe_heads(stream: EncoderStream, probe: Probe) -> None:
    for size in stream.plan.sizes[1:]:
        features = probe.features(size)
        singly = joined([stream.run_heads(row[None]) for row in features])
        probe.check(stream.plan.encoder, stream.run_heads(features), singly)
