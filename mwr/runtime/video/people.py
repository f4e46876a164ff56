"""A track's result, in the user's unit and with the chances that were asked for."""

from typing import Any

from mwr.bundle.manifest import Manifest
from mwr.faces.impressions import Impression, carried
from mwr.faces.tracking import Sighting
from mwr.method.units import Rank
from mwr.runtime.results.chances import Chances, Extras
from mwr.runtime.results.prediction import Prediction


class People:
    def __init__(self, manifest: Manifest, extras: Extras) -> None:
        self._manifest, self._chances = manifest, Chances(manifest, extras)
        self.step = manifest.method.rank_step

    def rank(self, place: float) -> Rank:
        rank: Rank = self._manifest.units.rank(int(self._manifest.method.round(place)))
        return rank

    def chances(self, mean: Impression) -> dict[str, Any]:
        return self._chances.of_one(mean.probabilities, withheld=bool(mean.doubt))

    def tracked(self, found: Prediction, sighting: Sighting) -> Prediction:
        """That face's prediction, with its track's fields."""
        track, own, mean = sighting.track, sighting.own, sighting.mean
        assert track and own and mean
        found.time, found.track = sighting.time, track.number
        found.track_rank, mean = self.rank(sighting.steady), mean if sighting.fits else own
        if self._chances.extras:
            chances = self._chances.of_one(carried(mean, own), withheld=bool(mean.doubt))
            for name, value in chances.items():
                setattr(found, f"track_{name}", value)
        return found
