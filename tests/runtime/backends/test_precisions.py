import json

import pytest
from msgspec import structs

from mwr.bundle.manifest import write_manifest
from mwr.bundle.reader import Bundle
from tests.support import mwr, refusal


@pytest.mark.parametrize(("held", "asked"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_int8_for_the_other_device_only(copy, pictures, card, held, asked):
    manifest = Bundle(copy).manifest
    variants = tuple(each for each in manifest.variants if each.device != asked)
    write_manifest(copy, structs.replace(manifest, variants=variants))
    int8, said = ("--device", asked, "--precision", "int8"), f"int8 for {held} only"
    assert said in refusal("predict", copy, pictures[0], *int8)
    assert said in refusal("pack", copy, *int8, "--out", copy.with_suffix(".onnx"))
    quick = ("--device", asked, "--seconds", 0.01, "--format", "json")
    timed = mwr("bench", copy, *quick, "--batch", 1, "--no-start-up").stdout
    assert {row["precision"] for row in json.loads(timed)["results"]} == {"fp32", "fp16"}
    assert said in mwr("check", copy, *quick, "--max-batch", 2).stdout
