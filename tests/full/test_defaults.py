"""Train, export and evaluate with no option, from the pretrained default backbone."""

from dataclasses import replace

import numpy as np
import pytest

from mwr import load_image
from mwr.data.lists.samples import read_list, write_list
from mwr.data.lists.subsets import stratified_sample
from tests.support import UTK, evaluation, mwr, needs_data, small_and_long

pytestmark = pytest.mark.slow


def error_beside_the_median_guess(labels, test, folder, options):
    mwr("train", labels, *options, "--out", folder / "run")
    mwr("export", folder / "run", "--out", folder / "b.mwr")
    ranks = np.array([sample.rank for sample in read_list(test)])
    return evaluation(folder / "b.mwr", test)["mae"] / np.abs(ranks - np.median(ranks)).mean()


@small_and_long("options", ("--epochs", 4), ())
def test_a_folder_for_each_rank(glasses, tmp_path, options):
    assert (
        error_beside_the_median_guess(glasses / "train", glasses / "test", tmp_path, options) < 0.4
    )


@needs_data
@pytest.mark.parametrize(("backbone", "size"), [((), 96), (("--backbone", "dinov2"), 98)])
def test_a_frozen_transformer_by_name(tmp_path, backbone, size):
    write_list(tmp_path / "some.csv", read_list(UTK / "all-ages-train.csv")[::100])
    options = ("--frozen", *backbone, "--size", size, "--copies", 0, "--groups", "none")
    said = mwr("train", tmp_path / "some.csv", *options, "--out", tmp_path / "run").stdout
    assert float(said.split()[-1]) < 11  # A constant guess is off by 15.


@needs_data
@small_and_long("case", ("all-ages-train.csv", ("--epochs", 4)), ("UTK_train_coral.csv", ()))
def test_a_few_hundred_faces(tmp_path, case):
    (labels, options), some = case, []
    for sample in stratified_sample(read_list(UTK / labels), 500):
        # The default size follows the images', and these train nine times as fast as UTKFace's.
        load_image(sample.path).resize((64, 64)).save(path := tmp_path / sample.path.name)
        some.append(replace(sample, path=path))
    write_list(tmp_path / "train.csv", some[0::2])
    write_list(tmp_path / "test.csv", some[1::2])
    assert (
        error_beside_the_median_guess(
            tmp_path / "train.csv", tmp_path / "test.csv", tmp_path, options
        )
        < 1
    )
