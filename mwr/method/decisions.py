"""From the chance that a rank reaches a threshold to one of three answers."""

ACCEPT, REJECT, UNSURE = "accept", "reject", "unsure"


def decide(chance: float, accept: float, reject: float) -> str:
    """A chance that is withheld, which is NaN, is `unsure`."""
    return ACCEPT if chance >= accept else REJECT if chance <= reject else UNSURE
