"""`stage doctor`, and `stage config init`."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support.lifecycle import write_program
from support.matrix import WHAT_AUTO_TAKES, once, twice
from support.samples import write
from support.site import PROJECT
from support.trees import mode, walk


def examine(site, **options):
    """Only the test's own programs are on the PATH, unless it says otherwise."""
    env = {"PATH": site.outside / "bin"} | options.pop("env", {})
    return site.json("doctor", env=env, **options)


def about(report, subject):
    return "\n".join(f["text"] for f in report["findings"] if f["subject"] == subject)


def faults(report):
    found = [(f["subject"], f["text"], f["fix"]) for f in report["findings"] if f["fix"]]
    assert report["ok"] == (not found)
    return found


@twice
def test_a_sound_site_is_described_and_left_as_it_was(site):
    before = sorted(walk(site.root))

    report = examine(site, wrapper=("/usr/bin/prlimit", "--cpu=600:900"))

    assert faults(report) == []
    assert about(report, "site") == "none"
    assert os.uname().release in about(report, "node")
    assert "umask 022" in about(report, "user")
    assert about(report, "engine").startswith(site.engine.replace("auto", WHAT_AUTO_TAKES))
    assert "CPU time 10m (hard: 15m)" in about(report, "limits")
    assert f"{site.scratch}, assumed to be purged after 40d" in about(report, "scratch")
    kind = site.spawn("/usr/bin/findmnt", "-nfo", "FSTYPE", "-T", site.work).wait().out.strip()
    for fact in f"\n{kind}, mounted with rw", "direct I/O works", "shared with", "disk: ":
        assert fact in about(report, "work")
    assert about(report, "last sweep") == "none yet"
    assert sorted(walk(site.root)) == before


@once
def test_it_shows_what_the_sites_tools_say_and_where_the_purge_logs(site):
    for tool, says in {"sinfo": "slurm 23.02.7", "lfs": "lfs 2.14.0", "cinQuota": "a 1G"}.items():
        write_program(site.outside / "bin" / tool, f"echo {says}")
    write_program(site.outside / "bin/crontab", "echo 'no crontab for you' >&2; exit 1")
    for day in "20260102", "20260101":
        write(site.scratch / f"CLEAN_{day}.log")

    report = examine(site)

    assert about(report, "scheduler") == "slurm 23.02.7"
    assert about(report, "tools") == "lfs 2.14.0\nnot installed: rsync, ssh, rclone\na 1G"
    assert "--with cron is available\n--with scrontab is not available" in about(report, "schedule")
    assert f"{site.scratch}/CLEAN_20260102.log" in about(report, "scratch")


@once
@pytest.mark.parametrize(
    ("tier", "env", "says", "fix"),
    [
        ({}, {"WORK": None}, "$WORK is not set", "set $WORK"),
        ({}, {"WORK": "/nowhere"}, "is missing", "mounted"),
        ({"group": "no-such-group"}, {}, "there is no group", "tiers.work.group"),
        ({"quota": "lfs"}, {}, "lfs is not installed", "tiers.work.quota"),
        ({"quota_command": "echo 2G 1G"}, {}, "2 GiB of 1 GiB, which is full", "stage status"),
    ],
)
def test_a_fault_of_a_tier_comes_with_its_fix(site, tier, env, says, fix):
    site.configure(tiers={"work": tier | {"lease": "1d"}})

    [(subject, text, its_fix)] = faults(examine(site, env=env))

    assert subject == "work"
    assert says in text
    assert fix in its_fix
    out = site.run("doctor", env=env | {"PATH": site.outside / "bin"}).out
    assert f"WRONG: {text}\n" in out
    assert out.endswith("\n1 thing to fix.\n")


@once
def test_an_absent_fast_is_no_fault_while_scratch_stands_in(site):
    report = examine(site, env={"FAST": None})
    assert faults(report) == []
    assert "pull uses scratch" in about(report, "fast")
    assert [f[0] for f in faults(examine(site, env={"FAST": None, "SCRATCH": None}))] == ["fast"]


@once
def test_tracking_with_no_schedule_and_a_failed_sweep_are_faults(site, run):
    site.run("track", run.parent)
    site.run("sweep")
    report = examine(site)
    assert [(f[0], f[2]) for f in faults(report)] == [("schedule", "run: stage schedule install")]
    assert about(report, "last sweep").endswith(", succeeded")

    site.work.rename(site.root / "gone")
    site.run("sweep", code=1)
    assert "failed" in about(examine(site), "last sweep")


@once
def test_the_fix_for_a_closed_folder_mends_it(team):
    ann = team.ann
    ann.promoted.mkdir(0o700)
    ann.own(ann.promoted)

    [(_, text, fix)] = faults(examine(ann))

    assert text == f"the group cannot enter {ann.promoted}"
    assert shlex.split(fix)[:3] == ["run:", "chgrp", str(PROJECT)]
    ann.spawn("/bin/sh", "-c", fix.removeprefix("run: ")).wait()
    assert faults(examine(ann)) == []
    assert {f[0] for f in faults(examine(team.eve))} == {"work", "fast"}


@once
def test_a_first_settings_file_changes_nothing_until_its_lines_are_taken_in(site):
    def in_force():
        return {key: of["value"] for key, of in site.json("config")["settings"].items()}

    before = in_force()
    text = site.run("config", "init", "--dry-run").out
    assert list(site.home.iterdir()) == []

    path = Path(site.run("config", "init").out.strip())

    assert path == site.home / "config/stage/config.yaml"
    assert (path.read_text(), mode(path), in_force()) == (text, 0o600, before)
    assert max(map(len, text.splitlines())) <= 80
    edited = re.sub(r"^#(?!#)", "", text, flags=re.M)
    path.write_text(edited)
    assert in_force()["tiers.fast.budget"] == "800 GiB"
    assert "exists already" in site.run("config", "init", code=2).err
    assert path.read_text() == edited
    assert "init" in site.run("config", "inti", code=2).err
