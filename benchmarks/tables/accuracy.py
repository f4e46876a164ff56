"""Errors, and what adapting does to them."""

from benchmarks.tables import markdown, result_of

SETS = {"appa-real": "APPA-REAL", "utkface": "UTKFace", "fgnet": "FG-NET"}
MODELS = ("ages-large", "ages")


def adapting_table() -> str:
    names = {"appa-real": "APPA-REAL, validation list", "utkface": "UTKFace, test list"}
    rows = [
        [
            names.get(name, "FG-NET"),
            f"{each['written']} of {each['draws']}",
            *(
                f"{each['before'][key]:{form}} → {each['after'][key]:{form}}"
                for key, form in (("mae", ".2f"), ("bias", "+.2f"), ("coverage", ".1f"))
            ),
        ]
        for name, each in result_of("adapting")["gains"].items()
    ]
    return markdown(("Images", "Written", "MAE in years", "Bias", "Covered %"), rows)


def familiarity_table() -> str:
    names = {
        "utkface": "UTKFace's test list",
        "appa-real": "APPA-REAL's validation list, aligned",
        "fgnet": "FG-NET's faces",
        "fgnet, unaligned": "Its whole photos, taken for crops with `--aligned`",
        "plain": "Frames of one colour",
        "noise": "Noise",
        "things": "Photos of animals, and their quarters",
    }
    found = result_of("adapting")["familiarity"]
    rows = [
        [names[key], f"{found[key]['images']:,}", f"{found[key]['unfamiliar']:.1f}%"]
        for key in names
        if key in found
    ]
    return markdown(("Images", "Count", "Unfamiliar"), rows)


def models_table() -> str:
    found, rows = result_of("models"), []
    for key, name in SETS.items():
        for model in MODELS:
            own = found[model][key]
            whole = own["parts"]["all"]
            errors = f"{whole['model_mae']:.2f}", f"{whole['model_bias']:+.1f}"
            interval = f"{whole['covered']:.0f}%", f"{own['interval_width']:.0f}"
            shares = (f"{own[each]:.1f}%" for each in ("mirror_five", "unsettled"))
            rows.append([name, f"`{model}`", *errors, *interval, *shares])
    header = ("Data set", "Model", "MAE", "Bias", "In the interval", "Its width")
    return markdown((*header, "Moved by mirroring", "Not settled"), rows)


def ages_table(model: str) -> str:
    found = result_of("models")[model]

    def cell(key: str, part: str, who: str = "model") -> str:
        if not (own := found[key]["parts"].get(part)):
            return ""
        count = f" ({own['count']:,})" * (who == "model")
        return f"{own[f'{who}_mae']:.1f}, {own[f'{who}_bias']:+.1f}{count}"

    rows = [
        [part.capitalize(), cell("appa-real", part, "crowd"), *(cell(key, part) for key in SETS)]
        for part in found["utkface"]["parts"]
    ]
    return markdown((f"People, with `{model}`", "The crowd on APPA-REAL", *SETS.values()), rows)


def choice_table() -> str:
    rows = []
    for model, use, speeds in zip(
        MODELS, ("Photos", "Video, and offline"), ("large", "ages"), strict=True
    ):
        errors = (result_of("models")[model][key]["parts"]["all"]["model_mae"] for key in SETS)
        fps = max(
            row["fps"] for row in result_of(f"cpu-{speeds}-zen3")["results"] if row["batch"] == 1
        )
        rows.append([f"`{model}`", use, *(f"{each:.2f}" for each in errors), f"{fps:.0f}"])
    return markdown(("Model", "Take it for", *SETS.values(), "Faces a second"), rows)


def decisions_table() -> str:
    found = result_of("models")
    groups = [("appa-real", "all"), ("appa-real", "13 to 17")]
    groups += [
        ("utkface", part) for part in found["ages"]["utkface"]["parts"] if not part[0].isdigit()
    ]
    columns = [(model, threshold) for model in MODELS for threshold in ("18", "25")]

    def cell(key: str, part: str, model: str, threshold: str) -> str:
        rates = found[model][key]["parts"][part][threshold]
        return ", ".join(f"{each:.1f}" for each in rates if each is not None)

    rows = [
        [f"{SETS[key]}, {part}", *(cell(key, part, *each) for each in columns)]
        for key, part in groups
    ]
    return markdown(("People", *(f"`{model}`, {threshold}" for model, threshold in columns)), rows)


def calibration_table() -> str:
    found = [result_of("models")[model] for model in MODELS]
    halves = [each["halves"] for each in found]
    measures = {"auc": "AUC", "brier": "Brier score", "calibration_error": "Calibration error"}
    rows = [
        [f"{name}, for 18 and over", *(f"{e[key]:.3f}" for e in halves)]
        for key, name in measures.items()
    ]
    thirds = (", ".join(f"{share:.0f}%" for share in each["thirds"]) for each in halves)
    rows.append(["In the interval, for each third of the ranks", *thirds])
    rows.append(
        [
            "Tables that cross zero more than once",
            *(f"{e['several_crossings']:.1f}%" for e in halves),
        ]
    )
    harms = {
        "blurred": "Blurred by 2.5% of the width",
        "dimmed": "Dimmed to an eighth",
        "tiny": "Reduced to 16 pixels",
    }
    for key, name in harms.items():
        cells = (f"{e[key]['either']:.0f}%, {e[key]['width']:.0f} years" for e in halves)
        rows.append([f"{name}: in the interval or unfamiliar, and the interval's width", *cells])
    animals = (f"{e['animals']['passed']} of {e['animals']['photos']}" for e in found)
    rows.append(["Photos of animals with an age that is not marked unfamiliar", *animals])
    return markdown(("Measure", *(f"`{model}`" for model in MODELS)), rows)


def paper_table() -> str:
    found = result_of("paper")
    names = {
        "initial": ("The first guess", ""),
        "global": ("After the global stage", "4.49"),
        "local": ("After the local stage", "4.37"),
    }
    rows = [[names[key][0], f"{mae:.2f}", names[key][1]] for key, mae in found["stages"].items()]
    rows.append(
        [
            "The same, without the 84 test images that are also in the training list",
            f"{found['without_copies']:.2f}",
            "",
        ]
    )
    rows.append(["A plain regression head on the same features", f"{found['plain_head']:.2f}", ""])
    return markdown(("MAE in years", "Ours", "The paper"), rows)


def knees_table() -> str:
    found = result_of("knees")
    rows = [
        [
            name,
            f"{own['mae']:.3f}",
            f"{own['right']:.1f}%",
            f"{own['surer_half_right']:.1f}%",
            ", ".join(map(str, own["ranks"])),
        ]
        for name, own in (("Ours", found["ours"]), ("Logistic regression", found["logistic"]))
    ]
    rows.append(["The readers' grades", "", "", "", ", ".join(map(str, found["truth"]))])
    return markdown(
        (
            "Knees",
            "MAE",
            "Most likely grade is right",
            "In the surer half",
            "Knees at grades 0 to 4",
        ),
        rows,
    )
