"""Errors, and what adapting does to them."""

from benchmarks.tables import markdown, result_of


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


def labels_table() -> str:
    found = result_of("labels")
    rows = [
        [f"{int(count):,}", *(f"{own[count]:.2f}" for own in found.values())]
        for count in found["clip"]
    ]
    return markdown(("Labelled faces", *(f"`{name}`" for name in found)), rows)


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
