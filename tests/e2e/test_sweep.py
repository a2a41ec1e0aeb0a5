"""`sweep` as a nightly job: its plan, its environment, its failures and its scrub."""

import json
import os
import shutil
import signal

import pytest

from support.lifecycle import (
    DUE_DAYS,
    actions,
    age_records,
    age_trash,
    pull_unleased,
    steps_in,
    sweep,
    user_records,
    write_data,
    write_saves,
)
from support.matrix import once, twice
from support.samples import write, write_checkpoint
from support.site import LONG_COPY_BYTES
from support.trees import age, contents, flip_byte, names, stamps
from support.volumes import mount_tmpfs

# Cron in namespaces of its own, where the crontab $1 is the only one.
LONE_CRON = """
for folder in /run /etc/cron.d /var/spool/cron; do mount -t tmpfs -o mode=755 tmpfs $folder; done
mount --bind "$1" /etc/crontab && exec /usr/sbin/cron -f
"""


@pytest.fixture
def busy(site, run):
    """A night with something to empty, drop, evict and rescue."""
    pull_unleased(site, write_data(site.work / "spare"))
    site.run("rm", site.pull(write_data(site.outside / "removed")))
    age_trash(site, site.fast, days=4)
    write_saves(run, 1, 2, 3, days=DUE_DAYS)
    age(write_data(run.parent / "results"), DUE_DAYS)
    site.run("track", run.parent, "--keep-last", "2")
    site.configure(tiers={"fast": {"budget": "1K"}})


def data_stamps(site):
    """Leaves out holds and trash, in which a sweep reads the file system's clock."""
    found = stamps(site.work) | stamps(site.fast) | stamps(site.scratch)
    return {path: stamp for path, stamp in found.items() if path.name not in ("holds", "trash")}


def test_a_dry_run_writes_nothing_and_is_the_real_run_and_a_second_changes_nothing(site, busy):
    before = stamps(site.root)
    text, plan = site.run("sweep", "--dry-run"), site.json("sweep", "--dry-run")
    assert stamps(site.root) == before
    assert {action for action, _ in actions(plan)} == {"empty", "trash", "evict", "rescue"}
    assert len(text.lines) == len(plan["steps"])

    assert site.run("sweep").out == text.out

    after = data_stamps(site)
    assert sweep(site) == []
    assert data_stamps(site) == after


@once
def test_quiet_is_silent_and_each_action_is_on_record_with_its_reason(site, busy):
    shutil.rmtree(user_records(site) / "history")
    plan = site.json("sweep", "--dry-run")["steps"]

    for _ in range(2):
        result = site.run("sweep", "--quiet")
        assert (result.out, result.err) == ("", "")

    (history,) = (user_records(site) / "history").iterdir()
    lines = [json.loads(line) for line in history.read_text().splitlines()]
    fields = ("action", "path", "reason")
    assert [[line[f] for f in fields] for line in lines] == [[s[f] for f in fields] for s in plan]


@twice
def test_sweeps_at_once_do_the_work_once(site, run, busy):
    for process in [site.start("sweep") for _ in range(3)]:
        process.wait()

    assert steps_in(run) == steps_in(site.promoted / "ft") == [2, 3]
    assert len(list(site.promoted.rglob("results.dat"))) == 1
    assert sweep(site) == []


@once
def test_a_sweep_needs_only_a_home(site, run):
    bare = dict.fromkeys(site.environment()) | {"HOME": site.home}
    write_saves(run, 1, 2, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1", env={"XDG_STATE_HOME": None})
    site.configure(tiers={"scratch": {"rescue_to": ["fast"]}})

    result = site.run("sweep", "--quiet", env=bare, engine="", cwd="/")

    assert (result.out, result.err) == ("", "")
    assert steps_in(run) == steps_in(site.fast / "checkpoints/ft") == [2]


@once
@pytest.mark.system
def test_a_sweep_runs_from_cron(site, run):
    write_saves(run, 1, 2, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1", env={"XDG_STATE_HOME": None})
    mail = site.home / "mail"
    job = f"{{ {site.program} sweep --quiet; echo exit $?; }} >{mail} 2>&1"
    crontab = write(site.outside / "crontab", f'HOME={site.home}\nMAILTO=""\n@reboot root {job}\n')

    namespaces = ("unshare", "--mount", "--pid", "--mount-proc", "--kill-child")
    cron = site.spawn(*namespaces, "sh", "-ec", LONE_CRON, "sh", crontab)
    cron.wait_until(lambda: mail.exists() and "exit" in mail.read_text(), "the job has run")

    assert mail.read_text() == "exit 0\n"
    assert steps_in(run) == steps_in(site.promoted / "ft") == [2]


@once
def test_each_path_is_rescued_to_the_project_that_it_was_tracked_in(site):
    projects = {name: site.root / f"work-{name}" for name in "ab"}
    for name, work in projects.items():
        work.mkdir()
        write_saves(site.scratch / name, 1, days=DUE_DAYS)
        site.run("track", site.scratch / name, env={"WORK": work})

    site.run("sweep")

    assert [names(work / "checkpoints") for work in projects.values()] == [["a"], ["b"]]
    assert not site.promoted.exists()


@once
@pytest.mark.system
def test_an_unmounted_scratch_fails_the_sweep_and_costs_no_copy(site, spare, model):
    site.scratch = spare / "scratch"
    with mount_tmpfs(site.scratch, "size=8m"):
        write_saves(site.scratch / "ft", 1, 2, days=DUE_DAYS)
        site.run("track", site.scratch / "ft", "--keep-last", "2")
        site.run("sweep")
    dropped, _ = write_saves(site.work / "other", 1, 2)
    site.run("track", site.work / "other", "--keep-last", "1", env={"SCRATCH": None})

    result = site.run("sweep", "--json", code=1)

    assert actions(result.json) == [("trash", dropped)]
    assert str(site.scratch) in result.err
    assert steps_in(site.promoted / "ft") == [1, 2]
    assert names(site.scratch) == []
    assert len(site.json("status", code=None)["tracked"]) == 2


@once
@pytest.mark.system
def test_nothing_is_rescued_into_the_mount_point_of_an_unmounted_tier(site, spare, run):
    site.work = spare / "work"
    write_saves(run, 1, days=DUE_DAYS)
    with mount_tmpfs(site.work, "size=8m"):
        site.run("track", run)

    site.run("sweep", code=1)

    assert names(site.work) == []
    assert steps_in(site.fast / "checkpoints/ft") == [1]


@once
def test_d2_a_copy_on_a_tier_that_is_gone_is_no_copy(site, model):
    item = pull_unleased(site, model)
    site.run("track", site.scratch)
    site.configure(tiers={"fast": {"budget": "1K"}})
    site.work.rename(site.root / "away")

    assert site.run("sweep", code=None).code in (1, 5)
    assert item.exists()
    assert not site.work.exists()


@once
@pytest.mark.parametrize("closed", ["", "checkpoint-2", "checkpoint-2/trainer_state.json"])
def test_a_sweep_goes_on_past_a_run_that_it_cannot_read(team, closed):
    runs = team.ann.scratch / "runs"
    for name in "abc":
        write_saves(runs / name, 1, 2)
    team.ann.own(runs)
    team.ann.run("track", runs, "--keep-last", "1")
    (runs / "b" / closed).chmod(0)

    result = team.ann.run("sweep", "--quiet", code=None)

    assert [steps_in(runs / name) for name in "abc"] == [[2], [1, 2], [2]]
    assert result.code != 0
    assert "runs/b" in result.err


@once
def test_a_damaged_record_of_an_exemption_does_not_expose_its_run(site, run):
    write_saves(run, 1, 2)
    site.run("track", run)
    (record,) = (user_records(site) / "tracked").glob("*.json")
    site.run("track", run.parent, "--keep-last", "1")
    record.write_text("{")

    result = site.run("sweep", code=None)

    assert result.code != 0
    assert record.name in result.err
    assert steps_in(run) == [1, 2]


@once
def test_pull_and_promote_warn_while_a_sweep_is_overdue_or_has_failed(site, run, model):
    (save,) = write_saves(run, 1)

    def warnings():
        results = (site.run("pull", model, "--quiet"), site.run("promote", save, "--quiet"))
        assert results[0].err == results[1].err
        return results[0].err

    site.run("track", run)
    assert warnings() == ""
    age_records(user_records(site) / "tracked", "since_ns", days=9)
    site.run("sweep", "--dry-run")
    assert "overdue" in warnings()
    site.run("sweep")
    assert warnings() == ""
    age_records(user_records(site) / "sweeps", "time_ns", days=2.1)
    assert "overdue" in warnings()

    site.configure(tiers={"fast": {"budget": "1B"}})
    site.run("sweep", code=5)
    site.configure()
    assert "failed" in warnings()
    site.run("sweep")
    assert warnings() == ""


@twice
def test_an_abandoned_draft_is_cleared_after_three_days(site, large_model):
    site.start_midway("pull", large_model).kill()
    (draft,) = site.drafts()

    age(draft, days=2.9)
    assert sweep(site) == []
    age(draft, days=3.1)
    assert [action for action, _ in sweep(site)] == ["clear"]

    assert site.drafts() == []
    assert sum(tier["staged_bytes"] for tier in site.json("status")["tiers"]) == 0


@once
def test_a_rescue_that_is_stopped_is_finished_by_the_next_sweep(site, run):
    save = write_checkpoint(run, 1, LONG_COPY_BYTES)
    age(run, DUE_DAYS)
    site.run("track", run)
    process = site.start_midway("sweep")

    process.send(signal.SIGTERM)
    process.wait(75)
    assert len(site.drafts()) == 1
    site.run("sweep")

    assert contents(site.promoted / "ft" / save.name) == contents(save)
    assert site.drafts() == []


def test_the_scrub_repairs_rot_and_losses_from_another_copy(site, model):
    item = site.pull(model)
    flip_byte(item / "model.safetensors")
    (item / "config.json").unlink()

    result = site.run("sweep", "--scrub", "--quiet")

    assert contents(item) == contents(model)
    assert "repaired" in result.err


@twice
@pytest.mark.parametrize("size", ["same", "other"])
def test_the_scrub_reports_an_edit_and_leaves_it(site, model, size):
    item = site.pull(model)
    config = item / "config.json"
    config.chmod(0o644)
    config.write_text(config.read_text().replace("gpt2", "gpt3" if size == "same" else "llama"))
    later = config.stat().st_mtime + 2
    os.utime(config, (later, later))
    edited = contents(item)

    result = site.run("sweep", "--scrub", "--quiet")

    assert contents(item) == edited
    assert "edited" in result.err


@once
def test_rot_with_no_other_copy_fails_the_sweep(site):
    source = write_data(site.outside / "a")
    item = site.promote(source)
    shutil.rmtree(source)
    flip_byte(item / "a.dat")

    assert str(item) in site.run("sweep", "--scrub", "--quiet", code=4).err
    site.run("sweep", "--scrub", code=4)
    site.run("rm", item)
    site.run("sweep", "--scrub")


@once
def test_the_scrub_takes_a_share_each_night_and_rotates(site):
    items = [site.pull(write_data(site.work / name)) for name in "abcd"]
    assert sweep(site) == []
    age_records(site.fast / ".stage/items", "time_ns", days=8)

    assert sweep(site, "--scrub", "none") == []
    assert sweep(site) == [("verify", items[0])]
    assert sweep(site) == []
    assert sweep(site, "--scrub", "50%") == [("verify", item) for item in items[1:3]]
    assert len(sweep(site, "--scrub")) == 4


@once
def test_bad_words_are_refused_before_anything_is_done(site, run):
    write_saves(run, 1, 2)
    site.run("track", run, "--keep-last", "1")

    for words in ("--scrub 150%", "--scrub -1", "--scrub nan", "--scrub some", "--dryrun", "x"):
        site.run("sweep", *words.split(), code=2)

    assert steps_in(run) == [1, 2]
