"""The results of `evaluate`, `bench` and `check`, for reading."""

from typing import Any

from mwr.text import printable, table

_NAMES = {
    "mae": "MAE",
    "mse": "MSE",
    "cs": "CS5 %",
    "accuracy": "exact %",
    "one_off": "one-off %",
    "epsilon_error": "eps-error",
    "coverage": "covered %",
    "interval_width": "width",
    "mae_interval": "MAE, 95%",
}


def _scores(title: str, parts: dict[str, dict[str, Any]]) -> str:
    keys = list(next(iter(parts.values())))
    header = [_NAMES.get(key, f"{key.upper()} %" if key.startswith("cs") else key) for key in keys]
    rows = [
        [name, *("{:.2f}-{:.2f}".format(*own[k]) if k == "mae_interval" else own[k] for k in keys)]
        for name, own in parts.items()
    ]
    return table([title, *header], rows)


def evaluation_text(result: dict[str, Any]) -> str:
    notes = [f"{result['converged']:.1f}% of the walks settled."]
    if "coverage" in result:
        notes.append(
            "Intervals cover {coverage:.1f}%, and are {interval_width:.1f} wide.".format(**result)
        )
    if "no_face" in result:
        notes.append(f"Images with no face, which are not scored: {result['no_face']}.")
    parts = [_scores(column, own) for column, own in result["by"].items()]
    return "\n\n".join([_scores("stage", result["stages"]), " ".join(notes), *parts])


def _columns(rows: list[dict[str, Any]], **columns: str) -> str:
    kept = {k: name for k, name in columns.items() if any(row.get(k) is not None for row in rows)}
    return table(list(kept.values()), [[row.get(key) for key in kept] for row in rows])


def benchmark_text(result: dict[str, Any]) -> str:
    ours = [row | row["ratios"] | row["stages_ms"] for row in result["results"]]
    rows = ours + result["baselines"]
    versions = {name: version for row in rows for name, version in row["versions"].items()}
    head = (
        f"{ours[0]['hardware']}; {', '.join(map(' '.join, versions.items()))}\n"
        f"{result['images']} {'made-up ' * result['made_up_images']}images, "
        f"{result['references']} references"
    )
    which = {"backend": "backend", "precision": "precision", "batch": "batch"}
    speeds = {"fps": "arrays fps", "stream_fps": "stream fps", "jpeg_fps": "JPEG fps"}
    speeds |= {"p50_ms": "p50 ms", "p99_ms": "p99 ms"}
    ratios = {name: f"x {name}" for name in ("plain", "tuned", "ceiling")}
    stages = {name: f"{name} ms" for name in ours[0]["stages_ms"]}
    costs = {"passes": "passes", "load_seconds": "load s", "device_mb": "device MB"}
    parts = [head, _columns(rows, **which, **speeds, **ratios)]
    parts.append("For each image:\n" + _columns(ours, **which, **stages, **costs))
    if agreement := result["agreement"]:
        names = {"name": f"beside {agreement[0]['against']}", "images": "images"}
        parts.append(
            _columns(agreement, **names, same_ranks="same rank %", mean_shift="mean shift")
        )
    if processes := result["processes"]:
        columns = {"images": "images", "seconds": "seconds", "peak_host_mb": "peak host MB"}
        parts.append("A whole mwr predict process:\n" + _columns(processes, **columns))
    return "\n\n".join(parts)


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
        _columns(
            rows,
            backend="backend",
            device="device",
            cuda_layer="CUDA layer",
            precision="precision",
            agrees="agrees",
            same_ranks="same rank %",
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
