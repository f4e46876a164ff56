"""Run each step in a process of its own, within its time limit, and then show them all."""

import json
import os
import re
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from subprocess import STDOUT, Popen, TimeoutExpired

import click

from benchmarks import table
from benchmarks.gpu.job import ROOT, Job, SkippedError
from benchmarks.gpu.report import Record, report
from benchmarks.gpu.steps import STEPS
from benchmarks.tables import FOLDER
from mwr.errors import first_line
from mwr.files import write_json


def _work(job: Job, name: str) -> Record:
    try:
        found = STEPS[name][0](job)
    except SkippedError as error:
        return {"status": "skipped", "reason": str(error)}
    except Exception as error:
        traceback.print_exc()
        return {"status": "failed", "reason": f"{first_line(error)} (see {name}.log)"}
    return {"status": "failed" if found.get("failed") else "passed", "found": found}


def _supervise(job: Job, name: str, limit: float) -> Record:
    """A crash or a hang in a GPU library then ends only this step."""
    path, start = job.folder / f"{name}.json", time.monotonic()
    path.unlink(missing_ok=True)
    command = [sys.executable, "-m", __package__, "--inside", f"--out={job.folder}", name]
    command += ["--rehearse"] * job.rehearsal
    with path.with_suffix(".log").open("w") as log:
        process = Popen(command, cwd=ROOT, stdout=log, stderr=STDOUT, start_new_session=True)
    try:
        reason = f"it ended with status {process.wait(limit)}"
    except TimeoutExpired:
        reason = f"it passed its limit of {limit:.0f} s"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    record = _read(path) or {"status": "failed", "reason": f"{reason} (see {name}.log)"}
    record |= {"seconds": time.monotonic() - start, "stand_ins": job.stand_ins}
    write_json(path, record)
    return record


def _read(path: Path) -> Record:
    return dict(json.loads(path.read_text())) if path.exists() else {}


def _publish(name: str, record: Record) -> None:
    """Put a step's speeds where the README's table is made from."""
    found = record["found"] | {"stand_ins": record["stand_ins"]}
    card = re.sub(
        r"\W|nvidia|geforce",
        "",
        found.get("whole_way", found.get("results"))[0]["hardware"].lower(),
    )
    write_json(FOLDER / f"cuda-{name}-{card}.json", found)
    table.rewrite()


@click.command()
@click.argument("steps", nargs=-1, type=click.Choice(list(STEPS)))
@click.option("--rehearse", is_flag=True, help="At a small size, over the strict driver.")
@click.option("--out", type=click.Path(path_type=Path), help="Default: a folder in build/.")
@click.option("--patience", default=3.0, help="A step's limit, as a multiple of its planned time.")
@click.option("--inside", is_flag=True, hidden=True)
def main(
    steps: tuple[str, ...], rehearse: bool, out: Path | None, patience: float, inside: bool
) -> None:
    """Run the steps that are named, or else all that have not passed yet."""
    job = Job((out or ROOT / "build" / ("rehearsal" if rehearse else "gpu")).absolute(), rehearse)
    paths = {name: job.folder / f"{name}.json" for name in STEPS}
    if inside:
        return write_json(paths[steps[0]], _work(job, steps[0]))
    job.folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    for name in steps or [n for n in STEPS if _read(paths[n]).get("status") != "passed"]:
        click.echo(f"{name}: ", nl=False, err=True)
        record = _supervise(job, name, patience * STEPS[name][1])
        click.echo(f"{record['status']} after {record['seconds']:.0f} s", err=True)
        timed = record.get("found", {}).keys() & {"first_result_seconds", "whole_way"}
        if timed and record["status"] == "passed" and not rehearse:
            _publish(name, record)
    records = {name: record for name, path in paths.items() if "seconds" in (record := _read(path))}
    (job.folder / "report.md").write_text(text := report(records, rehearse))
    click.echo(text)
    sys.exit(any(record["status"] == "failed" for record in records.values()))


if __name__ == "__main__":
    main()
