"""`latest`: which of a run's own checkpoints it prints."""

from pathlib import Path

import pytest

from support.matrix import once, twice
from support.process import Process
from support.runs import (
    MEGATRON_TRACKER,
    write_adapter,
    write_deepspeed,
    write_lightning,
    write_megatron,
    write_unfinished,
)
from support.samples import (
    PIECE,
    write,
    write_checkpoint,
    write_files,
    write_torch_zip,
)
from support.trees import age, cut_tail, names, stamps, walk


def test_the_highest_step_wins_at_equal_mtimes(site, run):
    for step in (10000, 900, 1000):
        write_checkpoint(run, step)
    age(run, days=1)

    result = site.run("latest", run)

    assert (result.path, result.err) == (run / "checkpoint-10000", "")
    assert site.promote(run) == site.promoted / "ft/checkpoint-10000"


@once
def test_a_run_may_be_given_by_tier_by_name_or_through_a_link(site, run):
    checkpoint = write_checkpoint(run, 100)
    site.configure(names={"ckpt": "scratch:runs/ft"})
    (site.outside / "alias").symlink_to(run)

    for location in ("scratch:runs/ft", "ckpt", "alias", f"{run}/", checkpoint):
        assert site.latest(location) == checkpoint
    report = site.json("latest", run)
    assert (report["path"], report["step"], report["resumable"]) == (str(checkpoint), 100, True)


@twice
def test_newer_checkpoints_that_are_not_whole_are_passed_over_with_the_reason(site, run):
    whole = write_checkpoint(run, 100)
    write_unfinished(run, 200)
    cut_tail(write_checkpoint(run, 300) / "model.safetensors")
    cut_tail(write_checkpoint(run, 400) / "optimizer.pt", 30)
    write(write_checkpoint(run, 500) / "trainer_state.json", '{"global_step": 5')
    (run / "checkpoint-600").mkdir()

    result = site.run("latest", run)

    assert result.path == whole
    reasons = {200: "trainer_state.json", 300: "model.safetensors", 400: "optimizer.pt"}
    for step, name in (reasons | {500: "trainer_state.json", 600: ""}).items():
        lines = result.err.splitlines()
        assert any(f"checkpoint-{step}" in line and name in line for line in lines), step


@once
def test_a_pointer_to_an_unfinished_save_gives_the_one_before(site, run):
    whole = write_deepspeed(run, 100)
    cut_tail(write_deepspeed(run, 200) / "zero_pp_rank_1_mp_rank_00_optim_states.pt", 30)

    result = site.run("latest", run)

    assert (result.path / "latest").read_text() == whole.name
    assert (result.path / whole.name).resolve() == whole
    assert (run / "latest").read_text() == "global_step200"
    assert "zero_pp_rank_1_mp_rank_00_optim_states.pt" in result.err


@once
def test_an_iteration_that_the_tracker_has_not_reached_is_unfinished(site, run):
    whole = write_megatron(run, 100)
    write_megatron(run, 200)
    write(run / MEGATRON_TRACKER, " 100\r\n")

    found = site.json("latest", run)

    assert found["save"] == str(whole)
    assert int(Path(found["path"], MEGATRON_TRACKER).read_text()) == 100


@once
def test_the_last_files_of_two_runs_in_one_folder_are_ambiguous(site, run):
    age(write_lightning(run / "last.ckpt", 900), days=1)
    write_lightning(run / "last-v1.ckpt", 100)
    before = stamps(run)

    for words in (["latest", "--allow-none"], ["promote"], ["promote", "--move"]):
        result = site.run(*words, run, code=2)
        assert result.out == ""
        assert "last.ckpt" in result.err
        assert "last-v1.ckpt" in result.err

    assert stamps(run) == before
    assert site.latest(run, "--order", "time") == run / "last-v1.ckpt"


@twice
@pytest.mark.parametrize(("order", "step"), [("step", 1000), ("time", 100)])
def test_a_lower_step_written_later_needs_an_order_which_the_run_remembers(site, run, order, step):
    age(write_checkpoint(run, 1000), days=1)
    write_checkpoint(run, 100)
    before = stamps(run)

    for words in (["latest"], ["latest", "--allow-none"], ["promote"]):
        result = site.run(*words, run, code=2)
        assert result.out == ""
        assert "--order" in result.err

    assert site.latest(run, "--order", order) == site.latest(run) == run / f"checkpoint-{step}"
    assert site.promote(run).name == f"checkpoint-{step}"
    assert stamps(run) == before


@once
def test_the_order_is_remembered_for_that_run_alone_and_can_be_changed(site, run):
    for folder in (run, site.scratch / "other/ft"):
        age(write_checkpoint(folder, 1000), days=1)
        write_checkpoint(folder, 100)
    site.latest(run, "--order", "time")

    site.run("latest", site.scratch / "other/ft", code=2)
    site.run("latest", run, "--order", "size", code=2)
    assert site.latest(run, "--order", "step") == site.latest(run) == run / "checkpoint-1000"


@once
def test_only_complete_checkpoints_put_the_order_in_doubt(site, run):
    newest = write_checkpoint(run, 1000)
    age(newest, days=1)
    write_unfinished(run, 100)

    assert site.latest(run) == newest


@once
def test_promoted_copies_count_by_their_sources_save_time(site, run):
    old, newest = write_checkpoint(run, 100), write_checkpoint(run, 200)
    age(old, days=2)
    age(newest, days=1)
    copy = site.promote(newest)
    age(copy, days=1)

    site.promote(old)

    assert site.latest(run) == newest
    assert site.latest(copy.parent) == copy


@once
def test_loadable_takes_a_newer_save_that_cannot_be_resumed(site, run):
    resumable, weights = write_checkpoint(run, 100), write_checkpoint(run, 200)
    for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth"):
        (weights / name).unlink()
    write_torch_zip(weights / "training_args.bin", state={"save_only_model": True})

    result = site.run("latest", run)

    assert result.path == resumable
    assert "checkpoint-200" in result.err
    assert site.latest(run, "--loadable") == weights


@once
def test_an_adapter_is_loadable_and_starts_from_zero_with_a_warning(site, run):
    write_adapter(run)

    assert site.latest(run, "--loadable") == run
    assert "--loadable" in site.run("latest", run, code=3).err
    result = site.run("latest", run, "--allow-none")
    assert result.out == ""
    assert "warning" in result.err


def test_latest_reads_no_payload_and_nothing_of_older_checkpoints(lustre):
    run = lustre.scratch / "ft"
    older, newest = write_checkpoint(run, 100), write_checkpoint(run, 200, 2 * PIECE)
    lustre.imitation.reset_counts()

    assert lustre.latest(run) == newest

    assert lustre.imitation.total(older).bytes_read == 0
    assert 0 < lustre.imitation.total(newest).bytes_read < PIECE // 4


@pytest.mark.parametrize("tier", ["scratch", "work", "outside"])
@twice
def test_no_command_writes_into_a_run_or_changes_its_times(site, tier):
    run = site.root / tier / "ft"
    write_checkpoint(run, 100)
    write_checkpoint(run, 200)
    write_unfinished(run, 300)
    age(run, days=2)
    before = stamps(run)
    read_files = [path for path in before if path.is_file()]
    atimes = [path.stat().st_atime_ns for path in read_files]

    for words in (
        ["latest", "--order", "step"],
        ["ls"],
        ["promote", "--all", "--verify"],
        ["promote", "--best", "--weights-only"],
        ["forget"],
    ):
        site.run(*words, run, env={"SLURM_JOB_ID": "7"})

    assert stamps(run) == before
    assert [path.stat().st_atime_ns for path in read_files] == atimes


@once
def test_a_run_that_is_trained_where_its_copies_would_go_gets_none_among_its_saves(site):
    run = site.promoted / "ft"
    write_checkpoint(run, 100)
    before = stamps(run)

    item = site.promote(run)

    assert stamps(run) == before
    assert item not in walk(run)
    assert names(item.parent) == ["checkpoint-100"]


@once
def test_every_rank_of_a_job_may_ask_at_once(site, run):
    checkpoint = write_checkpoint(run, 100)

    ranks = [site.start("latest", run, "--order", "step") for _ in range(16)]

    assert {(each.path, each.err) for each in map(Process.wait, ranks)} == {(checkpoint, "")}


def test_a_full_quota_does_not_keep_a_job_from_resuming(lustre):
    checkpoint = write_checkpoint(lustre.scratch / "ft", 100)
    lustre.imitation.exceed_quota("create")

    result = lustre.run("latest", checkpoint.parent)

    assert result.path == checkpoint
    assert "warning" in result.err


@once
def test_a_dry_run_does_not_make_the_run_remember_an_order(site, run):
    age(write_checkpoint(run, 1000), days=1)
    write_checkpoint(run, 100)

    assert "checkpoint-100 " in site.run("promote", run, "--order", "time", "--dry-run").out

    site.run("latest", run, code=2)


@once
def test_the_settings_may_describe_a_layout_of_the_users_own(site, run):
    layout = {"pattern": "snap_{step}", "required": ["net.dat"], "optimizer": ["adam.dat"]}
    site.configure(layouts={"mine": layout | {"marker": "DONE"}})
    for step in (9, 10, 11, 12):
        write_files(run / f"snap_{step}", "net.dat", "adam.dat", "DONE")
    (run / "snap_11/net.dat").unlink()
    (run / "snap_12/DONE").unlink()

    assert site.latest(run) == run / "snap_10"
    assert names(site.promote(run, "--weights-only")) == [".stage", "DONE", "net.dat"]
