"""Errors, and what adapting does to them."""

from benchmarks.tables import markdown, result_of

SETS = {"appa-real": "APPA-REAL", "utkface": "UTKFace", "fgnet": "FG-NET"}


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
        "fgnet": "FG-NET's photos, with `--faces`",
        "fgnet, unaligned": "The same, without `--faces`",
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
        for model in ("ages",):
            own = found[model][key]
            whole = own["parts"]["all"]
            errors = f"{whole['model_mae']:.2f}", f"{whole['model_bias']:+.1f}"
            interval = f"{whole['covered']:.0f}%", f"{own['interval_width']:.0f}"
            shares = (f"{own[each]:.1f}%" for each in ("mirror_five", "unsettled"))
            rows.append([name, f"`{model}`", *errors, *interval, *shares])
    header = ("Data set", "Model", "MAE", "Bias", "In the interval", "Its width")
    return markdown((*header, "Moved by mirroring", "Not settled"), rows)


def ages_table() -> str:
    found = result_of("models")["ages"]

    def cell(key: str, part: str, who: str = "model") -> str:
        if not (own := found[key]["parts"].get(part)):
            return ""
        count = f" ({own['count']:,})" * (who == "model")
        return f"{own[f'{who}_mae']:.1f}, {own[f'{who}_bias']:+.1f}{count}"

    rows = [
        [part.capitalize(), cell("appa-real", part, "crowd"), *(cell(key, part) for key in SETS)]
        for part in found["utkface"]["parts"]
    ]
    return markdown(("People", "The crowd on APPA-REAL", *SETS.values()), rows)
