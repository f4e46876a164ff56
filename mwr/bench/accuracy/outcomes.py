"""How often `mwr watch` would accept, reject or be unsure, with one view of each person."""

from collections import Counter
from collections.abc import Mapping, Sequence

from mwr.bench.accuracy.decisions import Scores
from mwr.bench.accuracy.scores import Case
from mwr.data.lists.samples import Sample
from mwr.live.options import Rule
from mwr.method.decisions import ACCEPT, REJECT, UNSURE


def _outcome(case: Case | None, threshold: str, rule: Rule) -> str:
    return rule.outcome((case.prediction.at_least or {})[threshold]) if case else UNSURE


def needs_confirming(case: Case, threshold: str, rule: Rule) -> bool:
    usable = bool(rule.confirm) and not case.prediction.unfamiliar
    return usable and _outcome(case, threshold, rule) != REJECT


def outcomes(
    cases: Sequence[Case], second: Mapping[Sample, Case], threshold: str, rank: float, rule: Rule
) -> Scores:
    """In per cent of the images on each side of the threshold. One with no chance is `unsure`."""
    found: Scores = {"accept": rule.accept, "reject": rule.reject}
    for side, reached in (("below", False), ("above", True)):
        some = [case for case in cases if (case.sample.label >= rank) == reached]
        counts = Counter[str]()
        for case in some:
            counts["confirmed"] += (asked := needs_confirming(case, threshold, rule))
            counts[_outcome(second.get(case.sample) if asked else case, threshold, rule)] += 1
        names = ACCEPT, REJECT, UNSURE, *["confirmed"] * bool(rule.confirm)
        shares = {name: 100 * counts[name] / len(some) if some else None for name in names}
        found[side] = {"count": len(some)} | shares
    return found
