"""What `/openapi.json` says of `/predict`. The fields are those of `Prediction`."""

from typing import Any

from pydantic import BaseModel, create_model

from mwr.batch.rows import ROW_TYPES

_FIELDS: dict[str, Any] = {name: (hint | None, None) for name, hint in ROW_TYPES.items()}
_FIELDS["source"] = str, ...
Row = create_model("Row", **_FIELDS)


class Predictions(BaseModel):
    """A row for each image, or for each face. Fields that do not apply are left out."""

    predictions: list[Row]  # type: ignore[valid-type]


class Problem(BaseModel):
    detail: str


_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": {"type": "array", "items": _FILE}}}
BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": _FORM},
    },
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        400: "The form cannot be read",
        401: "The API key is missing or wrong",
        408: "The body did not arrive in time",
        413: "The body is too large",
        422: "No image can be read, or an option is wrong",
        501: "The server cannot find faces",
        503: "The server is overloaded, or its backend has failed",
    }.items()
}
