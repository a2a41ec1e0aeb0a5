"""The nightly sweep on a real Slurm: as a resubmitting job, and in scrontab."""

import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from support.lifecycle import DUE_DAYS, steps_in, write_program, write_saves
from support.login import AWKWARD
from support.matrix import once
from support.samples import write
from support.slurm import slurm
from support.waiting import wait_until

pytestmark = [once, pytest.mark.xdist_group("schedule-slurm")]

VIA = ("--via", "slurm")
THEIRS = "# Her own\nHOME=/elsewhere\n#SCRON --job-name=hers\n0 0 1 1 * echo 100%"


@pytest.fixture(scope="module")
def slurm_of_module():
    partition = "PartitionName=lrd_all_serial Nodes=node MaxTime=4:00:00"
    with slurm(partition, "ScronParameters=enable") as variables:
        yield variables | {"PATH": "/usr/bin:/bin"}


@pytest.fixture
def scron(site, queue):
    """On Leonardo, with a scrontab that has an entry already.

    Debian leaves the program out, and conda-forge builds Slurm without MUNGE. So conda-forge's
    program runs on Debian's library.
    """
    site.configure(site="leonardo")
    (library,) = Path("/usr/lib").glob("*/slurm-wlm/libslurmfull.so")
    script = f'LD_PRELOAD={library} exec {os.environ["STAGE_SCRONTAB"]} "$@"'
    program = write_program(site.outside / "bin/scrontab", script)
    queue.env["PATH"] = f"{program.parent}:/usr/bin:/bin"
    with write(site.outside / "table", THEIRS).open() as table:
        queue.ask("scrontab", "-", stdin=table)
    yield queue
    queue.ask("scrontab", "-r")


def live_through_a_night(queue, state):
    (job,) = queue.pending()
    queue.ask("scontrol", "update", f"JobId={job}", "StartTime=now")
    queue.wait_for(job, state)


def test_without_scrontab_leonardo_gets_a_job_that_outlives_a_failed_night(site, queue, run):
    site.configure(site="leonardo")
    site.program = Path(shutil.copy(site.program, site.outside / AWKWARD))
    queue.env = queue.env | {"XDG_STATE_HOME": site.home / AWKWARD}
    write_saves(run, 1, days=DUE_DAYS)
    queue.run("track", run)
    tonight = datetime.now().replace(second=0, microsecond=0) + timedelta(hours=2)
    install = ("schedule", "install", "--at", f"{tonight:%H:%M}", "--mail", "ann@example.org")

    queue.run(*install)
    assert "cannot use scrontab" in queue.run(*install).err

    (job,) = queue.pending()
    assert "MailUser=ann@example.org MailType=FAIL" in queue.ask("scontrol", "show", "job", job)
    site.configure(a_slip=1)
    live_through_a_night(queue, "FAILED")
    site.configure(site="leonardo")
    live_through_a_night(queue, "COMPLETED")
    assert steps_in(site.promoted / "ft") == [1]
    (job,) = queue.pending()
    assert queue.field(job, "%P %S") == f"lrd_all_serial {tonight.isoformat()}"
    shown = queue.run("schedule", "show", "--json").json
    assert (shown["with"], shown["state"], shown["last_run"]["ok"]) == ("job", "active", True)

    others = queue.hold_a_job()
    queue.run("schedule", "remove")
    assert queue.pending() == [others]


def test_a_job_that_slurm_refuses_leaves_the_earlier_schedule(site, queue):
    queue.run("schedule", "install", *VIA)
    before = queue.pending()
    site.configure(slurm={"partition": "absent"})

    queue.run("schedule", "install", *VIA, code=2)

    assert queue.pending() == before
    assert len(list(site.home.glob("state/stage/schedule/job-*"))) == 1


def test_inside_a_job_the_nodes_cron_is_not_asked(site, queue):
    crontab = write_program(site.outside / "bin/crontab", f"touch {site.outside}/asked; exit 1")
    env = {"SLURM_JOB_ID": "17", "PATH": f"{crontab.parent}:/usr/bin:/bin"}

    assert queue.run("schedule", "install", "--json", env=env).json["with"] == "job"
    assert not (site.outside / "asked").exists()


def our_jobs(scron):
    return [job for job in scron.pending() if scron.field(job, "%j") != "hers"]


def test_on_leonardo_it_goes_to_scrontab_and_rescues_whatever_the_paths(site, scron, run):
    site.program = Path(shutil.copy(site.program, site.outside / AWKWARD))
    scron.env = scron.env | {"XDG_STATE_HOME": site.home / AWKWARD}
    write_saves(run, 1, days=DUE_DAYS)
    scron.run("track", run)
    # Slurm lets nobody start such a job early.
    soon = (datetime.now() + timedelta(seconds=90)).replace(second=0, microsecond=0)
    install = ("schedule", "install", f"--at={soon:%H:%M}", "--mail=ann@example.org", "--json")

    assert scron.run(*install).json["with"] == "scrontab"
    jobs = scron.pending()
    scron.run(*install)
    assert scron.pending() == jobs

    (job,) = our_jobs(scron)
    assert scron.field(job, "%P %l") == "lrd_all_serial 4:00:00"
    assert scron.field(job, "%S") == soon.isoformat()
    wait_until((site.home / AWKWARD / "stage/schedule/last-night.json").exists, "it has swept")
    assert steps_in(site.promoted / "ft") == [1]
    shown = scron.run("schedule", "show", "--json").json
    assert (shown["state"], shown["last_run"]["ok"]) == ("active", True)
    tomorrow = (soon + timedelta(days=1)).isoformat()
    wait_until(lambda: scron.field(job, "%T %S") == f"PENDING {tomorrow}", "it is due again")

    scron.run("schedule", "remove")
    assert scron.ask("scrontab", "-l") == THEIRS
    assert our_jobs(scron) == []


def test_an_entry_that_scancel_disabled_is_told_of_and_installed_afresh(scron):
    scron.run("schedule", "install")
    table = scron.ask("scrontab", "-l")

    scron.ask("scancel", *our_jobs(scron))

    assert "is disabled" in scron.run("schedule", "show").err
    scron.run("schedule", "install")
    assert scron.ask("scrontab", "-l") == table
    assert len(our_jobs(scron)) == 1


def test_an_entry_that_slurm_refuses_costs_no_other(site, scron):
    site.configure(schedule_with="scrontab", slurm={"partition": "absent"})

    assert "did not store the new table" in scron.run("schedule", "install", code=1).err

    assert scron.ask("scrontab", "-l") == THEIRS
    assert [scron.field(job, "%j") for job in scron.pending()] == ["hers"]


def test_installing_in_another_way_moves_it(scron):
    scron.run("schedule", "install")

    assert "replaces" in scron.run("schedule", "install", "--with", "job").err

    assert scron.ask("scrontab", "-l") == THEIRS
    assert len(our_jobs(scron)) == 1
    scron.run("schedule", "remove")
    assert our_jobs(scron) == []


def test_moving_from_a_job_to_scrontab_leaves_the_new_entry_active(scron):
    scron.run("schedule", "install", "--with", "job")
    scron.run("schedule", "install", "--with", "scrontab")

    assert scron.run("schedule", "show", "--json").json["state"] == "active"
    assert len(our_jobs(scron)) == 1
