"""What a search for faces can be told. Checking it needs no OpenCV."""

from mwr.errors import InputError

MIN_SCORE = 0.6


def check_face_options(min_score: float, min_face: int) -> None:
    # Below this the detector finds a face at almost every place.
    if not 0.1 <= min_score <= 1:
        raise InputError(f"the least score of a face is from 0.1 to 1, not {min_score}")
    if not min_face >= 0:
        raise InputError(f"the least side of a face is 0 pixels or more, not {min_face}")
