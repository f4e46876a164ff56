"""The files that mwr-deploy finds through this distribution's entry points."""

from pathlib import Path

AGES = Path(__file__).parent / "ages.mwr"
AGES_LARGE = AGES.with_name("ages-large.thin")
AGES_XL = AGES.with_name("ages-xl.thin")
