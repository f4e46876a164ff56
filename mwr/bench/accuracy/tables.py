"""The result of `evaluate`, for reading."""

from typing import Any

from mwr.bench.accuracy.decision_tables import comparison_tables, decision_tables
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
_OVERALL = {
    "spearman": "Spearman's rho",
    "kappa": "quadratic weighted kappa",
    "constant_mae": "MAE of the best constant guess",
}
_APART = ("label", "no_chance", "thresholds", "against")
_MOST_IN_MATRIX = 12


def _scores(title: str, parts: dict[str, dict[str, Any]]) -> str:
    keys = [key for key in next(iter(parts.values())) if key not in _APART]
    header = [_NAMES.get(key, f"{key.upper()} %" if key.startswith("cs") else key) for key in keys]
    rows = [
        [
            own.get("label", name),
            *("{:.2f}-{:.2f}".format(*own[k]) if k == "mae_interval" else own[k] for k in keys),
        ]
        for name, own in parts.items()
    ]
    return table([title, *header], rows)


def evaluation_text(result: dict[str, Any]) -> str:
    notes = [f"{result['converged']:.1f}% of the walks settled."] if "converged" in result else []
    notes.append(f"{result['unfamiliar']:.1f}% of the images are unfamiliar.")
    if "coverage" in result:
        notes.append(
            "Intervals cover {coverage:.1f}%, and are {interval_width:.1f} wide.".format(**result)
        )
    if likely := result.get("most_likely"):
        notes.append(
            "The most likely rank is exact for {accuracy:.1f}%, and for "
            "{surer_half_accuracy:.1f}% of the surer half.".format(**likely)
        )
    if "no_face" in result:
        notes.append(f"The detector is {printable(result['detector'])}.")
        notes.append(f"Images with no face, which are not scored: {result['no_face']}.")
    if "no_chance" in result:
        notes.append(f"Images with no chance, which are in no decision: {result['no_chance']}.")
    groups = {"true rank": result["true_ranks"], **result["by"]}
    parts = [_scores(column, own) for column, own in groups.items()]
    labels, counts = (result["confusion"][key] for key in ("labels", "counts"))
    if len(labels) <= _MOST_IN_MATRIX:
        rows = [[label, *row] for label, row in zip(labels, counts, strict=True)]
        parts.append(table(["true \\ predicted", *labels], rows))
    parts += [*decision_tables(result), *comparison_tables(result)]
    overall = table(list(_OVERALL.values()), [[result[key] for key in _OVERALL]])
    return "\n\n".join([_scores("stage", result["stages"]), overall, " ".join(notes), *parts])
