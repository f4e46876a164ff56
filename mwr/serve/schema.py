"""What `/openapi.json` says of `/predict`. The fields are those of `Prediction`."""

from typing import Any

from pydantic import BaseModel, Field, create_model

from mwr.batch.rows import ROW_TYPES

_FIELDS: dict[str, Any] = {name: (hint | None, None) for name, hint in ROW_TYPES.items()}
# A chance that is withheld is null.
for _prefix in ("", "track_"):
    _FIELDS[f"{_prefix}at_least"] = dict[str, float | None] | None, None
    _FIELDS[f"{_prefix}probabilities"] = list[float | None] | None, None
_FIELDS["source"] = str, ...
Row = create_model("Row", **_FIELDS)


class Parameters(BaseModel, extra="forbid"):
    faces: bool = Field(False, description="Find and rank each face, whatever the bundle is for.")
    aligned: bool = Field(False, description="The images are aligned crops: look for no faces.")
    trace: bool = Field(False, description="Add each step of the walk.")
    at_least: list[str] = Field([], description="Add the chance of each of these ranks or more.")
    probabilities: bool = Field(False, description="Add the probability of each rank in `/info`.")
    picture: bool = Field(False, description="For one image: add it to the reply, as it was read.")


class Picture(BaseModel):
    """An image as it was read. Boxes are in its full size, and the JPEG may be smaller."""

    width: int
    height: int
    uri: str = Field(description="A `data:` URI of an upright JPEG.")


class Predictions(BaseModel):
    """A row for each image, or for each face. Fields that do not apply are left out."""

    predictions: list[Row]  # type: ignore[valid-type]
    pictures: list[Picture] | None = Field(None, description="With `picture`: one for each frame.")


class Problem(BaseModel):
    detail: str


_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": {"type": "array", "items": _FILE}}}
_TEXT = {"type": "string", "description": "A file in base64, or a `data:` URI of that."}
_JSON = {
    "oneOf": [
        {"type": "object", "properties": {key: kind}, "required": [key]}
        for key, kind in (("image", _TEXT), ("images", {"type": "array", "items": _TEXT}))
    ]
}
BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": _FORM},
        "application/json": {"schema": _JSON},
    },
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "The body was lost, or its form or JSON cannot be read",
        401: "The API key is missing or wrong",
        403: "The page of a site that is not allowed sent the request",
        408: "The body did not arrive in time",
        413: "The body is too large, or has too many faces",
        422: "No image can be read, or a parameter is wrong or unknown",
        501: "The server cannot find faces",
        503: "The server is overloaded or stopping, or its backend has failed",
    }.items()
}
