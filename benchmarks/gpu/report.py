"""The one table that a run ends with, in Markdown."""

from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.tables import markdown

Record = dict[str, Any]
_ROWS = ("results", "baselines", "whole_way")
Figure = Callable[[float | None, str], str]


def report(records: dict[str, Record], rehearsal: bool) -> str:
    def figure(value: float | None, form: str) -> str:
        """A rehearsal's timings say nothing of a card, so none is shown."""
        return "?" if value is None or rehearsal else format(value, form)

    found = [record.get("found", {}) for record in records.values()]
    runs = [row for each in found for key in _ROWS for row in each.get(key, [])]
    versions = {name: v for row in runs for name, v in row.get("versions", {}).items()}
    cards = {
        row["hardware"] for row in runs if "hardware" in row and row.get("device", "cpu") != "cpu"
    }
    about = [
        "A rehearsal over a stand-in driver" if rehearsal else ", ".join(sorted(cards)),
        ", ".join(map(" ".join, versions.items())),
        "stand-in weights and images" * any(each["stand_ins"] for each in records.values()),
    ]
    rows = [
        [name, record["status"], f"{record['seconds']:.0f}", " ".join(line.split())[:300]]
        for name, record in records.items()
        for line in (each.replace("|", "/") for each in _lines(record, figure))
    ]
    table = markdown(("Step", "Status", "Seconds", "Result"), rows)
    return f"{'; '.join(filter(None, about))}\n\n{table}"


def _lines(record: Record, figure: Figure) -> Iterator[str]:
    found = record.get("found", {})
    if "first_result_seconds" in found:
        for row in found["results"]:
            plain, tuned = (figure(row["ratios"].get(key), ".1f") for key in ("plain", "tuned"))
            yield (
                f"{row['precision']}, batch {row['batch']}: {figure(row['fps'], ',.0f')} fps, "
                f"{figure(row['stream_fps'], ',.0f')} in a stream, {plain}x plain and {tuned}x "
                f"tuned PyTorch, {row['passes']:.1f} passes, {figure(row['device_mb'], ',.0f')} MB"
            )
        yield (
            f"first result after {figure(found['first_result_seconds'], '.1f')} s, and after "
            f"{figure(found['cached_first_result_seconds'], '.1f')} s with its engines cached"
        )
    elif "whole_way" in found:
        for row in found["whole_way"]:
            yield (
                f"{row['input']}: {figure(row['fps'], ',.0f')} fps, and "
                f"{figure(row['cpu_search_fps'], ',.0f')} with the search on the CPU. It finds "
                f"{row['found']:.0%} of those faces, {row['shift']:.2f} years apart"
            )
    elif "batch_ms" in found:
        yield (
            f"a batch takes {figure(found['batch_ms'], '.2f')} ms, and its kernels and copies "
            f"{figure(found['device_ms'], '.2f')} ms in all"
        )
    else:
        yield record.get("reason") or found.get("summary", "")
