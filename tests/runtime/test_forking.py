"""What `gunicorn --preload` does: a process with a model forks, and its children end in peace."""

import sys

from tests.support import run

PROGRAM = """
import gc, os, signal, sys, time, mwr
bundle, picture = sys.argv[1:]

def load():
    return mwr.Predictor(bundle, "cpu", threads=2)

def drop():
    global model
    model.close()
    model = None
    gc.collect()

def make_its_own():
    with load() as own, mwr.Batcher(own) as batcher:
        assert batcher.submit(picture).result()[0].rank == expected

def in_child(*steps):
    time.sleep(0.05)  # Until the model's threads sleep.
    if not (child := os.fork()):
        signal.alarm(20)
        for step in steps:
            step()
        sys.exit()
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

model = load()
in_child()
expected = model.predict(picture).rank
in_child(drop, make_its_own)
with mwr.Batcher(model) as batcher:
    batcher._lock.acquire()  # As one of its threads can at any time.
    in_child(batcher.close)
    batcher._lock.release()
    assert batcher.submit(picture).result()[0].rank == expected
"""


def test_a_child_ends_whatever_it_does_with_what_it_inherited(bundle, pictures):
    assert run(sys.executable, "-c", PROGRAM, bundle, pictures[0]).stdout.split() == ["0"] * 3
