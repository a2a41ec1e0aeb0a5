"""Whether new saves continue the run that their folder held, and when a checkpoint is the same."""

import os
import shutil

import pytest

from support.lifecycle import DUE_DAYS, age_trash, steps_in, sweep, write_saves
from support.matrix import once, once_on_disk, twice
from support.samples import write, write_checkpoint
from support.site import ANN, PROJECT, User
from support.trees import age, files, names
from support.volumes import mount_tmpfs
from support.watching import Watch, wait_for_copy


def write_logged(run, step, *, experiment, days):
    """A checkpoint whose log has all the rows of its experiment so far."""
    rows = [{"step": at, "loss": experiment + 1 / at} for at in range(50, step + 1, 50)]
    save = write_checkpoint(run, step, seed=1000 * experiment, log_history=rows)
    age(save, days)
    return save


def empty(run):
    for name in names(run):
        path = run / name
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def rescued(site):
    """The steps of the copies, for each run."""
    return [steps_in(site.promoted / name) for name in names(site.promoted)]


@pytest.fixture
def rescued_run(site, run):
    """Its only copy is of step 200, and the rules keep one."""
    write_saves(run, 100, 200, days=DUE_DAYS + 1)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    return run


@twice
@pytest.mark.parametrize("step", [100, 200, 500])
def test_a_new_experiment_in_a_purged_folder_costs_the_old_one_no_copy(site, rescued_run, step):
    shutil.rmtree(rescued_run)
    site.run("sweep")
    age(write_checkpoint(rescued_run, step, seed=7), DUE_DAYS)

    site.run("sweep")
    age_trash(site, site.work, 4)
    site.run("sweep")

    assert rescued(site) == [[200], [step]]
    assert site.latest(rescued_run) == rescued_run / f"checkpoint-{step}"


@once_on_disk
def test_a_folder_that_was_made_anew_between_two_sweeps_holds_a_new_run(site, rescued_run):
    shutil.rmtree(rescued_run)
    write_saves(rescued_run, 500, days=DUE_DAYS)

    site.run("sweep")

    assert rescued(site) == [[200], [500]]


@once
def test_a_folder_that_has_lost_its_log_was_emptied(site, run):
    write(run / "train.log", "step 100\n")
    write_saves(run, 100, days=DUE_DAYS + 1)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    empty(run)
    write_saves(run, 500, days=DUE_DAYS)

    site.run("sweep")

    assert rescued(site) == [[100], [500]]


@once
def test_what_the_purge_has_left_does_not_tie_a_new_experiment_to_the_old(site, run):
    (save,) = write_saves(run, 100, days=45)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    (save / "optimizer.pt").unlink()
    (save / "model.safetensors").unlink()
    write_checkpoint(run, 500, seed=7)

    site.run("sweep")

    assert steps_in(site.promoted / "ft") == [100]


@once
@pytest.mark.parametrize("taken", ["trainer_state.json", "*.pt", "[orst]*"])
def test_what_the_purge_has_left_is_no_new_run(site, run, taken):
    (save,) = write_saves(run, 100, days=45)
    copy = site.promote(run)
    for file in list(save.glob(taken)):
        file.unlink()

    assert site.latest(run) == copy


@twice
def test_a_trainer_that_keeps_only_its_last_save_is_one_run(site, rescued_run):
    for step in (300, 400):
        write_saves(rescued_run, step, days=DUE_DAYS)
        shutil.rmtree(rescued_run / f"checkpoint-{step - 100}")
        site.run("sweep")

    assert rescued(site) == [[400]]


@once
def test_a_job_that_resumes_from_a_copy_continues_its_run(site, run):
    write_saves(run, 100, days=45)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    shutil.rmtree(run)
    site.run("sweep")

    site.latest(run)
    write_saves(run, 200, days=DUE_DAYS)
    site.run("sweep")

    assert names(site.promoted) == ["ft"]


@once
@pytest.mark.parametrize(("experiment", "runs"), [(1, [[400]]), (2, [[200], [400]])])
@pytest.mark.parametrize("leave", [empty, shutil.rmtree])
def test_the_training_log_settles_it(site, run, experiment, runs, leave):
    write_logged(run, 200, experiment=1, days=DUE_DAYS + 1)
    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")
    leave(run)
    write_logged(run, 400, experiment=experiment, days=DUE_DAYS)

    site.run("sweep")

    assert rescued(site) == runs


@once
def test_a_rerun_over_old_checkpoints_is_a_new_run_and_is_pruned(site, run):
    for step in (100, 200, 300):
        write_logged(run, step, experiment=1, days=DUE_DAYS)
    site.run("track", run.parent, "--keep-last", "3")
    site.run("sweep")

    for step in range(100, 600, 100):
        write_logged(run, step, experiment=2, days=0)
        site.run("sweep")

    assert (steps_in(run), rescued(site)[0]) == ([300, 400, 500], [100, 200, 300])


@once
def test_the_saves_that_an_earlier_run_has_left_give_no_way_to_a_new_ones(site, run):
    write_logged(run, 200, experiment=1, days=2)
    site.run("track", run.parent, "--keep-last", "1")
    for step in (500, 600):
        write_logged(run, step, experiment=2, days=0)

    site.run("sweep")

    assert steps_in(run) == [200, 600]


@once
def test_a_folder_that_may_have_been_emptied_during_a_long_pause_holds_a_new_run(site, rescued_run):
    empty(rescued_run)
    write_saves(rescued_run, 500, 600)

    site.run("sweep")

    assert rescued(site) == [[200]]


@once
def test_jobs_that_resume_through_latest_are_one_run_though_each_starts_a_new_log(site, run):
    for step in (100, 200, 300):
        site.run("latest", run, "--allow-none")
        write(run / "next.txt").rename(run / "train.log")
        write_checkpoint(run, step)
        shutil.rmtree(run / f"checkpoint-{step - 100}", ignore_errors=True)
        site.run("watch", run, "--keep-last", "1", "--", "true")

    assert names(site.promoted) == ["ft"]


@once
def test_one_watch_is_one_run_though_its_trainer_makes_the_folder_anew(site, run):
    watch = Watch(site, run, "--keep-last", "1")
    wait_for_copy(watch.process, write_checkpoint(run, 100))
    shutil.rmtree(run)
    write_checkpoint(run, 200)

    watch.end()

    assert rescued(site) == [[200]]


@once
def test_a_watch_of_an_emptied_folder_starts_a_new_run(site, rescued_run):
    empty(rescued_run)
    watch = Watch(site, rescued_run)
    write_checkpoint(rescued_run, 500)

    watch.end()

    assert rescued(site) == [[200], [500]]


@once
def test_moving_each_checkpoint_away_leaves_it_one_run(site, run):
    for step in (100, 200):
        write_checkpoint(run, step)
        site.run("promote", run, "--move")
        site.run("ls", run)

    assert rescued(site) == [[100, 200]]


def touch_in_place(run):
    for name in sorted(names(run), reverse=True):
        age(run / name, 0)


def copy_without_times(run):
    spare = run.rename(run.parent.parent / "spare")
    shutil.copytree(spare, run, copy_function=shutil.copy)
    shutil.rmtree(spare)
    touch_in_place(run)


@twice
@pytest.mark.parametrize("retime", [touch_in_place, copy_without_times])
def test_new_times_on_the_same_bytes_change_nothing(site, run, retime):
    for step in (100, 200, 300):
        write_saves(run, step, days=DUE_DAYS + 3 - step // 100)
    site.run("track", run.parent, "--keep-last", "3")
    site.run("sweep")
    retime(run)

    assert sweep(site) == []

    rows = site.json("ls", run)["checkpoints"]
    assert [(row["step"], len(row["copies"])) for row in rows] == [(100, 1), (200, 1), (300, 1)]
    assert site.latest(run) == run / "checkpoint-300"


@once
def test_rules_by_date_go_by_when_the_bytes_were_first_saved(site, run):
    for step in (100, 200, 300, 400):
        write_saves(run, step, days=5 - step // 100)
    site.run("track", run.parent, "--keep-daily", "4")
    touch_in_place(run)

    site.run("sweep")

    assert steps_in(run) == [100, 200, 300, 400]


@once
def test_a_copy_of_a_save_with_new_times_is_of_the_same_checkpoint(site, run):
    write_saves(run, 100, days=3)
    site.run("track", run.parent)
    touch_in_place(run)

    copy = site.promote(run)

    assert [row["copies"] for row in site.json("ls", run)["checkpoints"]] == [[str(copy)]]


@once
def test_a_rescue_that_holds_results_is_kept_without_a_word(site, rescued_run):
    results = write(site.promoted / "ft/checkpoint-200/eval_results.json")
    write_saves(rescued_run, 300)

    assert results.parent not in [path for _, path in sweep(site, "--dry-run")]
    assert "left in place" not in site.run("sweep").err
    assert results.exists()


@once
def test_a_teammates_saves_fill_no_slot(team):
    ann, bob = team.ann, team.bob
    run = ann.scratch / "runs/ft"
    write_saves(run, 100, 200, days=DUE_DAYS + 1)
    ann.own(ann.scratch)
    theirs = [bob.own(save) for save in write_saves(run, 300, 400, days=DUE_DAYS)]
    ann.run("track", run.parent, "--keep-last", "2")

    ann.run("sweep")
    for save in theirs:
        shutil.rmtree(save)
    ann.run("sweep")

    assert steps_in(run) == [100, 200]
    assert steps_in(ann.promoted / "ft") == [100, 200, 300, 400]


@once
@pytest.mark.parametrize(("experiment", "resumed"), [(1, 300), (2, 200)])
def test_latest_takes_a_teammates_save_unless_it_is_of_another_training(team, experiment, resumed):
    run = team.ann.scratch / "runs/ft"
    write_logged(run, 200, experiment=1, days=2)
    team.ann.own(team.ann.scratch)
    team.bob.own(write_logged(run, 300, experiment=experiment, days=1))

    assert team.ann.latest(run) == run / f"checkpoint-{resumed}"


@once
def test_a_pin_that_the_owners_sweep_would_not_see_is_refused(team):
    (save,) = write_saves(team.ann.scratch / "runs/ft", 100)
    (shared,) = write_saves(team.ann.work / "runs/ft", 100)
    team.ann.own(team.ann.scratch)
    team.ann.own(shared.parent.parent, PROJECT)

    assert "cannot see your pins" in team.bob.run("pin", save, code=6).err
    team.bob.run("pin", shared)


@once_on_disk
@pytest.mark.parametrize("command", [["watch", "--", "true"], ["promote"]])
@pytest.mark.parametrize("is_tracked_first", [True, False])
def test_a_run_is_rescued_into_its_own_project(team, command, is_tracked_first):
    ann = team.ann.as_user(User(ANN.uid, (PROJECT, PROJECT + 1)))
    other = ann.root / "other-work"
    other.mkdir()
    os.chown(other, 0, PROJECT + 1)
    other.chmod(0o2770)
    in_other = {"WORK": other, "FAST": None}
    run = ann.scratch / "runs/ft"
    write_saves(run, 100, 200, 300, days=DUE_DAYS)
    ann.own(ann.scratch)
    track = ("track", run.parent, "--keep-last", "2", "--share")

    if is_tracked_first:
        ann.run(*track)
    ann.run(command[0], run, *command[1:], env=in_other)
    if not is_tracked_first:
        ann.run(*track)
    ann.run("sweep")

    assert names(ann.promoted) == []
    assert steps_in(run) == steps_in(other / "checkpoints/ft") == [200, 300]

    shutil.rmtree(run)
    write_saves(run, 50, days=DUE_DAYS)
    ann.own(run)
    ann.run("sweep")

    assert (rescued(ann), names(other / "checkpoints")) == ([[50]], ["ft"])


@once
def test_a_new_run_belongs_to_the_project_of_its_watch(site, rescued_run):
    other = site.root / "other-work"
    other.mkdir()
    shutil.rmtree(rescued_run)
    watch = Watch(site, rescued_run, env={"WORK": other, "FAST": None})
    write_saves(rescued_run, 50, days=DUE_DAYS)
    watch.end()
    write_saves(rescued_run, 60, days=DUE_DAYS - 1)

    site.run("sweep")

    assert rescued(site) == [[200]]
    assert steps_in(other / "checkpoints/ft") == [60]


@pytest.mark.system
@once_on_disk
def test_watch_trains_and_keeps_its_rules_with_a_full_home(site, run, spare, cleanup):
    site.home = cleanup.enter_context(mount_tmpfs(spare / "home", "size=4k,nr_inodes=2"))
    write(site.home / "filler", bytes(4096))
    watch = Watch(site, run, "--keep-last", "1")
    wait_for_copy(watch.process, write_checkpoint(run, 100))
    write_checkpoint(run, 200)

    watch.end()

    assert rescued(site) == [[200]]
    assert list(files(site.home)) == ["filler"]


@once
def test_checkpoints_that_are_moved_at_once_are_all_remembered(site, run):
    saves = write_saves(run, *range(1, 9))

    for move in [site.start("promote", save, "--move") for save in saves]:
        move.wait()

    assert site.latest(run) == site.promoted / "ft/checkpoint-8"
    assert rescued(site) == [list(range(1, 9))]
