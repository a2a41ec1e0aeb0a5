"""What a sweep copies away before the purge takes it, and what becomes of those copies."""

import os
import shutil

import pytest

from support.lifecycle import (
    DUE_DAYS,
    actions,
    limit_work,
    paused_once_gone,
    steps_in,
    sweep,
    trash,
    write_data,
    write_saves,
)
from support.matrix import once, twice
from support.runs import (
    write_adapter,
    write_deepspeed,
    write_evaluated,
    write_lightning,
    write_megatron,
    write_unfinished,
)
from support.samples import MIB, write, write_checkpoint, write_files, write_model, write_torch_zip
from support.site import LONG_COPY_BYTES, PROJECT
from support.trees import (
    DAY_SECONDS,
    age,
    contents,
    describe,
    files,
    flip_byte,
    mode,
    names,
    stamps,
    walk,
)


@pytest.fixture
def rescued(site):
    """Where the copies of `run` go."""
    return site.promoted / "ft"


def descriptions(top):
    return sorted(describe(path) for path in files(top).values())


def test_what_is_kept_and_due_is_copied_once_and_the_run_is_left_alone(site, run, rescued):
    dropped, due = write_saves(run, 1, 2, days=DUE_DAYS)
    (young,) = write_saves(run, 3, days=32)
    before = stamps(due), stamps(young)
    site.run("track", run.parent, "--keep-last", "2")

    assert sweep(site) == [("trash", dropped), ("rescue", due)]

    assert names(rescued) == ["checkpoint-2"]
    assert names(run) == ["checkpoint-2", "checkpoint-3"]
    assert (stamps(due), stamps(young)) == before
    assert contents(rescued / due.name) == contents(due)
    site.run("verify", rescued / due.name)
    assert sweep(site) == []


def test_no_atime_is_refreshed(site, run):
    write_saves(run, 1, 2)
    write(run / "train.log")
    write_data(run.parent / "results")
    write_data(site.scratch / "untracked")
    age(site.scratch, DUE_DAYS)
    top = site.imitation.backing / "scratch" if site.imitation else site.scratch
    paths = list(files(top).values())
    before = [path.stat().st_atime_ns for path in paths]

    for words in (["track", run.parent], ["status"], ["sweep"], ["sweep", "--scrub"], ["status"]):
        site.run(*words)

    assert steps_in(site.promoted / "ft") == [1, 2]
    assert [path.stat().st_atime_ns for path in paths] == before


@once
@pytest.mark.parametrize("old", ["atime", "mtime"])
def test_the_deadline_is_that_of_the_oldest_time_of_the_oldest_file(site, run, old):
    (save,) = write_saves(run, 1)
    age(save / "rng_state.pth", DUE_DAYS)
    then, now = (save / "rng_state.pth").stat().st_mtime, save.stat().st_mtime
    os.utime(save / "rng_state.pth", (then, now) if old == "atime" else (now, then))
    site.run("track", run)

    assert sweep(site) == [("rescue", save)]


@once
def test_the_purge_and_the_destination_follow_todays_settings(site, run):
    (save,) = write_saves(run, 1, days=9)
    site.run("track", run)
    assert sweep(site) == sweep(site) == []

    site.configure(tiers={"scratch": {"purge_after": "14d", "rescue_to": ["fast", "work"]}})

    assert sweep(site) == [("rescue", save)]
    assert steps_in(site.fast / "checkpoints/ft") == [1]


@once
@pytest.mark.parametrize("loss", ["one file", "the run"])
def test_latest_finds_the_rescue_after_the_purge(site, run, rescued, loss):
    *_, newest = write_saves(run, 1, 2, days=41)
    expected = contents(newest)
    site.run("track", run)
    site.run("sweep")
    if loss == "the run":
        shutil.rmtree(run.parent)
    else:
        (newest / "optimizer.pt").unlink()

    site.run("sweep")
    result = site.run("latest", run)

    assert result.path == rescued / newest.name
    assert "warning" in result.err
    assert contents(result.path) == expected


@once
@pytest.mark.parametrize("layout", ["deepspeed", "megatron", "lightning", "torch"])
def test_a_rescue_of_any_layout_can_be_resumed(site, run, layout):
    for step in (10, 20):
        if layout == "torch":
            write_torch_zip(run / f"model-{step}.pt", seed=step)
            write_torch_zip(run / f"optimizer-{step}.pt", seed=step)
        elif layout == "lightning":
            write_lightning(run / f"epoch=0-step={step}.ckpt", step)
        else:
            {"deepspeed": write_deepspeed, "megatron": write_megatron}[layout](run, step)
    age(run, 41)
    site.run("track", run, "--keep-last", "1")

    site.run("sweep")
    assert sweep(site) == site.json("status")["at_risk"] == []
    expected = descriptions(run)
    shutil.rmtree(run)

    report = site.json("latest", run)
    assert (report["step"], report["resumable"], report["is_copy"]) == (20, True, True)
    assert set(expected) <= set(descriptions(site.promoted))


@once
def test_an_earlier_deepspeed_save_is_rescued_with_a_pointer_to_itself(site, run, rescued):
    for step in (10, 20):
        write_deepspeed(run, step)
    age(run, DUE_DAYS)
    site.run("track", run)

    site.run("sweep")

    for tag in ("global_step10", "global_step20"):
        assert (rescued / tag / "latest").read_text().strip() == tag
    assert sweep(site) == []


@once
def test_results_and_loose_files_are_rescued_whole_and_again_when_they_change(site, run, rescued):
    write_saves(run, 1)
    write(run / "train.log", "loss\n")
    results = write_files(run.parent / "results", "old.dat", "sub/new.dat")
    age(run / "train.log", DUE_DAYS)
    age(results / "old.dat", DUE_DAYS)
    site.run("track", run.parent)

    site.run("sweep")

    assert contents(rescued / "files") == {"train.log": describe(run / "train.log")}
    (first,) = (path.parent for path in site.promoted.rglob("old.dat"))
    assert contents(first) == contents(results)
    write(results / "later.dat")
    assert sweep(site) == []
    age(results / "later.dat", DUE_DAYS)
    assert sweep(site) == [("rescue", results)]
    assert len(list(site.promoted.rglob("later.dat"))) == 1
    assert first.exists()


@once
@pytest.mark.parametrize("is_lost", [False, True])
def test_d3_an_earlier_rescue_of_results_gives_way_only_to_a_whole_later_one(site, is_lost):
    results = write_files(site.scratch / "runs/results", "old.dat")
    age(results, DUE_DAYS)
    site.run("track", results.parent, "--keep-last", "1")
    site.run("sweep")
    (first,) = (path.parent for path in site.promoted.rglob(".stage"))
    age(write(results / "later.dat"), DUE_DAYS)

    with paused_once_gone(site, first, "sweep"):
        (later,) = site.promoted.rglob("later.dat")
        if is_lost:
            later.parent.chmod(0o755)
            later.with_name("old.dat").unlink()

    assert first.exists() == is_lost


@once
@pytest.mark.slow
def test_a_log_that_grows_during_the_copy_does_not_cost_the_old_results(site):
    results = write_data(site.scratch / "results", LONG_COPY_BYTES // 2)
    age(results, DUE_DAYS)
    log = write(results / "train.log")
    site.run("track", results)
    process = site.start_midway("sweep")

    write(log, "one more line\n")
    process.wait()

    assert describe(results / "results.dat") in descriptions(site.promoted)
    assert sweep(site) == []


@once
def test_a_due_file_that_is_still_written_to_is_rescued(site):
    log = write(site.scratch / "results/train.log")
    os.utime(log, (log.stat().st_mtime - DUE_DAYS * DAY_SECONDS, log.stat().st_mtime))
    site.run("track", log.parent, "--keep-last", "1")

    site.run("sweep")

    assert describe(log) in descriptions(site.promoted)


@once
def test_an_offline_wandb_run_with_its_dangling_links_is_rescued(site):
    wandb = site.scratch / "wandb"
    offline = write_files(wandb / "offline-run-1", "run-1.wandb", "files/output.log")
    (wandb / "latest-run").symlink_to(offline.name)
    (offline / "debug-core.log").symlink_to(site.local / "gone.log")
    age(wandb, DUE_DAYS)
    site.run("track", wandb)

    site.run("sweep")

    assert descriptions(site.promoted).count(describe(offline / "run-1.wandb")) == 1
    assert sweep(site) == []


@once
def test_two_runs_of_one_name_are_rescued_apart(site):
    runs = [site.scratch / "runs/a/ft", site.scratch / "runs/b/ft"]
    saves = [write_checkpoint(run, 1, seed=seed) for seed, run in enumerate(runs)]
    expected = [contents(save) for save in saves]
    age(site.scratch, 41)
    site.run("track", site.scratch / "runs")

    site.run("sweep")
    shutil.rmtree(site.scratch / "runs")

    assert [contents(site.latest(run)) for run in runs] == expected


@once
def test_a_damaged_save_behind_a_complete_one_is_neither_rescued_nor_at_risk(site, run):
    write_unfinished(run, 1)
    whole = write_checkpoint(run, 2)
    age(run, DUE_DAYS)
    site.run("track", run)

    assert sweep(site) == [("rescue", whole)]
    assert site.json("status")["at_risk"] == []


@once
def test_a_run_with_nothing_whole_is_rescued_as_damaged(site, run, rescued):
    partial = write_unfinished(run, 1)
    age(run, DUE_DAYS)
    site.run("track", run)

    assert "warning" in site.run("sweep").err

    assert contents(rescued / partial.name) == contents(partial)
    assert [item["state"] for item in site.json("ls")["items"]] == ["damaged"]
    assert sweep(site) == []


@once
def test_d1_only_a_copy_with_the_same_bytes_spares_a_rescue(site, run):
    whole, slim, rewritten, rotten = write_saves(run, 1, 2, 3, 4)
    site.promote(whole)
    site.promote(slim, "--weights-only")
    site.promote(rewritten)
    write_checkpoint(run, 3, seed=7)
    flip_byte(site.promote(rotten) / "model.safetensors")
    age(run, DUE_DAYS)
    site.run("track", run)

    assert sorted(sweep(site)) == [("rescue", save) for save in (slim, rewritten, rotten)]

    copies = [contents(copy) for copy in (site.promoted / "ft").iterdir()]
    assert all(contents(save) in copies for save in run.iterdir())


@once
def test_d2_a_copy_on_a_tier_that_does_not_last_spares_no_rescue(site, run):
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    site.promote(save, "--to", "local")
    site.promote(save, "--to", "scratch")
    site.run("rm", site.promote(save))
    site.run("track", run)

    assert sweep(site) == [("rescue", save)]


@once
def test_a_rescue_that_is_lost_is_made_again(site, run, rescued):
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run)
    site.run("sweep")
    assert sweep(site) == []

    (rescued / save.name / "optimizer.pt").unlink()
    site.run("sweep")
    assert contents(rescued / save.name) == contents(save)

    shutil.rmtree(rescued)
    site.run("sweep")
    assert contents(rescued / save.name) == contents(save)


@once
def test_c6_the_whole_version_outlives_a_source_that_the_purge_thins(site):
    results = write_files(site.scratch / "results", "a.dat", "b.dat")
    expected = contents(results)
    age(results / "a.dat", 41)
    site.run("track", results, "--keep-last", "1")
    site.run("sweep")
    (whole,) = (path.parent for path in site.promoted.rglob("a.dat"))

    (results / "a.dat").unlink()
    assert sweep(site) == []
    age(write(results / "c.dat"), DUE_DAYS)
    site.run("sweep")
    site.run("sweep")

    assert contents(whole) == expected
    assert list(site.promoted.rglob("c.dat"))


@once
def test_the_next_tier_takes_what_the_first_has_no_room_for(site, run):
    write_saves(run, 1, days=DUE_DAYS)
    site.configure(tiers={"work": {"budget": "1K"}})
    site.run("track", run)

    assert [step["to"] for step in site.json("sweep")["steps"]] == ["fast"]
    assert steps_in(site.fast / "checkpoints/ft") == [1]


@once
def test_the_newest_and_the_best_of_each_run_go_first(site):
    runs = [site.scratch / "runs" / name for name in "ab"]
    for run in runs:
        for step, loss in enumerate((0.9, 0.1, 0.8, 0.7), start=1):
            history = [{"step": step, "eval_loss": loss}]
            age(write_checkpoint(run, step, MIB, log_history=history), 39 - step)
    limit_work(site, 0, "4.5M")
    site.run("track", site.scratch / "runs")

    result = site.run("sweep", "--json", code=5)

    assert [steps_in(site.promoted / run.name) for run in runs] == [[2, 4], [2, 4]]
    left = {str(run / f"checkpoint-{step}") for run in runs for step in (1, 3)}
    assert {risk["path"] for risk in result.json["at_risk"]} == left
    assert result.json["ok"] is False


@once
def test_only_the_newest_and_the_best_may_take_the_last_tenth(site, run, rescued):
    for step in (1, 2, 3):
        age(write_checkpoint(run, step, MIB), 39 - step)
    site.run("track", run)

    limit_work(site, "95M", "100M")
    site.run("sweep", code=5)
    assert steps_in(rescued) == [3]

    limit_work(site, "88.5M", "100M")
    site.run("sweep", code=5)
    assert steps_in(rescued) == [1, 3]


@once
def test_what_cannot_be_rescued_is_reported_with_its_deadline_even_when_quiet(site, run):
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    limit_work(site, "1G", "1G")
    site.run("track", run)
    (risk,) = site.json("status")["at_risk"]

    result = site.run("sweep", "--quiet", code=5)

    assert "runs/ft/checkpoint-1" in result.err
    assert risk["deadline"][:10] in result.err
    assert save.exists()


@once
def test_with_nowhere_to_rescue_to_the_sweep_fails(site, run):
    write_saves(run, 1, days=DUE_DAYS)
    no_tiers = {"WORK": None, "FAST": None}
    site.run("track", run, env=no_tiers)

    result = site.run("sweep", "--quiet", code=None, env=no_tiers)

    assert result.code != 0
    assert "checkpoint-1" in result.err


def test_a_quota_that_strikes_during_a_rescue_is_reported_and_the_next_tier_is_tried(lustre):
    (save,) = write_saves(lustre.scratch / "ft", 1, days=DUE_DAYS)
    lustre.run("track", save.parent)
    lustre.imitation.exceed_quota("write", tier="work")

    lustre.run("sweep")

    assert contents(lustre.fast / "checkpoints/ft" / save.name) == contents(save)
    assert lustre.drafts() == []


@once
@pytest.mark.parametrize("auto_remove", [True, False])
def test_a_pinned_save_that_is_not_whole_is_rescued_whatever_else_keeps_it(
    site, run, rescued, auto_remove
):
    site.configure(tiers={"scratch": {"auto_remove": auto_remove}})
    write_saves(run, 1)
    pinned, _ = write_unfinished(run, 2), write_unfinished(run, 3)
    age(run, DUE_DAYS)
    site.run("track", run)
    site.run("pin", pinned)

    site.run("sweep")

    assert steps_in(rescued) == [1, 2]


@once
def test_promoting_all_takes_a_save_and_its_rescue_for_one_checkpoint(site, run, rescued):
    saves = write_saves(run, 1, 2, days=DUE_DAYS)
    site.run("track", run)
    site.run("sweep")
    shutil.rmtree(saves[0])

    assert site.run("promote", run, "--all").lines == [str(rescued / save.name) for save in saves]


@once
def test_tracking_again_says_which_rules_it_replaces(site, run):
    site.run("track", run, "--keep-last", "3")
    assert "replaces" not in site.run("track", run, "--keep-last", "3").err
    assert "which were: --keep-last 3" in site.run("track", run, "--compress").err


@once
def test_d9_rescues_follow_their_runs_rules_and_what_was_promoted_stays(site, run, rescued):
    by_hand, adopted, pinned, plain = write_saves(run, 1, 2, 3, 4, days=DUE_DAYS)
    site.promote(by_hand)
    site.run("track", run, "--keep-last", "4")
    site.run("sweep")
    assert site.promote(adopted) == rescued / adopted.name
    site.run("pin", pinned)
    write_saves(run, 5)
    site.run("track", run, "--keep-last", "1")

    site.run("sweep")

    assert (steps_in(run), steps_in(rescued)) == ([3, 5], [1, 2, 3])
    assert rescued / plain.name in trash(site)


@once
def test_d9_rescues_follow_the_rules_once_the_purge_has_taken_the_run(site, run, rescued):
    for step, loss in enumerate((0.9, 0.1, 0.8, 0.7, 0.6), start=1):
        write_evaluated(run, step, eval_loss=loss)
    age(run, 41)
    site.run("track", run.parent)
    site.run("sweep")
    site.run("pin", run / "checkpoint-3")
    shutil.rmtree(run)
    site.run("track", run.parent, "--keep-last", "1", "--keep-best", "1")

    site.run("sweep")

    assert steps_in(rescued) == [2, 3, 5]


@once
def test_d9_what_was_promoted_follows_the_rules_of_the_folder_that_it_lies_in(site, run, rescued):
    write_saves(run, 1, 2, 3)
    site.run("promote", run, "--all")
    site.run("track", site.promoted, "--keep-last", "1")

    site.run("sweep")

    assert (steps_in(run), steps_in(rescued)) == ([1, 2, 3], [3])


@once
def test_d9_the_rescues_of_a_folder_that_is_saved_over_do_not_pile_up(site, run):
    site.run("track", run, "--keep-last", "1")
    for seed in (1, 2, 3):
        age(write_adapter(run, seed=seed), 39 - seed)
        site.run("sweep")
    site.run("sweep")

    (weights,) = site.promoted.rglob("adapter_model.safetensors")
    assert describe(weights) == describe(run / weights.name)


@once
def test_a_newer_save_on_scratch_does_not_cost_the_only_lasting_copy_of_the_best(site, run):
    age(write_evaluated(run, 1, eval_loss=0.1), 41)
    site.run("track", run, "--keep-best", "1")
    site.run("sweep")
    (run / "checkpoint-1/trainer_state.json").unlink()
    write_evaluated(run, 2, eval_loss=0.5)

    site.run("sweep")

    assert steps_in(site.promoted / "ft") == [1]


@once
@pytest.mark.parametrize("ending", ["untrack", "forget"])
def test_the_rescues_of_a_run_that_was_let_go_stay(site, run, rescued, ending):
    write_saves(run, 1, 2, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "2")
    site.run("sweep")
    shutil.rmtree(run)

    site.run(ending, run)
    write_saves(run, 7, 8, 9)
    site.run("sweep")

    assert steps_in(rescued) == [1, 2]


@pytest.fixture
def private_save(team):
    """Open to all by its own modes, but in a folder that only Ann can enter."""
    (save,) = write_saves(team.ann.scratch / "runs/ft", 1, days=DUE_DAYS)
    team.ann.own(team.ann.scratch)
    age(save, DUE_DAYS)
    team.ann.scratch.chmod(0o700)
    return save


@twice
def test_a1_a_rescue_adds_no_readers_until_it_is_promoted(team, private_save):
    team.ann.run("track", private_save.parent)
    team.ann.run("sweep")
    copy = team.ann.promoted / "ft" / private_save.name

    assert team.ann.can_read(copy)
    for path in walk(copy):
        assert not team.bob.can_read(path)
    team.bob.run("sweep", "--scrub")
    team.bob.run("status")

    assert team.ann.promote(private_save) == copy
    assert team.bob.can_read(copy)
    assert not team.eve.can_read(copy)


@once
def test_a1_a_private_rescue_does_not_shut_others_out_of_the_tier(team, private_save):
    team.ann.run("track", private_save.parent)
    team.ann.run("sweep")
    save = team.bob.own(write_checkpoint(team.bob.scratch / "ft", 1, seed=5))

    assert contents(team.bob.promote(save)) == contents(save)


@once
def test_a1_share_lets_the_team_read_a_rescue(team, private_save):
    team.ann.run("track", private_save.parent, "--share")

    report = team.ann.json("sweep")

    copy = team.ann.promoted / "ft" / private_save.name
    assert actions(report) == [("rescue", private_save)]
    assert team.bob.can_read(copy)
    assert not team.eve.can_read(copy)


@once
def test_a1_one_private_file_stays_private_in_a_rescue_and_in_its_repair(team):
    results = write_files(team.ann.scratch / "results", "open.dat", "token.dat")
    team.ann.own(team.ann.scratch, PROJECT)
    (results / "token.dat").chmod(0o600)
    age(results, DUE_DAYS)
    team.ann.run("track", results)
    team.ann.run("sweep")
    (token,) = team.ann.promoted.rglob("token.dat")

    assert not team.bob.can_read(token)
    token.unlink()
    team.ann.run("sweep", "--scrub")
    assert mode(token) & 0o077 == 0 or not team.bob.can_read(token)


@once
@pytest.mark.parametrize("linked", ["", "checkpoint-1"], ids=["run", "checkpoint"])
def test_a_link_to_untracked_checkpoints_gets_a_warning(site, run, linked):
    real = site.scratch / "elsewhere/ft"
    write_saves(real, 1)
    (run / linked).parent.mkdir(parents=True)
    (run / linked).symlink_to(real / linked)
    site.run("track", run.parent)

    assert f"stage track {real}" in site.run("sweep", "--quiet").err
    site.run("track", real)
    assert site.run("sweep", "--quiet").err == ""


@once
def test_a_rescue_of_results_takes_nothing_that_a_link_leads_out_to(site, run):
    secret = write(site.home / ".env")
    age(write_data(run), DUE_DAYS)
    (run / ".env").symlink_to(secret)
    site.run("track", run, "--share")

    site.run("sweep")

    assert (site.promoted / "runs/ft/.env").readlink() == secret


@once
def test_a_temporary_folder_in_scratch_is_purged_with_it(site):
    site.local = site.scratch / "tmp"
    (save,) = write_saves(site.local / "ft", 1, days=DUE_DAYS)
    site.run("track", save.parent)

    assert sweep(site) == [("rescue", save)]


@once
def test_a_copied_model_that_was_edited_is_rescued(site, run):
    site.copy(write_checkpoint(site.outside, 1), run / "model")
    write(run / "model/notes.txt")
    age(run, DUE_DAYS)
    site.run("track", run)

    site.run("sweep")

    assert contents(site.promoted / "ft/model") == contents(run / "model")


@once
@pytest.mark.slow
def test_a_log_that_grows_is_rescued_without_its_folder(site, run):
    log = write(write_data(run) / "out.log")
    age(run, DUE_DAYS)
    site.run("track", run)
    site.run("sweep")
    with log.open("a") as file:
        file.write("more\n")

    site.run("sweep")

    (later,) = (site.promoted / "runs").glob("ft@*")
    assert list(files(later)) == ["out.log"]
    assert sweep(site) == []


@once
def test_a_tracked_path_that_vanishes_is_reported(site, run):
    write_saves(run, 1)
    site.run("track", run)
    shutil.rmtree(run)

    assert "vanished" in site.run("sweep", "--quiet").err
    assert site.run("sweep", "--quiet").err == ""


@once
@pytest.mark.parametrize(
    ("left", "warning"),
    [("optimizer.pt", "rescued only if you pin it"), ("notes.dat", "are not rescued")],
)
def test_what_the_purge_has_left_of_a_runs_saves_is_not_rescued_as_results(
    site, run, left, warning
):
    (save,) = write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run)
    site.run("sweep")
    shutil.rmtree(save)
    age(write_torch_zip(run / "checkpoint-2" / left), 41)

    result = site.run("sweep", "--json")

    assert actions(result.json) == []
    assert warning in result.err


@once
def test_remains_of_an_unfinished_save_take_no_slot_of_the_last_copy(site, run):
    (whole,) = write_saves(run, 12, days=42)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    (thinned,) = write_saves(run, 14, days=41)
    shutil.rmtree(whole)
    for name in ("trainer_state.json", "training_args.bin", "scheduler.pt"):
        (thinned / name).unlink()

    site.run("sweep")

    assert site.latest(run) == site.promoted / "ft/checkpoint-12"


@once
def test_remains_without_weights_are_not_rescued(site, run):
    (whole,) = write_saves(run, 14, days=41)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    for step, left in (7, ["trainer_state.json"]), (9, ["scheduler.pt", "config.json"]):
        (save,) = write_saves(run, step, days=43)
        for file in [file for file in save.iterdir() if file.name not in left]:
            file.unlink()
        age(save, 43)
    shutil.rmtree(whole)

    site.run("sweep")

    assert sweep(site) == []
    assert steps_in(site.promoted / "ft") == [14]


@once
def test_weights_that_the_purge_has_left_take_no_slot_of_a_rescued_checkpoint(site, run):
    write_saves(run, 1, 2, days=42)
    site.run("track", run, "--keep-last", "2")
    site.run("sweep")
    for save in list(run.iterdir()):
        shutil.rmtree(save)
    for step in (3, 4):
        age(write_model(run / f"checkpoint-{step}"), 41)

    site.run("sweep")

    assert sweep(site) == []
    assert steps_in(site.promoted / "ft") == [1, 2, 3, 4]


def thin_until_they_look_like_models(site, saves, state="complete"):
    """It takes two: a run's only save passes for one that the Trainer has just begun."""
    for save in saves:
        for name, path in files(save).items():
            if name not in ("config.json", "model.safetensors", "optimizer.pt"):
                path.unlink()
        age(save, 45)
    listed = site.json("ls", saves[0].parent)["checkpoints"]
    assert {one["state"] for one in listed if one["path"] in map(str, saves)} == {state}


@once
def test_rescued_remains_that_come_to_look_like_a_model_are_not_rescued_again(site, run, rescued):
    saves = write_saves(run, 1, 2, days=45)
    for save in saves:
        (save / "scheduler.pt").unlink()
    age(run, 45)
    site.run("track", run)
    assert sorted(sweep(site)) == [("rescue", save) for save in saves]

    thin_until_they_look_like_models(site, saves)

    assert sweep(site) == []
    assert names(rescued) == names(run)


@once
def test_thinned_weights_are_rescued_though_a_passing_copy_shows_the_loss(site, run, rescued):
    saves = write_saves(run, 1, 2, days=45)
    site.run("promote", run, "--all", "--to", "scratch:elsewhere")
    thin_until_they_look_like_models(site, saves, "unknown")
    site.run("track", run)

    assert sorted(sweep(site)) == [("rescue", save) for save in saves]

    assert all(contents(rescued / save.name) == contents(save) for save in saves)
    assert sweep(site) == []
