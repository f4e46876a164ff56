"""Tracks, summaries and live cameras."""

from benchmarks.tables import markdown, result_of


def tracks_table() -> str:
    found = result_of("video")
    names = {
        "child": "Merged: an adult of 30 to 60, and then a child of up to 12",
        "peer": "Merged: that adult, and then a stranger within two years of their age",
        "whole": "Split: real people",
        "thinned": "Split: the same, at about five frames a second",
        "gap": "Split: the same, with a second left out",
    }
    counts = found["merged"] | found["split"]
    rows = [[name, *map(str, counts[key].values())] for key, name in names.items()]
    return markdown(("Tracks that go wrong", "Of", "With rows", "With `--summary`"), rows)


def costs_table() -> str:
    found, ways = result_of("video")["costs"], ("decoding", "before", "rows", "summary")
    rows = [
        [name, *(f"{found[key][way]:.2f}" for way in ways)]
        for key, name in (("person", "One person"), ("empty", "An empty room"))
    ]
    header = "CPU time for a 720p frame, in ms", "Decoding alone", "Rows in release 0.3.0"
    return markdown((*header, "Rows for each frame", "`--summary`"), rows)


def decisions_table() -> str:
    rows = [
        [
            str(each["cameras"]),
            f"`{each['options'][-1]}`" if each["options"] else "",
            *(str(each[key]) for key in ("visits", "decided_once", "decided_again")),
            *(f"{each[key]:.2f} s" for key in ("median", "p95")),
            f"{each['cores']:.2f}",
        ]
        for each in result_of("watching")["decisions"]
    ]
    header = "Cameras", "Second model", "Visits", "Decided once", "Twice"
    return markdown((*header, "Median delay", "95% within", "Cores used"), rows)


def endurance_table() -> str:
    found = result_of("watching")["endurance"]
    megabytes, files = found["megabytes"], found["open_files"]
    rows = [
        ["Reconnections", str(found["reconnections"])],
        ["The longest that a camera took to follow its server", f"{found['slowest_return']:.1f} s"],
        ["Memory after the first outage", f"{megabytes[0]} MB"],
        ["Memory after the last", f"{megabytes[-1]} MB"],
        ["Open files after the first", str(files[0])],
        ["Open files after the last", str(files[-1])],
    ]
    return markdown(("Over the outages", "Result"), rows)
