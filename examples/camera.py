"""Print the age of each face that a camera sees, frame by frame.

python examples/camera.py ages [CAMERA|VIDEO] [--detector FILE]
"""

import argparse
from contextlib import suppress

import cv2

from mwr import MWRError, Predictor


def watch(model: Predictor, source: str) -> None:
    camera = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source)
    if not camera.isOpened():
        raise SystemExit(f"{source} is no camera or video that OpenCV can open")
    try:
        number = 0
        while (frame := camera.read()[1]) is not None:
            faces = model.predict_faces(frame, bgr=True)  # OpenCV's frames are BGR.
            seen = ", ".join(f"{face.rank} at {face.box}" for face in faces)
            print(f"frame {number}: {seen or 'no face'}", flush=True)
            number += 1
    finally:
        camera.release()


def main() -> None:
    parser = argparse.ArgumentParser(description="Rank the faces that a camera sees.")
    parser.add_argument("bundle")
    parser.add_argument("source", nargs="?", default="0", help="A camera's number, or a video.")
    parser.add_argument("--detector", help="A YuNet file, in place of the built-in one.")
    given = parser.parse_args()
    try:
        with Predictor(given.bundle, detector=given.detector) as model, suppress(KeyboardInterrupt):
            watch(model, given.source)
    except MWRError as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()
