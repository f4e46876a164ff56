"""Programs and files of earlier releases."""

import dataclasses
import importlib
import pickle
import sys

import pytest

import mwr
from mwr.compat import MOVED
from tests.support import DATA, ROOT, run

PROGRAM = DATA.parent / "released" / "program.py"


@pytest.mark.slow
@pytest.mark.skipif(not PROGRAM.exists(), reason="../shared/released is absent")
def test_the_program_and_the_files_of_the_first_release():
    assert "all work" in run(sys.executable, PROGRAM, cwd=ROOT).stdout


@pytest.mark.parametrize("name", MOVED)
def test_an_old_module_has_its_successors_classes(name):
    new = vars(importlib.import_module(MOVED[name]))
    classes = {k: v for k, v in new.items() if isinstance(v, type) and not k.startswith("_")}
    assert classes and classes.items() <= vars(importlib.import_module(name)).items()


def test_predict_still_prints_under_its_old_name(bundle, pictures, capsys):
    from mwr.runtime.jobs import Summary, predict

    assert predict(bundle, pictures[:2], format="jsonl") == Summary(2, 0)
    assert len(capsys.readouterr().out.splitlines()) == 2
    assert pickle.loads(pickle.dumps(predict)) is predict


def test_both_names_of_the_learning_rates():
    settings = mwr.Settings(lr=0.1, head_lr=0.2)
    assert settings == mwr.Settings(rate=0.1, head_rate=0.2)
    assert dataclasses.replace(settings, rate=0.3).lr == 0.3
    assert mwr.Settings.from_recipe("paper", rate=0.3).lr == 0.3
    assert mwr.Settings.from_recipe("paper", lr=0.3).head_lr == 1e-4
