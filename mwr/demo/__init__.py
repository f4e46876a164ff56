"""`demo`: the whole path on a small made-up task, with no network."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mwr.bench import bench, evaluate
from mwr.bench.accuracy.tables import evaluation_text
from mwr.bench.speed.tables import benchmark_text
from mwr.demo.glasses import LEVELS, write_glasses
from mwr.errors import InputError
from mwr.export.exporter import export, require_exporter
from mwr.files import PathLike, atomic_folder
from mwr.runtime.predictor import Predictor
from mwr.train import train

_MARK = "made-by-mwr-demo"


def demo(
    out: PathLike = "mwr-demo", device: str = "auto", say: Callable[[str], object] = lambda _: None
) -> dict[str, Any]:
    """Draw a small data set in `out`, then train, export, predict, evaluate and benchmark.

    Returns the evaluation. `say` is called with each line of the story: pass `print` to see it.
    """
    require_exporter()
    folder = Path(out)
    run, bundle = folder / "run", folder / "glasses.mwr"
    say(f"1. Drawing glasses, filled to a level from 0 to {LEVELS - 1}, in {folder}")
    if not (folder / _MARK).exists():
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise InputError(f"{folder} holds something other than a demo: choose another --out")
        with atomic_folder(folder) as scratch:
            write_glasses(scratch / "train", 80, seed=0)
            write_glasses(scratch / "test", 20, seed=1)
            (scratch / _MARK).touch()
    say("\n2. mwr train")
    small: dict[str, Any] = {"backbone": "mini", "size": 48, "features": 32, "hidden": 64}
    train(folder / "train", run, epochs=12, lr=3e-3, device=device, **small)
    say("\n3. mwr export")
    for agreement in export(run, bundle, device=device):
        say(str(agreement))
    say("\n4. mwr predict")
    with Predictor(bundle, device) as model:
        for level in (1, 4, 8):
            image = folder / "test" / str(level) / "0.png"
            say(f"{image}: level {model.predict(image).rank}")
    say("\n5. mwr eval")
    scores = evaluate(bundle, folder / "test", device=device)
    say(evaluation_text(scores))
    guess = sum(abs(level - LEVELS // 2) for level in range(LEVELS)) / LEVELS
    say(f"Guessing the median has an MAE of {guess:.2f}.\n\n6. mwr bench")
    say(
        benchmark_text(bench(bundle, [folder / "test"], seconds=0.5, start_up=False, device=device))
    )
    ours, test = shlex.quote(str(bundle)), shlex.quote(str(folder / "test"))
    say(
        "\nTry next, with the environment active:\n"
        f"  mwr eval {ours} {test} --report report\n"
        "  mwr predict ages PHOTO --draw drawn\n"
        "  mwr train YOUR_LIST --out run && mwr export run --out yours.mwr"
    )
    return scores
