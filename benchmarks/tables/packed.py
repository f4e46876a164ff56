"""The file of `mwr pack --faces`."""

from benchmarks.tables import markdown, result_of


def agreement_table() -> str:
    rows = []
    for name, each in result_of("packed")["sets"].items():
        ours, theirs = each["file"], each["predictor"]
        found = f"{each['found']} of {each['faces']}", f"{each['difference']:.2f}"
        errors = (f"{own['mae']:.2f}" for own in (ours, theirs))
        rows.append([name, *found, *errors, *(f"{own['ms']:.0f}" for own in (ours, theirs))])
    header = "Photos", "Faces found", "Difference in years", "MAE", "Python's MAE"
    return markdown((*header, "ms a photo", "Python's ms"), rows)


def costs_table() -> str:
    found = result_of("packed")
    browser, turned = found["browser"], found["turned"]
    unflagged = turned["photos"] - turned["no_face"] - turned["unfamiliar"]
    rows = [
        ["Measured on", f"{found['hardware']}, ONNX Runtime {found['onnxruntime']}"],
        ["Its size", f"{found['megabytes']:.0f} MB"],
        ["Peak memory of a Python process, for a 12-megapixel photo", f"{found['peak_mb']:.0f} MB"],
        [
            f"The web page on WebAssembly in Chromium {browser['chromium'].partition('.')[0]}, "
            "with one face before a 640x480 camera",
            f"{browser['frames_a_second']:.1f} frames a second",
        ],
        [
            "The page of release 0.3.0, which has one thread, in the same run",
            f"{browser['before']:.1f} frames a second",
        ],
        [
            f"FG-NET's {turned['photos']} photos, on their side or their head",
            f"{turned['no_face']} give no face, {turned['unfamiliar']} are `unfamiliar`, "
            f"and {unflagged} get a rank with no warning",
        ],
    ]
    return markdown(("The file", "Result"), rows)
