"""The decisions and the comparison in the result of `evaluate`, for reading."""

from collections.abc import Iterator, Mapping

from mwr.bench.accuracy.decisions import LIMITS, Scores
from mwr.text import printable, table

_QUALITY = {"auc": "AUC", "brier": "Brier score", "calibration_error": "calibration error"}
_RATES = {"false_accept": "false accepts %", "false_reject": "false rejects %"}


def _figure(scores: Scores, key: str, form: str = ".1f") -> str:
    if scores[key] is None:
        return "-"
    low, high = scores[f"{key}_interval"]
    return f"{scores[key]:{form}} ({low:{form}} to {high:{form}})"


def _rates(scores: Scores) -> list[str]:
    return [_figure(scores, key) for key in _RATES]


def _groups(result: Scores) -> dict[str, Scores]:
    return {
        f"{column} {own.get('label', key)}": own
        for column, parts in result["by"].items()
        for key, own in parts.items()
    }


def _limit(own: Scores, error: str) -> str:
    (key, side), accepts = LIMITS[error], error == "false_accept"
    limit, (other, end) = own[key], ("reject", "least") if accepts else ("accept", "greatest")
    said = {
        "observed": f"On this list, the {end} cut-off that does so is",
        "assured": "To be 95% sure of that on other images like these, take",
    }
    title = error.replace("_", " ").capitalize()
    lines = [f"{title}s are to stay within {limit[f'max_{error}']:g}%."]
    for name, start in said.items():
        if at := limit[name]:
            cost = at[f"false_{other}"]
            tail = "." if cost is None else f", which {other}s {cost:.1f}% falsely."
            lines.append(f"{start} {at['cut_off']}{tail}")
    if own[side] < (needed := limit[f"{side}_needed"]):
        lines.append(
            f"Being sure of it takes {needed:,} images {side} the threshold, "
            f"and the list has {own[side]:,}."
        )
    elif not limit["assured"]:
        lines.append(
            "No cut-off assures it: too many images below the threshold get a chance of 1."
        )
    return "\n".join(lines)


def _chosen(own: Scores) -> list[Scores]:
    limits = [own[key] for key, _ in LIMITS.values() if key in own]
    return [at for each in limits for name in ("observed", "assured") if (at := each[name])]


def _outcomes(text: str, parts: Mapping[str, Scores]) -> Iterator[str]:
    rule = parts["all"]["outcomes"]
    yield (
        f"With a chance of {rule['accept']:g} to accept and {rule['reject']:g} to reject, "
        "these are the outcomes. An image with no chance is unsure."
    )
    rows = [
        [f"{name}, {said}", *("-" if n is None else n for n in own["outcomes"][side].values())]
        for name, own in parts.items()
        for side, said in (("below", f"under {text}"), ("above", f"{text} or more"))
    ]
    shares = [f"{name} %".replace("confirmed", "second model ran") for name in rule["below"]]
    yield table(["images", "count", *shares[1:]], rows)


def _threshold(text: str, whole: Scores, groups: Mapping[str, Scores]) -> Iterator[str]:
    quality = [
        [name, own["above"], own["below"], *(_figure(own, key, ".3f") for key in _QUALITY)]
        for name, own in {"all": whole, **groups}.items()
    ]
    yield f"Is the rank {printable(text)} or more? Brackets hold 95% intervals."
    yield table(["images", "yes", "no", *_QUALITY.values()], quality)
    rules = sorted([*whole["cut_offs"], *_chosen(whole)], key=lambda at: at["cut_off"])
    rows = [[f"chance >= {at['cut_off']}", *_rates(at)] for at in rules]
    rows.append([f"rank >= {text}", *_rates(whole["by_rank"])])
    yield table(["accept if", *_RATES.values()], rows)
    yield from (_limit(whole, error) for error, (key, _) in LIMITS.items() if key in whole)
    if groups:
        rows = []
        for name, own in groups.items():
            usual = [at for at in own["cut_offs"] if at["cut_off"] in (0.5, 0.9)]
            rows += [[name, str(at["cut_off"]), *_rates(at)] for at in _chosen(own) or usual]
        rows.sort(key=lambda row: float(row[1]))
        yield table(["images", "cut-off", *_RATES.values()], rows)
    rows = [
        [f"{each['share']}%", "{:.3f} to {:.3f}".format(*each["between"]), _figure(each, "wrong")]
        for each in whole["handed_over"]
    ]
    yield table(["handed to a person", "with chances of", "wrong among the rest %"], rows)
    yield from _outcomes(text, {"all": whole, **groups})


def decision_tables(result: Scores) -> Iterator[str]:
    for text, whole in result.get("thresholds", {}).items():
        groups = {name: own["thresholds"][text] for name, own in _groups(result).items()}
        yield from _threshold(text, whole, groups)


def comparison_tables(result: Scores) -> Iterator[str]:
    if not (whole := result.get("against")):
        return
    rows = []
    for name, part in {"all": result, **_groups(result)}.items():
        if own := part["against"]:
            measures = [("MAE", "mae", own)] + [
                (f"{_QUALITY[key]}, {text} or more", key, each)
                for text, each in own["thresholds"].items()
                for key in ("auc", "brier")
                if each[key] is not None
            ]
            for title, key, each in measures:
                both = (f"{each[side]:.3f}" for side in (key, f"other_{key}"))
                difference = _figure(each, f"{key}_difference", "+.3f")
                rows.append([name, own["count"], title, *both, difference])
    low, high = whole["mae_difference_interval"]
    verdict = "This bundle's MAE is " + ("lower" if high < 0 else "higher")
    verdict = "This list cannot tell their MAEs apart" if low <= 0 <= high else verdict
    yield (
        f"Against {printable(whole['bundle'])}, this bundle is nearer the truth on "
        f"{whole['better']} images and further on {whole['worse']}. {verdict}."
    )
    yield table(["images", "count", "measure", "this", "other", "difference, 95%"], rows)
