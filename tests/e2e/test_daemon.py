"""`daemon`: watching and sweeping all that is tracked, as one service."""

import json
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest

from support.lifecycle import DUE_DAYS, age_records, steps_in, trash, user_records, write_saves
from support.matrix import once, twice
from support.samples import PIECE, write, write_checkpoint
from support.site import SLOWLY
from support.trees import DAY_SECONDS, contents, mode, names
from support.watching import BRISKLY, promoted_names, save_and_wait, wait_for_copy

# A service manager starts it with none of these.
NO_TIERS = dict.fromkeys(("WORK", "SCRATCH", "FAST", "TMPDIR"))
UNIT = Path(__file__).parents[2] / "packaging/stage.service"


def start_daemon(site, *flags):
    daemon = site.start("daemon", *BRISKLY, *flags, env=NO_TIERS)
    daemon.wait_for_message("started")
    return daemon


def stop(daemon):
    daemon.send(signal.SIGTERM)
    result = daemon.wait()
    assert result.err.endswith("stage: stopped\n")
    assert result.out == ""
    return result


@twice
@pytest.mark.slow
def test_it_promotes_new_runs_under_their_rules(site, run):
    site.run("track", run.parent, "--keep-last", "1")
    daemon = start_daemon(site)
    daemon.wait_for_message("swept")

    for step in 1, 2:
        copy = save_and_wait(daemon, run, step)
    deep = save_and_wait(daemon, run.parent / "grid/lr-1", 5)
    daemon.wait_until(lambda: steps_in(copy.parent) == [2], "it has dropped a copy")

    assert "warning" not in stop(daemon).err
    assert contents(copy) == contents(run / "checkpoint-2")
    assert deep == site.promoted / "lr-1/checkpoint-5"
    assert list(trash(site)) == [copy.with_name("checkpoint-1")]


@once
@pytest.mark.slow
def test_each_path_goes_to_the_project_that_it_was_tracked_in(site, run, spare):
    other = replace(site)
    other.work = spare
    site.run("track", run)
    other.run("track", site.scratch / "second")
    daemon = start_daemon(site)

    assert save_and_wait(daemon, run, 1) == site.promoted / "ft/checkpoint-1"
    assert save_and_wait(daemon, site.scratch / "second", 1).is_relative_to(spare)
    stop(daemon)


@once
def test_it_follows_track_and_untrack(site, run):
    daemon = start_daemon(site)
    second = site.scratch / "second"
    for path in run, second:
        site.run("track", path)
    save_and_wait(daemon, run, 1)

    site.run("untrack", run)
    daemon.wait_for_message(f"{run} is no longer tracked")
    write_checkpoint(run, 2)
    save_and_wait(daemon, second, 3)

    stop(daemon)
    assert promoted_names(daemon) == ["checkpoint-1", "checkpoint-3"]


@once
def test_it_leaves_old_runs_to_the_sweep_and_runs_in_work_where_they_are(site, run):
    write_saves(site.scratch / "runs/finished", 1, days=5)
    write_saves(site.scratch / "runs/due", 2, days=DUE_DAYS)
    write_checkpoint(site.work / "runs/there", 3)
    for path in run.parent, site.work / "runs":
        site.run("track", path)
    daemon = start_daemon(site)

    daemon.wait_for_message("swept: 1 step")
    save_and_wait(daemon, run, 4)

    stop(daemon)
    assert names(site.promoted) == ["due", "ft"]


@once
@pytest.mark.slow
def test_it_sweeps_when_one_is_due_and_goes_on_after_a_failure(site, run):
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    write_saves(run, 1, 2)
    daemon = start_daemon(site)
    save_and_wait(daemon, run, 3)
    assert "swept" not in stop(daemon).err

    away = site.work.rename(site.root / "away")
    daemon = start_daemon(site, "--sweep-every", "300ms")
    daemon.wait_for_message("the sweep failed")
    save = write_checkpoint(run, 4)
    daemon.wait_for_message("could not check the run")
    assert not site.work.exists()
    away.rename(site.work)

    wait_for_copy(daemon, save)
    daemon.wait_until(lambda: steps_in(run) == [4], "a sweep has applied the rules")
    stop(daemon)


@once
def test_a_sweep_by_another_process_puts_off_its_own(site, run):
    site.run("track", run)
    site.run("sweep")
    age_records(user_records(site) / "sweeps", "time_ns", 1 - 5 / DAY_SECONDS)
    due = time.monotonic() + 5
    daemon = start_daemon(site)
    daemon.wait_for_message("watching")
    daemon.pause()
    sweeps = daemon.err.count("swept")

    site.run("sweep")
    time.sleep(max(due - time.monotonic(), 0))
    daemon.resume()

    for step in 1, 2:
        save_and_wait(daemon, run, step)
    assert stop(daemon).err.count("swept") == sweeps


@once
@pytest.mark.slow
def test_a_stop_at_any_moment_is_no_warning(site, run):
    site.run("track", run, "--keep-last", "1")
    for step in range(1, 9):
        daemon = start_daemon(site, "--sweep-every", "1ms" if step % 2 else "1d")
        save_and_wait(daemon, run, step)
        assert "stopped early" not in stop(daemon).err


@once
def test_sighup_reloads_the_settings_unless_they_are_wrong(site, run):
    site.run("track", run)
    daemon = start_daemon(site)
    save_and_wait(daemon, run, 1)

    site.configure(promote_too="fast")
    daemon.send(signal.SIGHUP)
    daemon.wait_for_message("keeping the old settings")
    assert save_and_wait(daemon, run, 2).is_relative_to(site.work)

    site.configure(promote_to="fast")
    daemon.send(signal.SIGHUP)
    daemon.wait_for_message("reloaded")
    assert save_and_wait(daemon, run, 3).is_relative_to(site.fast)
    stop(daemon)


@once
def test_a_stop_during_a_copy_is_clean_and_the_copy_resumes(site, run):
    save = write_checkpoint(run, 1, 8 * PIECE)
    site.run("track", run)
    daemon = start_daemon(site, *SLOWLY)
    daemon.wait_until(site.synced_pieces, "it is copying")

    stop(daemon)
    assert steps_in(site.promoted / "ft") == []
    assert site.synced_pieces() > 0

    daemon = start_daemon(site)
    assert contents(wait_for_copy(daemon, save)) == contents(save)
    stop(daemon)
    assert site.drafts() == []


@once
@pytest.mark.slow
def test_the_log_rotates_and_keeps_three_old_files(site):
    logs = user_records(site) / "log"
    daemon = start_daemon(site, "--sweep-every", "1ms", "--log-size", "4K")
    daemon.wait_until(lambda: daemon.err.count("swept") > 120, "it has logged 16K")
    stop(daemon)

    assert names(logs) == ["daemon.log", "daemon.log.1", "daemon.log.2", "daemon.log.3"]
    assert all(log.stat().st_size <= 4096 and mode(log) == 0o600 for log in logs.iterdir())
    assert (logs / "daemon.log").read_text().endswith("] stopped\n")

    named = write(site.outside / "own.log", "x" * 4096)
    stop(start_daemon(site, "--log-file", named, "--log-size", "4K"))
    assert named.with_suffix(".log.1").read_text() == "x" * 4096
    assert named.read_text().count("started") == 1


@once
def test_it_adds_readers_only_where_the_path_was_tracked_with_share(team):
    ann = team.ann
    private, shared = (write_checkpoint(ann.scratch / name, 1) for name in ("private", "shared"))
    ann.own(ann.scratch).chmod(0o700)
    ann.run("track", private.parent)
    ann.run("track", shared.parent, "--share")
    daemon = start_daemon(ann)

    assert not team.bob.can_read(wait_for_copy(daemon, private))
    assert team.bob.can_read(wait_for_copy(daemon, shared))
    stop(daemon)


@pytest.mark.system
@once
def test_systemd_accepts_the_unit_and_its_command_runs(site, run):
    installed = site.home / ".local/bin/stage"
    installed.parent.mkdir(parents=True)
    shutil.copy(site.program, installed)
    site.run("track", run)

    verdict = site.spawn(
        "systemd-analyze", "--user", "verify", UNIT, env={"XDG_RUNTIME_DIR": site.local}
    ).wait()
    assert verdict.out + verdict.err == ""

    unit = dict(line.split("=", 1) for line in UNIT.read_text().splitlines() if "=" in line)
    daemon = site.spawn(*unit["ExecStart"].replace("%h", str(site.home)).split(), env=NO_TIERS)
    daemon.wait_for_message("swept")
    stop(daemon)
    assert json.loads((user_records(site) / "sweeps/last.json").read_text())["failure"] == ""
