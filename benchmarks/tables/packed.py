"""The file of `mwr pack --faces`."""

from benchmarks.tables import markdown, result_of


def agreement_table() -> str:
    rows = []
    for name, each in result_of("packed")["sets"].items():
        ours, theirs = each["file"], each["predictor"]
        found = f"{each['found']} of {each['faces']}", f"{each['difference']:.2f}"
        errors = f"{ours['mae']:.2f} ({theirs['mae']:.2f})"
        times = f"{ours['ms']:.0f} ({theirs['ms']:.0f})", f"{ours['ms'] / theirs['ms']:.2f}"
        rows.append([name, *found, errors, *times])
    header = "Photos", "Faces found", "Difference in years", "MAE", "ms a photo", "Ratio of times"
    return markdown(header, rows)


def costs_table() -> str:
    found = result_of("packed")
    browser, turned = found["browser"], found["turned"]
    unflagged = turned["photos"] - turned["no_face"] - turned["unfamiliar"]
    rows = [
        ["Measured on", f"{found['hardware']}, ONNX Runtime {found['onnxruntime']}"],
        ["Its size", f"{found['megabytes']:.0f} MB"],
        ["Peak memory of a Python process, for a 12-megapixel photo", f"{found['peak_mb']:.0f} MB"],
        [
            f"The web page in Chromium {browser['chromium'].partition('.')[0]}, on one thread, "
            "with one face before a 640x480 camera",
            f"{browser['frames_a_second']:.1f} frames a second",
        ],
        [
            f"FG-NET's {turned['photos']} photos, on their side or their head",
            f"{turned['no_face']} give no face, {turned['unfamiliar']} are `unfamiliar`, "
            f"and {unflagged} get a rank with no warning",
        ],
    ]
    return markdown(("The file", "Result"), rows)
