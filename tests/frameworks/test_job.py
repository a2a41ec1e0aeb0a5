"""The example jobs, on two nodes of a real Slurm, with a small model and no real GPU."""

import os
from pathlib import Path

import pytest

from support.lifecycle import steps_in
from support.samples import write
from support.slurm import slurm
from support.slurm_user import SlurmUser
from support.trees import contents
from support.waiting import wait_until

pytestmark = pytest.mark.system

EXAMPLES = Path(__file__).parents[2] / "examples"

# One rank trains, since there are few CPUs.
TRAIN = """\
import os, runpy
if os.environ["SLURM_PROCID"] == "0":
    runpy.run_module("frameworks.programs.with_job", run_name="__main__")
"""
INFER = """\
import os, socket, sys
from safetensors import safe_open
tensors = len(safe_open(sys.argv[2] + "/model.safetensors", "numpy").keys())
rank, host = os.environ["PMI_RANK"], socket.gethostname()
os.write(1, f"rank {rank} {host} {sys.argv[2]} {tensors}\\n".encode())
"""


@pytest.fixture
def user(site):
    python = Path(os.environ["STAGE_FRAMEWORKS_PYTHON"])
    cluster = slurm("PartitionName=boost_usr_prod Nodes=ALL", nodes=[{}, {}])
    variables = {
        "PATH": f"{site.program.parent}:{python.parent}:/usr/bin:/bin",
        "PYTHONPATH": Path(__file__).parents[1],
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "HYDRA_IFACE": "lo",
    }
    return SlurmUser(site, site.cleanup.enter_context(cluster) | variables)


def submit(user, example, *words):
    log = write(user.site.outside / "job.log", "")
    script = (EXAMPLES / example, "tiny", *words)
    return user.ask("sbatch", "--parsable", f"--output={log}", *script), log


def is_over(user, job):
    return user.field(job, "%T") in ("COMPLETED", "FAILED")


@pytest.mark.parametrize("engine", ["auto"])
def test_a_killed_job_is_requeued_and_ends_as_an_unbroken_one_would(site, user, worker, run):
    model, copies = site.work / "models/tiny", site.promoted / "ft"
    worker.call("job.save_model", model)
    unbroken = worker.call("job.train", site.outside / "unbroken", model=model)
    write(site.outside / "train.py", TRAIN)

    job, log = submit(user, "finetune.sbatch", run.name)
    wait_until(lambda: 4 in steps_in(copies) or is_over(user, job), "step 4 is promoted")
    assert user.field(job, "%T") == "RUNNING", log.read_text()

    user.ask("scontrol", "requeue", job)  # As a preemption does: SIGTERM for all, and then SIGKILL.
    user.wait_for(job, "PENDING")
    user.ask("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_until(lambda: is_over(user, job), "the job has ended")

    lines = log.read_text().splitlines()
    assert user.field(job, "%T") == "COMPLETED", lines
    resumed = [line.split()[-1] for line in lines if line.startswith("resuming from")]
    assert resumed == ["None", str(run / "checkpoint-4")]
    assert f"weights {unbroken}" in lines
    assert lines[-1] == str(copies / "checkpoint-4")
    assert {4, 8} <= set(steps_in(copies))
    assert contents(copies / "checkpoint-8") == contents(run / "checkpoint-8")
    assert contents(site.pulled / "tiny") == contents(model)


@pytest.mark.parametrize("engine", ["auto"])
def test_every_rank_of_the_inference_job_opens_the_one_copy(site, user, worker):
    worker.call("job.save_model", site.work / "models/tiny")
    write(site.outside / "infer.py", INFER)

    job, log = submit(user, "inference.sbatch")
    wait_until(lambda: is_over(user, job), "the job has ended")

    assert user.field(job, "%T") == "COMPLETED", log.read_text()
    lines = [line.split()[1:] for line in log.read_text().splitlines() if line.startswith("rank ")]
    ranks, hosts, paths, tensors = map(set, zip(*lines, strict=True))
    assert (len(ranks), hosts, paths) == (8, {"node1", "node2"}, {str(site.pulled / "tiny")})
    assert "0" not in tensors
