"""Whether a face lies on its side or its head.

The runtime turns such a face upright. A file searches only the upright photo, where the detector
often finds the face too, with landmarks that look right and are not. So the file flags it.
"""

import numpy as np

from mwr.faces.detection import UPRIGHT
from mwr.faces.detector_graph import Cells
from mwr.graphs.values import Value, concatenated

# A crop is looked at with this side, and this black margin.
_SIDE, _MARGIN = 48, 8


def may_be_turned(faces: Value) -> Value:
    """For each of the detector's rows."""
    return faces[:, 14] < UPRIGHT


def is_turned(images: Value, faces: Value, count: int) -> Value:
    """For that many faces: whether the detector is surer of its crop in another quarter turn."""
    planes = images.astype(np.float32).transpose(0, 3, 1, 2)
    small = planes.op("Resize", None, None, planes.whole([count, 3, _SIDE, _SIDE]), mode="linear")
    turns = [small[:, [2, 1, 0]].op("Pad", small.whole([0, 0, _MARGIN, _MARGIN] * 2))]
    backward = list(reversed(range(_SIDE + 2 * _MARGIN)))
    for _ in range(3):
        turns.append(turns[-1].transpose(0, 1, 3, 2)[:, :, backward])
    scores = Cells(concatenated(turns, 0), prefix="turned/").scores
    best = scores.sorted([1])[0].reshape(len(turns), count)
    return may_be_turned(faces) & ((best > best[0]).count(0) > 0)
