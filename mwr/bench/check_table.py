"""The result of `check`, for reading."""

from typing import Any

from mwr.data.text import printable, table_of


def check_text(result: dict[str, Any]) -> str:
    rows = [
        row | {"agrees": "yes" if row["agrees"] else "NO", "batch": row.get("batches", [None])[-1]}
        for row in result["results"]
    ]
    versions = {name: result[name] for name in ("mwr-deploy", "python")}
    for row in rows:
        versions |= row.get("versions", {})
    lines = [
        "; ".join(dict.fromkeys(row.get("hardware", row["detail"]) for row in rows)),
        ", ".join(map(" ".join, versions.items())),
        f"{result['images']} images, of which {result['made_up_images']} are made up\n",
        table_of(
            rows,
            backend="backend",
            device="device",
            cuda_layer="CUDA layer",
            precision="precision",
            agrees="agrees",
            same_ranks="same rank %",
            same_as_exact=f"same as {result['most_exact']} %",
            shift_from_exact="mean shift",
            fps="fps alone",
            batch="batch",
            batch_fps="fps in it",
        ),
        "",
    ]
    for verdict, key, own in (("Failed", "error", rows), ("Skipped", "reason", result["skipped"])):
        for row in (row for row in own if key in row):
            which = (row[name] for name in ("backend", "device", "cuda_layer", "precision"))
            lines.append(printable(f"{verdict} {', '.join(filter(None, which))}: {row[key]}"))
    return "\n".join(lines).rstrip()
