"""Train a network of your own on labels with fractions, and export it.

python examples/own_encoder.py train.csv run model.mwr

The bundle then runs with no PyTorch: mwr predict model.mwr IMAGE
"""

import sys

from torch import Tensor, nn

import mwr


class SmallNetwork(nn.Module):
    """From normalised images of shape (N, 3, 32, 32) to a vector for each."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for before, after in ((3, 16), (16, 32), (32, 32)):
            self.layers += nn.Sequential(
                nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU()
            )

    def forward(self, images: Tensor) -> Tensor:
        maps: Tensor = self.layers(images)
        return maps.view(maps.size(0), -1)


if __name__ == "__main__":
    labels, run, bundle = sys.argv[1:]
    metrics = mwr.train.train(
        labels, run, encoder=SmallNetwork(), size=32, features=16, hidden=32, epochs=15, lr=3e-3
    )
    print(f"Validation MAE: {min(row['mae'] for row in metrics):.3g}")
    mwr.export.export(run, bundle)
