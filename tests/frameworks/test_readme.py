"""The README's job script, as it stands there, is killed once and then run to its end."""

import json
import os
import re
import shutil
import signal
from contextlib import closing
from pathlib import Path

import pytest

from frameworks.worker import Worker, quiet_variables
from support.lifecycle import write_program
from support.samples import write
from support.trees import files

README = Path(__file__).parents[2] / "README.md"

TRAIN = """\
import argparse, json, os, pathlib
from frameworks.programs.with_{program} import train
parser = argparse.ArgumentParser()
for flag in "--model", "--out", "--resume":
    parser.add_argument(flag)
given = parser.parse_args()
journal = train(pathlib.Path(given.out), given.resume, "DIES" in os.environ, given.model)
pathlib.Path("journal.json").write_text(json.dumps(journal))
"""
PRIVATE = (".env", "train.log", "logs/events.out.tfevents.1.node1", "wandb/debug.log")


def job_script():
    blocks = re.findall(r"^```bash\n(.*?)^```$", README.read_text(), re.DOTALL | re.MULTILINE)
    (script,) = (block for block in blocks if "srun " in block)
    return script


def start_job(site, python, **variables):
    """Its `srun` only runs the command."""
    srun = write_program(site.home / "bin/srun", 'exec "$@"')
    variables |= quiet_variables(str(site.local))
    variables["PATH"] = f"{srun.parent}:{site.program.parent}:{Path(python).parent}:/usr/bin:/bin"
    return site.spawn("bash", "-c", job_script(), "job", "ft", env=variables)


@pytest.mark.parametrize("engine", ["auto"])
@pytest.mark.parametrize(
    ("program", "environment", "best_step"),
    [
        pytest.param("final_model", "STAGE_FRAMEWORKS_PYTHON", 4, marks=pytest.mark.system),
        # It records no metric, so the newest checkpoint is taken for the best.
        pytest.param("diffusers", "STAGE_TRAINERS_PYTHON", 6, marks=pytest.mark.interop),
    ],
    ids=["trainer", "diffusers"],
)
def test_the_job_saves_the_best_and_the_final_model(site, run, program, environment, best_step):
    python = os.environ[environment]
    worker = site.cleanup.enter_context(closing(Worker(python)))
    model = site.work / "models" / re.search(r"stage pull ([\w.-]+)", job_script())[1]
    worker.call(f"{program}.save_model", model)
    weights = dict(worker.call(f"{program}.train", site.outside / "unbroken", model=model))
    write(site.outside / "train.py", TRAIN.format(program=program))

    start_job(site, python, DIES="1").wait(128 + signal.SIGKILL)
    assert not site.promoted.exists()
    for name in PRIVATE:
        write(run / name, "TOKEN=made-up\n")
    best = Path(start_job(site, python).wait().lines[-1])
    shutil.rmtree(run)

    journal = json.loads((site.outside / "journal.json").read_text())
    assert journal == [[7, weights[7]], [8, weights[8]]]
    assert best.is_relative_to(site.promoted)
    assert worker.call(f"{program}.infer", best) == weights[best_step]

    copies = [copy for copy in (site.promoted / run.name).glob("[!.]*") if copy != best]
    finals = [copy for copy in copies if not copy.name.startswith("checkpoint-")]
    assert len(finals) == 1, f"the final model has no copy of its own among {copies}"
    assert worker.call(f"{program}.infer", finals[0]) == weights[8]
    assert not list(finals[0].glob("checkpoint-*"))
    saved = {path.name for path in files(site.promoted).values()}
    assert saved.isdisjoint(Path(name).name for name in PRIVATE)
