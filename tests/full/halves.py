"""How true a model's chances and intervals are, on images that did not calibrate it.

Each half of a list of aligned faces is scored by export's calibration on the other half.
"""

from typing import Any

import numpy as np
from PIL import Image, ImageFilter

import mwr
from mwr.bench.accuracy.decisions import Decision
from mwr.data.images.degradations import degraded
from mwr.data.lists.samples import Sample, prepared
from mwr.data.lists.subsets import with_poor_copies
from mwr.export.calibration.fitting import Observed, calibrate
from mwr.export.calibration.model_outputs import Results, results_of
from mwr.method.arrays import Array
from mwr.method.distribution import Distribution, evidence

# By Pillow, and not by the code that makes the poor copies for training.
HARMS = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(0.025 * image.width)),
    "dimmed": lambda image: image.point(lambda value: value // 8),
    "tiny": lambda image: image.resize((16, 16), Image.Resampling.LANCZOS),
}


def _calibrated(
    model: mwr.Predictor, found: Results, truth: Array, copied: Array, half: int
) -> Distribution:
    method, own = model.manifest.method, copied % 2 == half
    rows = np.r_[np.arange(half, len(truth), 2), len(truth) + own.nonzero()[0]]
    known = evidence(method, found.tables, found.features, found.values)[rows]
    ranks = method.round(found.values[half : len(truth) : 2])
    seen = Observed(known, ranks, truth[half::2], copied[own] // 2)
    fitted = calibrate(method, model.backend.arrays, seen, 0.9)
    return Distribution(method, fitted.weights, fitted.calibration.tail)


def chances_and_poor_pictures(
    model: mwr.Predictor, samples: list[Sample], features: Array, every: int = 1
) -> dict[str, Any]:
    """`features` are the samples' own. One in `every` is also made into poor pictures."""
    method, truth = model.manifest.method, np.array([each.rank for each in samples])
    copied = np.array(with_poor_copies(samples))
    copies = map(degraded, prepared([samples[row] for row in copied], model.manifest.preprocessing))
    clean = results_of(model, np.vstack([features, model.embed(copies, prepared=True)]))
    others = [_calibrated(model, clean, truth, copied, half) for half in (1, 0)]

    def unseen(found: Results, rows: Array) -> tuple[Array, Array, Array]:
        """The probabilities, whether each interval holds, and its width."""
        known = [each[: len(rows)] for each in (found.tables, found.features, found.values)]
        chances = [each.probabilities(*known) for each in others]
        ends = [
            d.interval(each, method.round(known[2]))
            for d, each in zip(others, chances, strict=True)
        ]
        probabilities, (low, high) = (
            np.choose(rows[:, None] % 2, chances),
            np.choose(rows[:, None] % 2, ends).T,
        )
        return probabilities, (low <= truth[rows]) & (truth[rows] <= high), high - low

    rows = np.arange(len(samples))
    (probabilities, inside, widths), ranks = unseen(clean, rows), method.round(clean.values[rows])
    adult = Decision(
        probabilities[:, method.steps >= 18].sum(axis=1), truth >= 18, ranks >= 18
    ).scores()
    above = method.scale.positions(clean.tables[rows]) > method.shapes[0][0]
    result = {key: adult[key] for key in ("auc", "brier", "calibration_error")} | {
        "thirds": [100 * inside[each].mean() for each in np.array_split(ranks.argsort(), 3)],
        "width": widths.mean(),
        "several_crossings": 100 * np.mean(np.diff(above).sum(axis=1) > 1),
    }
    for name, harm in HARMS.items():
        poor = (harm(mwr.load_image(each.path)) for each in samples[::every])
        found = results_of(model, model.embed(poor, aligned=True))
        _, inside, widths = unseen(found, rows[::every])
        marked = np.array([each.unfamiliar for each in found.predictions])
        shares = {"inside": inside, "unfamiliar": marked, "either": inside | marked}
        result[name] = {key: 100 * each.mean() for key, each in shares.items()} | {
            "width": widths.mean()
        }
    return result
