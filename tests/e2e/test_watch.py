"""What `watch` promotes, and what becomes of the copies."""

import itertools
import os
import shutil
import signal
import time

import pytest

from support.lifecycle import age_trash, limit_work, steps_in, sweep, trash, write_saves
from support.matrix import once, twice
from support.runs import (
    MEGATRON_TRACKER,
    write_adapter,
    write_deepspeed,
    write_evaluated,
    write_lightning,
    write_megatron,
    write_unfinished,
)
from support.samples import (
    MIB,
    PIECE,
    write,
    write_checkpoint,
    write_files,
    write_model,
    write_torch_zip,
)
from support.sanitized import SANITIZER
from support.site import SLOWLY
from support.trees import age, contents, cut_tail, names, stamps
from support.watching import BRISKLY, Watch, promoted_names, save_and_wait, wait_for_copy

SLOW_BYTES = 5 * PIECE


@pytest.fixture
def copies(site):
    return site.promoted / "ft"


def start_slow_copy(site, watch, run, step):
    save = write_checkpoint(run, step, SLOW_BYTES)
    watch.process.wait_until(site.drafts, "it is copying")
    return save


@twice
def test_each_checkpoint_is_promoted_once_it_is_complete(site, run, copies):
    watch = Watch(site, run, "--json")
    first = save_and_wait(watch.process, run, 1)
    second = write_unfinished(run, 2)
    third = write_checkpoint(run, 3)
    wait_for_copy(watch.process, third)
    assert steps_in(copies) == [1, 3]

    write(second / "trainer_state.json", '{"global_step": 2, "log_history": []}')
    wait_for_copy(watch.process, second)
    before = stamps(run)
    report = watch.end().json

    assert first == copies / "checkpoint-1"
    assert all(contents(copies / name) == contents(run / name) for name in names(run))
    assert stamps(run) == before
    assert names(run) == names(copies) == [f"checkpoint-{step}" for step in (1, 2, 3)]
    assert report == {
        "run": str(run),
        "path": str(copies / "checkpoint-3"),
        "promoted": 3,
        "missed": 0,
        "command_exit_code": 0,
    }


@once
def test_it_follows_the_saves_of_other_trainers_and_of_several_runs(site):
    top = site.scratch / "runs"
    watch = Watch(site, top)
    write_model(top / "old-trainer/tmp-checkpoint-5")
    deep = top / "pl/lightning_logs/version_0/checkpoints"

    for save in (
        write_deepspeed(top / "ds", 10),
        write_lightning(deep / "epoch=0-step=5.ckpt", 5),
        write_adapter(top / "sweep/lora"),
        write_megatron(top / "mega", 1),
        write_checkpoint(top / "lora-steps-100", 7),
    ):
        site.run("verify", wait_for_copy(watch.process, save))

    watch.end()
    assert names(site.promoted) == ["ds", "lora", "lora-steps-100", "mega", "pl"]
    assert len(promoted_names(watch.process)) == 5


@once
def test_a_save_that_only_its_pointer_completes_is_noticed(site, run):
    write_megatron(run, 1)
    second = write_megatron(site.scratch, 2).rename(run / "iter_0000002")
    watch = Watch(site, run)
    wait_for_copy(watch.process, run / "iter_0000001")

    write(run / MEGATRON_TRACKER, "2")

    wait_for_copy(watch.process, second)
    watch.end()


@twice
def test_each_state_of_a_folder_that_is_saved_over_is_a_version(site, run):
    watch = Watch(site, run, "--keep-last", "2")
    states = []
    for seed in range(3):
        states.append(contents(write_adapter(run, seed=seed)))
        watch.process.wait_until(lambda: len(promoted_names(watch.process)) == len(states), "copy")
    watch.end()

    kept = [contents(copy) for copy in (site.promoted / "ft").iterdir()]
    assert sorted(kept, key=states.index) == states[1:]


@pytest.mark.parametrize("write_save", [write_adapter, write_model])
@once
def test_logs_in_a_folder_that_is_saved_over_neither_stop_a_copy_nor_cause_one(
    site, run, write_save
):
    expected = contents(write_save(run))
    script = 'while :; do echo step >> "$0"; done'
    site.spawn("sh", "-c", script, write(run / "train.log"))
    watch = Watch(site, run, "--keep-last", "1")
    copy = wait_for_copy(watch.process, run)

    watch.end()

    assert contents(copy) == expected
    assert names(copy.parent) == [copy.name]


@once
def test_a_trainer_that_starts_over_in_the_old_folders_is_followed(site, run):
    write_saves(run, *range(1, 10), days=1)
    write_checkpoint(run, 10)
    watch = Watch(site, run)
    wait_for_copy(watch.process, run / "checkpoint-10")
    wait_for_copy(watch.process, write_checkpoint(run, 11))
    time.sleep(1)  # The look that follows a copy would see it anyway.

    save = write_checkpoint(run, 7, seed=100)

    assert contents(wait_for_copy(watch.process, save)) == contents(save)
    watch.end()


@pytest.mark.parametrize("is_whole", [True, False])
@once
def test_the_last_save_of_a_rewound_run_is_the_one_that_counts(site, run, copies, is_whole):
    write_saves(run, 300, days=1)
    watch = Watch(site, run, "--json")
    time.sleep(1)  # A file system may keep only whole seconds.
    save = write_checkpoint(site.scratch, 200)
    if not is_whole:
        cut_tail(save / "optimizer.pt")
    save.rename(run / save.name)

    if is_whole:
        assert watch.end().json["path"] == str(copies / save.name)
    else:
        assert "checkpoint-200 is incomplete or damaged" in watch.end(code=4).err
    assert steps_in(copies) == ([200, 300] if is_whole else [300])


@once
def test_a_run_that_has_only_earlier_copies_is_a_warning(site, run):
    write_saves(run, 1, days=1)
    Watch(site, run).end()
    shutil.rmtree(run)

    assert "has copies from earlier" in Watch(site, run).end().err


@once
def test_the_last_promote_comes_before_a_copy_that_has_not_begun(site, run):
    write_evaluated(run, 1, eval_loss=0.1)
    write_checkpoint(run, 2, 2 * SLOW_BYTES)
    watch = Watch(site, run, *SLOWLY, "--metric", "eval_loss", "--keep-best", "1")
    watch.process.wait_until(site.drafts, "it is copying")
    write_checkpoint(run, 3)

    watch.end()

    assert promoted_names(watch.process) == [f"checkpoint-{step}" for step in (2, 3, 1)]


@once
def test_the_last_promote_takes_a_run_that_is_tracked_by_itself(site, run, copies):
    write_checkpoint(run.parent / "other", 1)
    site.run("track", run, "--keep-last", "1")
    save = write_checkpoint(site.outside / "ft", 1)
    command = ["sh", "-c", 'sleep 1; mv "$0" "$1"', save.parent, run]

    report = site.run("watch", run.parent, "--interval", "1h", "--json", "--", *command).json

    assert report["path"] == str(copies / save.name)


@once
def test_a_new_run_with_lower_steps_is_promoted_beside_the_old_copy(site, run):
    write_checkpoint(run, 9)
    Watch(site, run, "--keep-last", "1").end()
    saved = (run / "checkpoint-9/trainer_state.json").stat().st_mtime
    shutil.rmtree(run)
    os.utime(write_checkpoint(run, 1) / "trainer_state.json", (saved, saved))

    Watch(site, run).end()

    assert [steps_in(folder) for folder in sorted(site.promoted.iterdir())] == [[9], [1]]


@once
def test_of_earlier_checkpoints_only_the_newest_and_the_best_are_taken(site, run, copies):
    for step, loss in (1, 0.9), (2, 0.1), (3, 0.8), (4, 0.7):
        age(write_evaluated(run, step, eval_loss=loss), 5 - step)
    watch = Watch(site, run)
    wait_for_copy(watch.process, run / "checkpoint-2")
    watch.end()

    assert promoted_names(watch.process) == ["checkpoint-4", "checkpoint-2"]
    assert "promoted 0 checkpoints" in Watch(site, run).end().err
    assert steps_in(copies) == [2, 4]


@twice
def test_it_finishes_a_copy_before_it_skips_to_the_newest_and_the_best(site, run):
    watch = Watch(site, run, *SLOWLY)
    start_slow_copy(site, watch, run, 1)
    watch.process.pause()
    for step, loss in (2, 0.5), (3, 0.1), (4, 0.6), (5, 0.7):
        write_evaluated(run, step, eval_loss=loss)
    watch.process.resume()

    wait_for_copy(watch.process, run / "checkpoint-2")
    watch.end()

    assert promoted_names(watch.process) == [f"checkpoint-{step}" for step in (1, 5, 3, 4, 2)]


@pytest.mark.parametrize("flags", [(), ("--compress",)], ids=["plain", "packed"])
@twice
@pytest.mark.slow
def test_a_copy_finishes_though_the_trainer_deletes_the_checkpoint(site, run, flags):
    save = write_checkpoint(run, 1, SLOW_BYTES)
    write_torch_zip(save / "optimizer.pt", 2 * PIECE)
    expected = contents(save)
    watch = Watch(site, run, *SLOWLY, "--jobs", "1", "--json", *flags)
    watch.process.wait_until(site.drafts, "it is copying")

    watch.process.pause()
    assert steps_in(site.promoted / "ft") == []
    shutil.rmtree(save)
    watch.process.resume()

    copy = wait_for_copy(watch.process, save)
    assert contents(site.copy(copy, site.outside / "plain")) == expected
    assert watch.end().json["missed"] == 0


@once
def test_a_save_that_comes_and_goes_during_a_copy_is_a_miss(site, run):
    watch = Watch(site, run, "--bwlimit", "1M")
    start_slow_copy(site, watch, run, 1)
    steps = itertools.count(2)

    def rotate():
        step = next(steps)
        write_checkpoint(run, step)
        shutil.rmtree(run / f"checkpoint-{step - 1}")
        return "were deleted before they could be promoted" in watch.process.err

    watch.process.wait_until(rotate, "it has warned of misses")
    assert promoted_names(watch.process) == []


@once
def test_a_held_file_that_is_written_to_is_not_published(site, run, copies):
    watch = Watch(site, run, *SLOWLY)
    save = start_slow_copy(site, watch, run, 1)

    watch.process.pause()
    with (save / "model.safetensors").open("r+b") as weights:
        shutil.rmtree(save)
        weights.seek(SLOW_BYTES - 8)
        weights.write(b"changed")
    watch.process.resume()

    watch.process.wait_for_message(f"step 1 of {run} was deleted")
    assert steps_in(copies) == []
    watch.end(code=3)


@once
def test_too_many_files_to_hold_open_are_copied_all_the_same(site, run, copies):
    save = write_checkpoint(run, 1)
    write_files(save, *(f"{number}.dat" for number in range(300)))

    result = Watch(site, run, wrapper=["prlimit", "--nofile=200"]).end()

    assert "too many files to hold them open" in result.err
    assert contents(copies / save.name) == contents(save)


@once
def test_copies_are_packed_as_the_flag_the_run_or_the_tier_says(site, run):
    def is_packed(step, *flags):
        save = write_checkpoint(run, step, 64 << 10)
        Watch(site, run, *flags).end()
        copy = site.promoted / "ft" / save.name
        assert contents(site.copy(copy, site.outside / save.name)) == contents(save)
        return not (copy / "model.safetensors").exists()

    site.configure(tiers={"work": {"compress": True}})
    assert is_packed(1)
    site.run("track", run.parent, "--compress=none")
    assert not is_packed(2, "--keep-last", "2")
    assert is_packed(3, "--compress")


@once
def test_repeated_misses_are_a_warning(site, run, copies):
    limit_work(site, "1G", "1G")
    watch = Watch(site, run, "--json")
    for step in 1, 2:
        save = write_checkpoint(run, step)
        watch.process.wait_for_message(f"could not promote {save}")
        assert "were deleted" not in watch.process.err
        shutil.rmtree(save)
        write_unfinished(run, step + 10)
        watch.process.wait_for_message(f"step {step} of {run} was deleted")

    watch.process.wait_for_message(f"warning: 2 checkpoints of {run} were deleted")
    assert watch.end(code=4).json["missed"] == 2


@once
def test_a_copy_that_failed_is_tried_again(site, run):
    used = write(site.outside / "used", "1G 1G")
    site.configure(tiers={"work": {"quota_command": f"/bin/cat {used}"}})
    watch = Watch(site, run)
    save = write_checkpoint(run, 1)
    watch.process.wait_for_message(f"could not promote {save}")

    write(used, "0 1G")

    wait_for_copy(watch.process, save)
    watch.end()


@twice
def test_copies_follow_the_rules_while_what_was_promoted_or_pinned_stays(site, run, copies):
    watch = Watch(site, run, "--keep-last", "2", "--keep-best", "1")
    for step, loss in enumerate((0.9, 0.8, 0.7, 0.1, 0.6, 0.5, 0.4), start=1):
        save_and_wait(watch.process, run, step, loss)
        if step == 1:
            site.promote(run)
        if step == 2:
            site.run("pin", run / "checkpoint-2")
    watch.process.wait_until(lambda: 5 not in steps_in(copies), "it has dropped a copy")
    watch.end()

    assert steps_in(copies) == [1, 2, 4, 6, 7]
    assert steps_in(run) == [1, 2, 3, 4, 5, 6, 7]
    assert sorted(trash(site)) == [copies / "checkpoint-3", copies / "checkpoint-5"]

    site.run("track", run, "--keep-last", "1")
    sweep(site)
    assert steps_in(copies) == [1, 2, 7]


@once
def test_the_rules_of_a_tracked_folder_apply_as_they_are_now(site, run, copies):
    site.run("track", run.parent, "--keep-last", "1")
    watch = Watch(site, run)
    save_and_wait(watch.process, run, 1)
    save_and_wait(watch.process, run, 2)
    watch.process.wait_until(lambda: steps_in(copies) == [2], "it has dropped a copy")

    site.run("untrack", run.parent)
    save_and_wait(watch.process, run, 3)

    assert "no rules" not in watch.end().err
    assert steps_in(copies) == [2, 3]


@once
def test_a_copy_stays_until_a_newer_one_is_there(site, run, copies):
    write_checkpoint(run, 1)
    Watch(site, run, "--keep-last", "1").end()
    limit_work(site, "1G", "1G")
    write_checkpoint(run, 2)

    Watch(site, run).end(code=5)

    assert steps_in(copies) == [1]


@once
def test_a_lasting_copy_stays_until_a_newer_one_lasts(site, run, copies):
    write_checkpoint(run, 1)
    Watch(site, run, "--keep-last", "1").end()
    write_checkpoint(run, 2)

    Watch(site, run, "--to", "local", "--now").end()

    assert steps_in(copies) == [1]


@once
def test_a_copy_stays_when_its_step_is_saved_again_with_the_same_bytes(site, run, copies):
    write_saves(run, 1, days=1)
    Watch(site, run, "--keep-last", "1").end()
    write_checkpoint(run, 1)
    Watch(site, run).end()

    sweep(site)

    assert steps_in(copies) == [1]


@once
def test_dropped_copies_leave_the_trash_after_their_term_or_with_now(site, run, copies):
    def save_under_watch(step, *flags):
        write_checkpoint(run, step)
        Watch(site, run, "--keep-last", "1", *flags).end()
        return sorted(path.name for path in trash(site))

    site.run("rm", site.promote(write_checkpoint(site.scratch / "other", 9)))
    save_under_watch(1)
    assert save_under_watch(2) == ["checkpoint-1", "checkpoint-9"]
    age_trash(site, site.work, 4)
    assert save_under_watch(3) == ["checkpoint-2", "checkpoint-9"]
    assert save_under_watch(4, "--now") == ["checkpoint-9"]
    assert steps_in(copies) == [4]


@once
def test_without_rules_it_warns_and_leaves_a_tenth_of_the_quota(site, run, copies):
    limit_work(site, "95M", "100M")
    watch = Watch(site, run, "--quiet")
    assert "has no rules" in watch.process.err
    write_checkpoint(run, 1, MIB)
    watch.process.wait_until(lambda: steps_in(copies), "the first has a copy")

    write_checkpoint(run, 2, MIB)
    watch.process.wait_for_message("a tenth of its space must stay free; limit the copies")
    assert steps_in(copies) == [1]

    watch.end()
    assert steps_in(copies) == [1, 2]


@once
def test_copies_in_the_trash_give_way_to_a_newer_checkpoint(site, run, copies):
    limit_work(site, "95M", "100M")
    watch = Watch(site, run, "--keep-last", "1")
    save_and_wait(watch.process, run, 1)
    save_and_wait(watch.process, run, 2)

    save_and_wait(watch.process, run, 3)

    watch.end()
    assert steps_in(copies) == [3]


@once
def test_latest_and_promote_find_the_copies(site, run, copies):
    (save,) = write_saves(run, 1, days=41)
    Watch(site, run).end()
    shutil.rmtree(save)  # As the purge would.

    assert site.latest(run) == site.promote(run) == copies / save.name


@once
def test_a_run_outside_the_tiers_goes_to_a_folder_of_its_own(site):
    save = write_checkpoint(site.outside / "a run\n", 1)
    write(site.outside / "a run\n/logs/events")

    report = Watch(site, save.parent, "--to", "fast:kept", "--verify", "--json").end().json

    assert report["path"] == str(site.fast / "kept/a run\n/checkpoint-1")


@pytest.mark.parametrize("signals", [1, 2])
@once
def test_without_a_command_a_signal_ends_it_after_the_last_promote(site, run, copies, signals):
    process = site.start("watch", run, "--interval", "1h", *SLOWLY)
    process.wait_for_message("watching")
    write_checkpoint(run, 1, SLOW_BYTES)
    process.send(signal.SIGTERM)
    process.wait_until(site.synced_pieces, "it is copying")

    if signals == 1:
        assert process.wait().path == copies / "checkpoint-1"
    else:
        process.send(signal.SIGTERM)
        process.wait(75)
        assert steps_in(copies) == []


@once
def test_a_failed_last_promote_is_the_exit_code_of_a_successful_command(site, run):
    assert "has no checkpoint" in Watch(site, run).end(code=3).err

    write_checkpoint(run, 1)
    cut_tail(write_checkpoint(run, 2) / "model.safetensors")
    assert "checkpoint-2 is incomplete or damaged" in Watch(site, run).end(code=4).err
    assert steps_in(site.promoted / "ft") == [1]

    write_checkpoint(run, 3)
    limit_work(site, "1G", "1G")
    assert "could not promote the run's newest" in Watch(site, run).end(code=5).err
    assert "could not promote the run's newest" in Watch(site, run).end(42).err


@once
def test_what_is_wrong_is_said_before_the_command_starts(site, run):
    mark = site.outside / "started"
    for words, cause in (
        ((write(site.scratch / "file"),), "is not a folder"),
        ((run, "--to", run / "copies"), "is inside the watched folder"),
        ((run, "--to", site.outside), "is not in any tier"),
        ((run, "--interval", "0s"), "must be above zero"),
        ((run, "--interval", "soon"), "is not a duration"),
        ((run, "--metric", "loss"), "need a rule"),
        ((run, "python"), "put -- before the COMMAND"),
    ):
        assert cause in site.run("watch", *words, "--", "touch", mark, code=2).err
    assert "$WORK" in site.run("watch", run, "--", "touch", mark, env={"WORK": None}, code=2).err
    assert "no command follows" in site.run("watch", run, "--", code=2).err
    if SANITIZER != "thread":  # It turns vfork() into fork(), whose child cannot tell us the cause.
        assert "cannot run absent" in site.run("watch", run, "--", "absent", code=3).err
    assert not mark.exists()
    assert not run.exists()


@once
def test_the_team_can_read_what_a_typed_watch_promotes(team):
    run = team.ann.scratch / "runs/ft"
    write_checkpoint(run, 1)
    team.ann.own(run.parent).chmod(0o700)

    team.ann.run("watch", run, *BRISKLY, "--", "true")

    copy = team.ann.promoted / "ft/checkpoint-1"
    assert team.bob.can_read(copy)
    assert not team.eve.can_read(copy)
