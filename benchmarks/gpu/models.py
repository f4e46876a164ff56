"""The two models of the README's GPU rows, and the images that they are timed on."""

import sys
from pathlib import Path
from subprocess import run
from tempfile import TemporaryDirectory
from typing import Any

import mwr
from benchmarks.gpu.job import DATA, Job, need
from mwr.bundle.reader import Bundle
from mwr.files import atomic_folder

_VGG16, _HIDDEN = (64, 128, 256, 512, 512), 512


def references(job: Job) -> tuple[Path, Path]:
    """A label list with ranks 21 to 60, and the folder of its images."""
    if not job.stand_ins:
        return DATA / "official" / "references.csv", DATA / "utkface" / "utk"
    from tests.checkpoints import write_references

    if not (folder := job.folder / "images").exists():
        with atomic_folder(folder) as scratch:
            write_references(scratch)
    return folder / "references.csv", folder


def export_six(job: Job) -> dict[str, Any]:
    """On the CPU, so that a fault of export on CUDA costs no later step."""
    need("torch", "onnxscript")
    from tests.checkpoints import write_checkpoints

    labels, images = references(job)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if job.rehearsal:
            write_checkpoints(folder)
        elif job.stand_ins:
            write_checkpoints(folder, _VGG16, _HIDDEN)
        else:
            run([sys.executable, DATA / "official" / "make_checkpoints.py", folder], check=True)
        checks = mwr.export.export(
            folder / "global.pth",
            job.folder / "six.mwr",
            local=folder / "local.pth",
            references=labels,
            images=images,
            device="cpu",
        )
    return {"checks": list(map(str, checks))}


def export_shared(job: Job) -> dict[str, Any]:
    """A shared encoder's speed does not depend on its weights, so only the heads learn.

    The rehearsal's tiny one must learn, or it gives all images nearly the same features.
    """
    settings = {"epochs": 3} if job.rehearsal else {"epochs": 1, "lr": 0}
    try:
        return train_and_export(job, "shared", "cpu", ("fp16", "int8"), **settings)
    except mwr.BundleError as error:
        # Export may leave out the CPU's form of INT8, which no row of a GPU needs.
        out = job.folder / "shared.mwr"
        forms = {each.form for each in Bundle(out).manifest.variants} if out.exists() else set()
        if not forms >= {"fp16", "int8-cuda"}:
            raise
        return {"summary": str(error)}


def train_and_export(
    job: Job, name: str, device: str, precision: tuple[str, ...], **settings: Any
) -> dict[str, Any]:
    need("torch", "onnxscript", "timm")
    labels, images = references(job)
    shape = {"backbone": "vgg16_bn", "weights": "random", "size": 224}
    settings |= {"backbone": "mini", "size": 32, "hidden": 16} if job.rehearsal else shape
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        epochs = mwr.train.train(labels, folder, images=images, device=device, **settings)
        checks = mwr.export.export(
            folder, job.folder / f"{name}.mwr", precision=precision, device=device
        )
    return {"epochs": epochs, "checks": list(map(str, checks))}
