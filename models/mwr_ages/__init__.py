"""The files that mwr-deploy finds through this distribution's entry points."""

from pathlib import Path

AGES = Path(__file__).parent / "ages.mwr"


def ages_large() -> Path:
    from mwr.export.first_use import whole_bundle

    return whole_bundle(AGES.with_name("ages-large.thin"))
