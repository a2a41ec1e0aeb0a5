"""A checkpoint is chosen, copied and dropped whole, and only on evidence."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.lifecycle import DUE_DAYS, actions, steps_in, write_saves
from support.matrix import once
from support.runs import write_deepspeed
from support.samples import (
    write,
    write_checkpoint,
    write_json,
    write_model,
    write_safetensors,
    write_torch_zip,
)
from support.trees import age, contents, cut_tail, files, names

pytestmark = once


def write_series(run, pattern, numbers, **state):
    """One torch file for each number, saved a day apart."""
    for days, number in enumerate(reversed(numbers), start=2):
        age(write_torch_zip(run / pattern.format(number), seed=number, state=state), days)


def write_ranks(run, step, days):
    saves = [run / f"mp_rank_{rank:02}/step={step}.ckpt" for rank in range(2)]
    for seed, save in enumerate(saves):
        age(
            write_torch_zip(save, seed=seed, state={"state_dict": {}, "optimizer_states": []}), days
        )
    return saves


def keep_one(site, run):
    site.run("track", run, "--keep-last", "1")
    return site.run("sweep")


@pytest.mark.parametrize("pattern", ["model_{}.pt", "checkpoint_{}.pt", "fold{}_epoch9.pt"])
def test_folds_are_neither_dropped_nor_resumed_from(site, run, pattern):
    write_series(run, pattern, range(3), optimizer={}, epoch=9, step=630)

    swept = keep_one(site, run)

    assert len(names(run)) == 3
    assert "keeping all of" in swept.err
    assert "--order" in site.run("latest", run, "--allow-none", code=2).err


def test_bare_numbers_are_dropped_once_the_user_says_that_they_count(site, run):
    write_series(run, "model_{}.pt", [1, 2, 3], optimizer={})
    assert "--order step" in keep_one(site, run).err
    assert len(names(run)) == 3
    assert "--all" in site.run("promote", run).err

    site.run("latest", run, "--order", "step")
    site.run("sweep")

    assert names(run) == ["model_3.pt"]


def test_a_plan_lists_the_members_in_all_folders_and_restore_brings_them_back(site, run):
    old, new = write_ranks(run, 100, days=3), write_ranks(run, 200, days=2)
    site.run("track", run, "--keep-last", "1")

    (step,) = site.json("sweep")["steps"]

    assert step["members"] == [str(path) for path in old]
    assert sorted(files(run).values()) == new
    site.run("restore", old[1])
    assert all(path.exists() for path in old)


def test_one_ranks_folder_stands_for_the_run_and_is_never_pruned_alone(site, run):
    old, new = write_ranks(run, 100, days=3), write_ranks(run, 200, days=2)
    cut_tail(new[1])

    assert site.latest(run / "mp_rank_00") == old[0]
    assert "other parts" in keep_one(site, run / "mp_rank_00").err
    assert old[0].exists()


def test_members_in_several_folders_are_rescued_once_and_resumed_from(site, run):
    write_ranks(run, 100, days=DUE_DAYS)
    expected = contents(run)
    site.run("track", run)

    assert [verb for verb, _ in actions(site.json("sweep"))] == ["rescue"]
    assert actions(site.json("sweep")) == []

    (item,) = (site.promoted / "ft").iterdir()
    assert contents(item) == expected
    assert site.latest(item) == item / "mp_rank_00/step=100.ckpt"


def test_a_move_takes_all_members_and_nothing_else(site, run):
    write_ranks(run, 100, days=1)
    write(run / "mp_rank_01/train.log")

    printed = site.promote(run, "--move")

    assert list(files(run)) == ["mp_rank_01/train.log"]
    assert site.latest(run) == printed


def test_weights_that_were_saved_over_are_passed_over_unless_a_copy_has_their_hash(site, run):
    older, save = write_saves(run, 100, 200, days=2)
    site.promote(run)

    os.utime(save / "model.safetensors")
    assert site.latest(run) == save

    write_safetensors(save / "model.safetensors", seed=7)
    assert site.latest(run) == site.promoted / "ft/checkpoint-200"
    site.run("forget", run)
    assert site.latest(run) == older


def test_weights_whose_optimizer_was_deleted_are_served_and_kept(site, run):
    stripped, _, _ = write_saves(run, 100, 200, 300, days=2)
    (stripped / "optimizer.pt").unlink()

    assert contents(site.pull(stripped)) == contents(stripped)
    copy = site.promote(stripped)
    keep_one(site, run)

    assert steps_in(run) == [100, 300]
    assert site.latest(copy, "--loadable") == copy
    site.run("latest", copy, code=4)


def test_an_optimizer_that_lacks_a_rank_is_not_promoted_but_its_weights_are(site, run):
    tag = write_deepspeed(run, 100)
    (tag / "zero_pp_rank_1_mp_rank_00_optim_states.pt").unlink()

    site.run("promote", tag, code=4)

    copy = site.promote(tag, "--weights-only")
    assert names(copy / tag.name) == ["mp_rank_00_model_states.pt"]


def test_the_folder_made_for_a_pointer_goes_with_its_save(site, run):
    first = write_deepspeed(run, 100)
    write(run / "latest", "global_step150")
    made = site.latest(run)
    assert site.latest(run) == made != run

    write_deepspeed(run, 120)
    write(run / "latest", "global_step150")
    shutil.rmtree(first)

    assert (site.latest(run) / "latest").read_text() == "global_step120"
    assert not made.exists()


@pytest.mark.parametrize(
    "name",
    [
        "optimizer.pt",
        "out/state.pt",
        "model_7.pt",
        "ckpt-100.dat",
        "run_100.save",
        "lora-000003.safetensors",
    ],
)
def test_what_could_be_a_save_is_resumed_from_or_refused(site, run, name):
    if name.endswith(".safetensors"):
        write_safetensors(run / name)
    else:
        write_torch_zip(run / name)

    result = site.run("latest", run, "--allow-none", code=None)

    assert (result.code, result.out) in [(4, ""), (0, f"{run / name}\n")]


def test_the_counts_inside_say_whether_the_save_without_a_key_is_the_newest(site, run):
    age(write_torch_zip(run / "checkpoint.pth", state={"optimizer": {}, "epoch": 47}), 2)
    write_torch_zip(run / "checkpoint0040.pth", state={"optimizer": {}, "epoch": 41})

    assert site.latest(run) == run / "checkpoint.pth"


def test_the_copy_of_a_doubtful_save_is_no_better_than_it(site, run):
    for days, step in (4, 100), (3, 200), (2, 300):
        for name in "model.pt", "optimizer.pt", "head.pt":
            age(write_torch_zip(run / f"step_{step}" / name, seed=step), days)
    (run / "step_300/head.pt").unlink()

    site.promote(run / "step_300")
    shutil.rmtree(run / "step_300")

    assert site.json("ls", run)["checkpoints"][-1]["state"] == "unknown"
    keep_one(site, run)
    assert site.latest(run) == run / "step_200"


def test_what_the_purge_left_of_a_trainers_save_is_not_taken_for_another_trainers(site, run):
    age(write_checkpoint(run, 100), 50)
    copy = site.promote(run)
    shutil.rmtree(run / "checkpoint-100")
    write_safetensors(run / "checkpoint-200/model.safetensors")
    write_torch_zip(run / "checkpoint-200/optimizer.pt")
    age(run, 45)

    assert site.latest(run) == copy


def test_a_cut_file_that_is_saved_over_may_have_been_whole(site, run):
    cut_tail(write_torch_zip(run / "ckpt.pt"), 30)

    assert "overwritten" in site.run("latest", run, "--allow-none", code=4).err


def test_state_that_is_saved_over_goes_along_unless_only_weights_are_wanted(site, run):
    write_series(run, "model_step{}.pt", [1, 2])
    age(write_torch_zip(run / "optimizer.pt"), 2)

    assert set(files(site.promote(run).parent)) == {"model_step2.pt", "optimizer.pt"}
    assert set(files(site.promote(run, "--weights-only").parent)) == {"model_step2.pt"}


def test_a_final_file_at_the_top_goes_with_its_settings(site, run):
    write_series(run / "checkpoints", "step_{}.pt", [1, 2], optimizer={})
    age(write_torch_zip(run / "pretrained.pt"), 9)
    write_torch_zip(run / "model.pt")
    write(run / "config.yaml")

    printed = site.promote(run)

    assert printed.name == "model.pt"
    assert set(files(printed.parent)) == {"model.pt", "config.yaml"}


class TestFinalModel:
    @pytest.fixture
    def model(self, run):
        write_saves(run, 100, 200, days=2)
        expected = contents(write_model(run.parent / "expected", seed=9))
        shutil.rmtree(run.parent / "expected")
        write_model(run, seed=9)
        write_torch_zip(run / "training_args.bin")
        write(run / ".env", "HF_TOKEN=secret\n")
        write(run / "train.log")
        return expected

    def test_promote_prints_it_and_saves_the_checkpoint_too(self, site, run, model):
        assert contents(site.promote(run)) == model
        assert names(site.promoted / "ft") == ["checkpoint-200", "final"]
        assert site.latest(run) == run / "checkpoint-200"

    def test_best_prints_the_best_and_saves_it_too(self, site, run, model):
        state = run / "checkpoint-200/trainer_state.json"
        write_json(
            state, json.loads(state.read_text()) | {"best_model_checkpoint": "checkpoint-100"}
        )
        age(state, 2)

        assert site.promote(run, "--best", "--as", "chat") == site.promoted / "ft/chat"
        assert contents(site.promoted / "ft/chat") == contents(run / "checkpoint-100")
        assert contents(site.promoted / "ft/chat-final") == model

    def test_it_fills_no_slot_and_is_rescued(self, site, run, model):
        age(run, DUE_DAYS)

        keep_one(site, run)

        assert steps_in(run) == [200]
        assert contents(site.promoted / "ft/final") == model
        assert actions(site.json("sweep")) == []

    def test_watch_saves_it(self, site, run, model):
        printed = Path(site.run("watch", run, "--json", "--", "true").json["path"])

        assert contents(printed) == model
        assert "checkpoint-200" in names(site.promoted / "ft")

    def test_a_later_checkpoint_makes_it_a_leftover(self, site, run, model):
        age(run, 1)
        write_checkpoint(run, 300)

        assert site.promote(run) == site.promoted / "ft/checkpoint-300"
        assert names(site.promoted / "ft") == ["checkpoint-300"]

    def test_without_checkpoints_it_still_goes_alone(self, site, run, model):
        for step in steps_in(run):
            shutil.rmtree(run / f"checkpoint-{step}")

        assert contents(site.promote(run)) == model

    def test_a_move_leaves_the_logs_and_can_be_repeated(self, site, run, model):
        printed = site.promote(run, "--move")

        assert names(run) == [".env", "checkpoint-100", "train.log", "training_args.bin"]
        assert site.promote(run, "--move") == printed
        assert contents(printed) == model
