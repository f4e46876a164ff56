"""The result of `bench`, for reading."""

from typing import Any

from mwr.text import table_of


def benchmark_text(result: dict[str, Any]) -> str:
    ours = [row | row["ratios"] | row["breakdown_ms"] for row in result["results"]]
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
    times = {name: f"{name} ms" for name in ours[0]["breakdown_ms"]}
    costs = {"probabilities_percent": "probabilities %"}
    costs |= {"passes": "passes", "load_seconds": "load s", "device_mb": "device MB"}
    parts = [head, table_of(rows, **which, **speeds, **ratios)]
    parts.append("For each image:\n" + table_of(ours, **which, **times, **costs))
    if whole := [row | row["breakdown_ms"] for row in result["faces"]]:
        columns = {"input": "input", "pictures": "pictures", "faces": "faces", "fps": "fps"}
        columns |= {"baseline_fps": "OpenCV fps", "ratio": "x OpenCV"}
        columns |= {name: f"{name} ms" for name in whole[0]["breakdown_ms"]}
        parts.append("The whole way, with finding the faces:\n" + table_of(whole, **columns))
    if best := result.get("best"):
        found = "batch {batch} in {precision} is best: {fps:.1f} fps, and {p99_ms:.1f} ms at p99"
        verdict = found.format(**best) if best["batch"] else "no batch size is fast enough"
        parts.append(f"Within {best['latency_ms']:g} ms a call, {verdict}.")
    if agreement := result["agreement"]:
        names = {"name": f"beside {agreement[0]['against']}", "images": "images"}
        names |= {"same_ranks": "same rank %", "mean_shift": "mean shift"}
        parts.append(table_of(agreement, **names))
    if processes := result["processes"]:
        columns = {"images": "images", "seconds": "seconds", "peak_host_mb": "peak host MB"}
        parts.append("A whole mwr predict process:\n" + table_of(processes, **columns))
    return "\n\n".join(parts)
