"""The user's own commands: `watch --on-promote` for each copy, and `notify` for failures."""

import os
from pathlib import Path

import pytest

from support.lifecycle import DUE_DAYS, age_leases, limit_work, steps_in, sweep, write_saves
from support.matrix import once
from support.samples import MIB, write_checkpoint, write_json
from support.trees import contents, names
from support.watching import Watch, save_and_wait, wait_for_copy

pytestmark = once

ON_PROMOTE = 'printf "%s\\0" "$STAGE_STEP" "$STAGE_PATH" "$STAGE_RUN" >> "$HOME/calls"'
NOTIFY = 'printf "%s\\0" "$STAGE_EVENT" "$STAGE_PATH" "$STAGE_MESSAGE" >> "$HOME/calls"'
FULL_WORK = {"work": {"quota_command": "echo 1M 1M"}, "scratch": {"rescue_to": ["work"]}}


def calls(site):
    """The three variables of each call of ON_PROMOTE or NOTIFY."""
    log = site.home / "calls"
    words = os.fsdecode(log.read_bytes()).split("\0")[:-1] if log.exists() else []
    return [tuple(words[at : at + 3]) for at in range(0, len(words), 3)]


def events(site):
    return [event for event, _, _ in calls(site)]


def test_a_slow_hook_delays_no_copy_and_each_copy_gets_one_call_in_order(site, run):
    hook = f'until [ -e "$HOME/go" ]; do sleep 0.05; done; {ON_PROMOTE}'
    site.cleanup.callback((site.home / "go").touch)
    watch = Watch(site, run, "--on-promote", hook)

    copies = {step: save_and_wait(watch.process, run, step) for step in (1, 2, 3)}
    assert calls(site) == []
    (site.home / "go").touch()
    watch.end()

    assert calls(site) == [(str(step), str(copy), str(run)) for step, copy in copies.items()]


def test_the_watch_waits_for_the_last_hook_and_keeps_its_output_apart(site, run):
    save = write_checkpoint(run, 1)
    hook = 'sleep 0.2; cp -r "$STAGE_PATH" "$HOME/seen"; echo "submitted $((6 * 7))"'

    result = site.run("watch", run, "--on-promote", hook, "--", "echo", "trained")

    assert contents(site.home / "seen") == contents(save)
    assert result.out == "trained\n"
    assert "submitted 42" in result.err


def test_a_copy_that_is_there_already_gets_no_call(site, run):
    write_checkpoint(run, 1)

    for _ in range(2):
        site.run("watch", run, "--on-promote", ON_PROMOTE, "--", "true")

    assert len(calls(site)) == 1


def test_names_stay_text(site):
    run = site.scratch / "$(touch ran) `touch ran`;'a\" *\n\udcff"
    write_checkpoint(run, 1)

    site.run("watch", run, "--on-promote", ON_PROMOTE, "--", "true", env={"STAGE_RUN": "stale"})

    [(_, path, folder)] = calls(site)
    assert folder == str(run)
    assert contents(Path(path)) == contents(run / "checkpoint-1")
    assert names(site.outside) == []


@pytest.mark.parametrize("hook", ["exit 3", "kill -KILL $$", "no-such-program"])
def test_a_hooks_failure_is_a_warning(site, run, hook):
    watch = Watch(site, run, "--on-promote", hook)
    for step in 1, 2:
        save_and_wait(watch.process, run, step)

    assert watch.end().err.count("warning: --on-promote for") == 2


def test_no_rule_drops_a_copy_until_its_lease_ends(site, run):
    watch = Watch(site, run, "--keep-last", "1", "--on-promote", "true")
    for step in 1, 2, 3:
        save_and_wait(watch.process, run, step)
    watch.end()

    sweep(site)
    assert steps_in(site.promoted / "ft") == [1, 2, 3]

    age_leases(site.work, 2)
    sweep(site)
    assert steps_in(site.promoted / "ft") == [3]


@pytest.mark.parametrize("is_requeued", [False, True], ids=["one-job", "a-job-each"])
def test_the_oldest_lease_gives_way_to_a_newer_checkpoint(site, run, is_requeued):
    site.configure(tiers={"work": {"budget": "2.5M"}}, notify=NOTIFY)
    flags = ("--keep-last", "1", "--on-promote", "true")
    if is_requeued:
        for step in 1, 2, 3:
            write_checkpoint(run, step, MIB)
            result = site.run("watch", run, *flags, "--", "true")
    else:
        watch = Watch(site, run, *flags)
        for step in 1, 2, 3:
            wait_for_copy(watch.process, write_checkpoint(run, step, MIB))
        result = watch.end()

    assert steps_in(site.promoted / "ft") == [2, 3]
    assert "checkpoint-1 may be removed before --on-promote" in result.err
    assert calls(site) == []


def test_notify_is_silent_while_all_is_well_and_if_the_training_fails(site, run):
    site.configure(notify=NOTIFY)
    assert '"command"' in site.run("watch", run, "--json", "--", "false", code=1).out
    write_saves(run, 1, 2, days=DUE_DAYS)

    site.run("watch", run, "--", "false", code=1)
    site.run("track", run)

    assert ("rescue", run / "checkpoint-1") in sweep(site)
    assert calls(site) == []


def test_notify_hears_of_data_that_a_sweep_could_not_rescue(site):
    (save,) = write_saves(site.scratch / "$(touch ran)", 1, days=DUE_DAYS)
    site.configure(tiers=FULL_WORK, notify=NOTIFY)
    site.run("track", save.parent)

    site.run("sweep", "--dry-run", code=5)
    assert calls(site) == []
    site.run("sweep", code=5)

    [(event, path, message)] = calls(site)
    assert (event, path) == ("at-risk", str(save))
    assert f"could not rescue {save}" in message
    assert names(site.outside) == []


def test_notify_hears_of_a_failed_sweep_and_its_own_failure_is_a_warning(site, model):
    site.pull(model)
    site.configure(tiers={"fast": {"budget": "1K"}}, notify=f"{NOTIFY}; echo sent; exit 9")

    result = site.run("sweep", "--json", code=5)

    assert events(site) == ["sweep-failed"]
    assert result.json["error"]["message"] in calls(site)[0][2]
    assert "warning: the notify command exited with 9" in result.err


def test_notify_hears_of_a_watchs_first_failed_copy_and_of_its_last_promote(site, run):
    site.configure(tiers=FULL_WORK, notify=NOTIFY)
    watch = Watch(site, run)

    write_checkpoint(run, 1)
    watch.process.wait_until(lambda: calls(site), "it has told of the copy")
    write_checkpoint(run, 2)
    watch.end(code=5)

    assert events(site) == ["at-risk", "watch-failed"]
    assert calls(site)[-1][1] == str(run)


def test_notify_hears_of_a_watch_that_cannot_start(site, run):
    site.configure(notify=NOTIFY)

    site.run("watch", run, "--to", site.outside, "--", "true", code=2)

    assert events(site) == ["watch-failed"]


@pytest.mark.parametrize("key", ["notify", "on_promote"])
def test_the_projects_file_sets_no_hook(site, run, key):
    write_json(site.work / "stage.yaml", {key: NOTIFY})
    write_saves(run, 1, 2, days=DUE_DAYS)

    site.run("watch", run, "--", "true")
    site.run("track", run)
    limit_work(site, "1M", "1M")
    result = site.run("sweep", code=5)

    assert calls(site) == []
    assert key in result.err
