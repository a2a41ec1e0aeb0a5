"""The README's job, on two nodes of a real Slurm: pull, train, be killed, resume, promote."""

import os
from pathlib import Path

import pytest

from support.lifecycle import steps_in
from support.samples import write
from support.slurm import slurm
from support.trees import contents
from support.waiting import wait_until

pytestmark = pytest.mark.system

SCRIPT = """\
#!/bin/bash
#SBATCH --nodes=2 --requeue --open-mode=append --output=job.log
set -euo pipefail
MODEL=$(stage pull tiny --warm)
RESUME=$(stage latest "$SCRATCH/runs/ft" --allow-none)
stage watch "$SCRATCH/runs/ft" --keep-last 1 --keep-best 1 --interval 200ms -- \\
  srun --nodes=1 --ntasks=1 python -m frameworks.programs.with_job \\
  --model "$MODEL" --out "$SCRATCH/runs/ft" ${RESUME:+--resume "$RESUME"}
echo "best $(stage promote "$SCRATCH/runs/ft" --best)"
"""


@pytest.mark.parametrize("engine", ["auto"])
def test_a_killed_job_is_requeued_and_ends_as_an_unbroken_one_would(site, worker, run):
    model = site.work / "models/tiny"
    worker.call("job.save_model", model)
    unbroken = worker.call("job.train", site.outside / "unbroken", model=model)
    python = Path(os.environ["STAGE_FRAMEWORKS_PYTHON"])
    shell = site.cleanup.enter_context(slurm(nodes=[{}, {}])) | {
        "PATH": f"{site.program.parent}:{python.parent}:/usr/bin:/bin",
        "PYTHONPATH": Path(__file__).parents[1],
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
    }
    log, copies = write(site.outside / "job.log", ""), site.promoted / "ft"

    def ask(*command):
        return site.spawn(*command, env=shell).wait().out.strip()

    def state():
        return ask("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}")

    def is_over():
        return state() in ("COMPLETED", "FAILED")

    job = ask("sbatch", "--parsable", write(site.outside / "job.sh", SCRIPT))
    wait_until(lambda: steps_in(copies) == [4] or is_over(), "step 4 is promoted")
    assert state() == "RUNNING", log.read_text()

    ask("scontrol", "requeue", job)  # As a preemption does: SIGTERM for all, and then SIGKILL.
    wait_until(lambda: state() == "PENDING", "the job is in the queue again")
    ask("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_until(is_over, "the job has ended")

    lines = log.read_text().splitlines()
    assert state() == "COMPLETED", lines
    resumed = [line.split()[-1] for line in lines if line.startswith("resuming from")]
    assert resumed == ["None", str(run / "checkpoint-4")]
    assert f"weights {unbroken}" in lines
    assert lines[-1] == f"best {copies / 'checkpoint-4'}"
    assert steps_in(copies) == [4, 8]
    assert contents(copies / "checkpoint-8") == contents(run / "checkpoint-8")
    assert contents(site.pulled / "tiny") == contents(model)
