"""`--via slurm`, on a real Slurm."""

import signal

import pytest

from support.lifecycle import steps_in, write_data, write_saves
from support.login import AWKWARD
from support.matrix import once
from support.samples import write
from support.trees import contents, names, walk
from support.waiting import wait_until

pytestmark = [once, pytest.mark.xdist_group("via-slurm")]

VIA = ("--via", "slurm")


def start_midway(queue):
    process = queue.start("pull", "large", *VIA, "--wait", "--bwlimit", "4M")
    process.wait_until(queue.site.synced_pieces, "a piece is synced")
    return process, process.err.partition("waiting for job ")[2].split()[0]


def test_a_job_hands_its_promote_to_another_that_runs_however_the_first_ended(site, queue, run):
    write_saves(run, 1)
    script = f"{site.program} promote {run} --via slurm --after $SLURM_JOB_ID --json >submitted\n"
    script += "until [ -e end ]; do sleep 0.1; done; exit 9"
    trainer = queue.ask("sbatch", "--parsable", "-Aproj_x", "-c4", "--wrap", script)
    wait_until(lambda: set(queue.pending()) - {trainer}, "the promote is queued")
    (promote,) = queue.pending()

    assert queue.field(promote, "%a %C %j") == "proj_x 1 stage-promote"
    assert queue.field(promote, "%E").startswith(f"afterany:{trainer}")
    write_saves(run, 2)
    write(site.outside / "end", "")
    queue.wait_for(promote, "COMPLETED")

    assert queue.field(trainer, "%T") == "FAILED"
    assert steps_in(site.promoted / "ft") == [2]
    (log,) = (site.home / "state/stage/submitted").iterdir()
    assert f'"path": "{site.promoted}/ft/checkpoint-2"' in log.read_text()
    assert str(log) in (site.outside / "submitted").read_text()


@pytest.mark.parametrize("state", ["%j 100%", AWKWARD + "\n"])
def test_with_wait_awkward_paths_stay_text_and_the_output_is_the_commands(site, queue, state):
    name = AWKWARD + "\r\n#SBATCH --hold\n\udcff"
    folder = site.outside / name
    source = write_data(folder / "plain").rename(folder / name)
    env = {"XDG_STATE_HOME": site.home / state}

    result = queue.run("copy", *VIA, "--wait", "--", name, f"{name}.copy", cwd=folder, env=env)

    assert result.out == f"{folder}/{name}.copy\n"
    assert contents(folder / f"{name}.copy") == contents(source)
    assert len(names(folder)) == 2
    assert names(site.home / state / "stage/submitted") == []
    assert [path for path in walk(site.root) if path.name == "injected"] == []


def test_with_wait_a_failure_is_the_commands_also_after_a_job_that_is_long_gone(queue):
    here = queue.run("pull", "absent", code=3)

    there = queue.run("pull", "absent", *VIA, "--wait", "--quiet", "--after", "99999", code=3)

    assert there == here


def test_the_job_has_neither_the_login_nodes_cpu_limit_nor_the_users_usual_gpus(site, queue):
    limit = site.outside / "limit"
    site.configure(tiers={"work": {"quota_command": f"ulimit -t >{limit}; echo 1 9999"}})
    env = {"SBATCH_GRES": "gpu:4", "SBATCH_ARRAY_INX": "0-9"}

    queue.run("status", *VIA, "--wait", env=env, wrapper=["prlimit", "--cpu=600"])

    assert limit.read_text() == "unlimited\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"site": "leonardo"}, "lrd_all_serial calling 4:00:00"),
        (
            {"slurm": {"partition": "hidden", "account": "mine", "time_limit": "1-02:03:00"}},
            "hidden mine 1-02:03:00",
        ),
        (
            {"site": "leonardo", "slurm": {"partition": "none", "time-limit": "90s"}},
            "main calling 2:00",
        ),
    ],
)
def test_the_settings_choose_the_partition_account_and_time(site, queue, settings, expected):
    site.configure(**settings)
    after = ("--after", queue.hold_a_job())

    (job,) = queue.run("status", *VIA, *after, env={"SLURM_JOB_ACCOUNT": "calling"}).lines

    assert queue.field(job, "%P %a %l") == expected
    queue.ask("scancel", job)


def test_the_settings_choose_the_cpus(site, queue):
    site.configure(slurm={"cpus": 3})

    (job,) = queue.run("status", *VIA, "--after", queue.hold_a_job()).lines

    assert queue.field(job, "%C") == "3"


def test_a_signal_to_the_waiting_command_cancels_its_job(site, queue, large_model):
    process, job = start_midway(queue)

    process.send(signal.SIGINT)

    assert f"job {job} is cancelled" in process.wait(75).err
    queue.wait_for(job, "CANCELLED")
    assert not (site.pulled / "large").exists()


def test_a_cancelled_job_stops_cleanly_and_the_copy_resumes(site, queue, large_model):
    process, job = start_midway(queue)

    queue.ask("scancel", job)

    assert "got SIGTERM" in process.wait(75).err
    report = site.json("pull", "large")
    assert 0 < report["bytes_copied"] < report["bytes_total"]


def test_a_job_that_never_ran_ends_the_wait(queue):
    process = queue.start("status", *VIA, "--wait", "--after", queue.hold_a_job())
    process.wait_for_message("waiting for job")

    queue.ask("scancel", process.err.split()[-1])

    assert "ended before the command did" in process.wait(75).err


def test_a_flag_before_a_command_that_does_not_take_it_is_refused(site):
    assert (
        "schedule has no option '--wait'" in site.run("--wait", "schedule", engine="", code=2).err
    )


def test_a_dry_run_plans_here_and_submits_nothing(site, queue, model):
    result = queue.run("pull", model, *VIA, "--dry-run", "--after", queue.hold_a_job())

    assert result.out == site.run("pull", model, "--dry-run").out
    assert "--dependency=afterany:" in result.err
    assert len(queue.pending()) == 1


@pytest.mark.parametrize(
    ("words", "slurm_settings", "cause"),
    [
        (("--after", "7"), {}, "add --via slurm"),
        ((*VIA, "--after", "7,afterok:8"), {}, "--after cannot be"),
        ((*VIA, "--after", "17", "--wait"), {}, "would never return"),
        (VIA, {"partition": "absent"}, "invalid partition"),
        (VIA, {"partition": "a --hold"}, "slurm.partition"),
        (VIA, {"time_limit": "30"}, "slurm.time_limit"),
        (VIA, {"acount": "x"}, "account"),
    ],
)
def test_what_cannot_be_submitted_is_refused(site, queue, words, slurm_settings, cause):
    site.configure(slurm=slurm_settings)

    assert cause in queue.run("status", *words, env={"SLURM_JOB_ID": "17"}, code=2).err
    assert list(site.home.glob("state/stage/submitted/*")) == []


def test_a_job_exports_and_bundles(site, queue, run):
    write_saves(run, 1)

    export = queue.run("promote", run, "--safetensors", "--dtype", "bf16", *VIA, "--wait").path
    bundled = queue.run("promote", run, "--bundle", *VIA, "--wait").path

    assert export == site.promoted / "ft/checkpoint-1-bf16"
    assert b'"BF16"' in (export / "model.safetensors").read_bytes()
    assert names(bundled) == [".stage", "stage-bundle-00000.tar"]
