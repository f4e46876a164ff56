"""Small checkpoints in the authors' format, made from the description of that format alone."""

import numpy as np
import torch

from mwr.demo.glasses import glass

UNITS, WIDTHS, HIDDEN = (2, 2, 3, 3, 3), (4, 4, 8, 8, 16), 16


def regressor(number, seed, widths=WIDTHS, hidden=HIDDEN):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape, scale=1.0):
        return torch.randn(*shape, generator=generator) * scale

    infix, state, channels = "" if number is None else f"{number}.", {}, 3
    for stage, (units, width) in enumerate(zip(UNITS, widths, strict=True), 1):
        for unit in range(1, units + 1):
            name = f"encoder.{infix}features.stage{stage}.unit{unit}"
            state[f"{name}.conv.weight"] = normal(
                width, channels, 3, 3, scale=(4.5 * channels) ** -0.5
            )
            state[f"{name}.bn.weight"] = 1 + normal(width, scale=0.1)
            state[f"{name}.bn.bias"] = 0.1 + normal(width, scale=0.1)
            state[f"{name}.bn.running_mean"] = normal(width, scale=0.1)
            state[f"{name}.bn.running_var"] = 1 + normal(width, scale=0.1)
            state[f"{name}.bn.num_batches_tracked"] = torch.tensor(7)
            channels = width
    state[f"encoder.{infix}output.fc1.fc.weight"] = normal(8, 8)
    for name, rows, columns in (
        ("A", hidden, 3 * channels),
        ("B", hidden, hidden),
        ("C", 1, hidden),
    ):
        state[f"regressor.{infix}conv{name}.weight"] = normal(
            rows, columns, 1, 1, scale=columns**-0.5
        )
        state[f"regressor.{infix}conv{name}.bias"] = normal(rows, scale=0.1)
    return state


def write_checkpoints(folder, *shape):
    local = {key: value for n in range(5) for key, value in regressor(n, n + 1, *shape).items()}
    torch.save({"model_state_dict": regressor(None, 0, *shape)}, folder / "global.pth")
    torch.save({"model_state_dict": local}, folder / "local.pth")


def write_references(folder):
    """Two drawings for each rank from 21 to 60, and their list."""
    rng, rows = np.random.default_rng(0), []
    for age in range(21, 61):
        for copy in range(2):
            picture = glass((age - 21) // 4, rng).point(lambda v, age=age: v * age // 60)
            picture.save(folder / f"{age}-{copy}.png")
            rows.append(f"{age}-{copy}.png,{age}\n")
    (folder / "references.csv").write_text("filename,age\n" + "".join(rows))
