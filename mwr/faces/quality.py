"""Whether a face's picture can give a sure answer, and if it cannot, why.

A crop is enlarged and filled up to the encoder's input, which hides how little there was. So a face
is also judged by what the detector saw of it. Each limit leaves out at most one in a hundred of the
faces in the validation lists of APPA-REAL and All-Age-Faces.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mwr.data.images.loading import Pixels
from mwr.data.images.pictures import Size
from mwr.data.images.preprocessing import FACE_TEMPLATE
from mwr.faces.alignment import similarity
from mwr.faces.looks import Detection

TEMPLATE = np.array(FACE_TEMPLATE) @ [1, 1j]
MIDDLE = (np.linspace(0.2, 0.8, 7) + 1j * np.linspace(0.2, 0.8, 7)[:, None]).ravel()
"""Places from the brows to the chin, in the template's square."""
THUMBNAIL, RIM, WHITE = 60, 6, 245
GREY = (0.299, 0.587, 0.114)
UNUSUAL = "unusual"
"""The doubt of a picture that is only unlike those which the model knows."""
_FULL_SIDE, _PROFILE, _SHARP = 96, 0.6, 0.8


class Pose(NamedTuple):
    side: Any
    """The shorter side of the face's box, in pixels."""
    outside: Any
    """The share of its middle that lies beyond the picture."""
    misfit: Any
    """How far its landmarks lie from the template's, as a share of the template's side."""
    yaw: Any
    """How far its nose lies beside the line from the eyes to the mouth, in lengths of that line."""


class Tone(NamedTuple):
    """Of the middle of a grey thumbnail of the crop."""

    brightness: Any
    white: Any
    """The share that is burnt out."""
    contrast: Any
    sharpness: Any
    """Its second differences beside its first, along the axis on which they are less."""


def faults(pose: Pose, tone: Tone) -> dict[str, Any]:
    """Each doubt, and whether it holds. The measures are numbers, or the `Value`s of a graph."""
    return {
        "small": pose.side < 38,
        "cut": pose.outside > 0.1,
        "dark": tone.brightness < 40,
        "bright": tone.white > 0.4,
        "turned": (pose.yaw > 0.36) | (pose.misfit > 0.1),
        "blurred": tone.sharpness < 0.53,
        "faded": tone.contrast < 9,
    }


def doubt(pose: Pose, tone: Tone) -> str | None:
    return next((word for word, holds in faults(pose, tone).items() if holds), None)


def clarity(pose: Pose) -> float:
    """From 0 to 1: how good a view it is, by its size, its turn and how much of it is there."""
    size, front = min(1, pose.side / _FULL_SIDE), max(0.1, 1 - pose.yaw / _PROFILE)
    return float(max(size * front * (1 - pose.outside), 0.01))


def weight(pose: Pose, tone: Tone) -> float:
    """How much a view counts in its track's result."""
    return clarity(pose) * float(min(max(tone.sharpness / _SHARP, 0.1), 1))


def vote(score: float, pose: Pose) -> float:
    """For being a face, or against. The back of a head gets a middling score, and its landmarks
    seldom lie as a face's do. A high score settles it.
    """
    return math.inf if score >= 0.87 else 1 if score >= 0.7 and pose.misfit <= 0.04 else -1


def pose_of(face: Detection, size: Size) -> Pose:
    factor, shift = similarity(points := face.landmarks, TEMPLATE)
    places, aligned = MIDDLE * factor + shift, (points - shift) / (factor or 1)
    inside = (abs(2 * places.real - size[0]) <= size[0]) & (
        abs(2 * places.imag - size[1]) <= size[1]
    )
    left, right, nose, *corners = aligned.tolist()
    eyes, mouth = (left + right) / 2, sum(corners) / 2
    misfit = float(np.linalg.norm(aligned - TEMPLATE)) / len(TEMPLATE) ** 0.5
    return Pose(
        min(face.size), 1 - inside.mean(), misfit, abs(((nose - eyes) / (mouth - eyes or 1)).imag)
    )


def tone_of(crop: Pixels) -> Tone:
    import cv2

    small = cv2.resize(crop, (THUMBNAIL, THUMBNAIL))[RIM:-RIM, RIM:-RIM]
    grey = small.astype(np.float32) @ np.array(GREY, np.float32)
    across, down = grey[:, 1:] - grey[:, :-1], grey[1:] - grey[:-1]
    pairs = (across, across[:, 1:] - across[:, :-1]), (down, down[1:] - down[:-1])
    sharpness = min(cv2.norm(second) / (cv2.norm(first) + 1) for first, second in pairs)
    mean, spread = cv2.meanStdDev(grey)
    return Tone(mean.item(), np.count_nonzero(grey > WHITE) / grey.size, spread.item(), sharpness)
