"""`latest` and `forget` when a run's folder lacks what it once held.

A long run must never restart silently from zero, nor a new one resume an old experiment.
"""

import shutil

import pytest

from support.matrix import once, twice
from support.runs import write_adapter, write_deepspeed, write_lightning, write_unfinished
from support.samples import write, write_checkpoint, write_model, write_torch_zip
from support.trees import age, contents, cut_tail, flip_byte, names, stamps

JOB_SCRIPT = """
set -euo pipefail
RESUME=$("$1" latest "$SCRATCH/runs/ft" --allow-none)
echo train ${RESUME:+--resume "$RESUME"}
"""


def assert_starts_from_zero(site, run):
    assert site.run("latest", run, "--allow-none").out == ""


def assert_refuses(site, run, code, **options):
    result = site.run("latest", run, "--allow-none", code=code, **options)
    assert result.out == ""
    return result.err


def promote_then_purge(site, run, *flags):
    age(write_checkpoint(run, 100), days=41)
    copy = site.promote(run, *flags)
    shutil.rmtree(run)
    return copy


@twice
def test_a_job_script_starts_then_resumes_then_ends_at_a_loss(site, run):
    def job(code=0):
        return site.spawn("bash", "-c", JOB_SCRIPT, "job", site.program).wait(code).out

    assert job() == "train\n"
    checkpoint = write_checkpoint(run, 100)
    assert job() == f"train --resume {checkpoint}\n"
    (checkpoint / "trainer_state.json").unlink()
    assert job(code=4) == ""


@once
@pytest.mark.parametrize(
    "begin",
    [
        lambda run: None,
        lambda run: run.mkdir(parents=True),
        lambda run: write(run / "logs/train.log"),
        lambda run: write_unfinished(run, 100),
    ],
    ids=["absent", "empty", "only-logs", "first-save-unfinished"],
)
def test_a_run_that_has_never_finished_a_save_is_new(site, run, begin):
    begin(run)
    existed = run.exists()

    assert_starts_from_zero(site, run)

    assert site.json("latest", run, "--allow-none")["path"] is None
    assert site.run("latest", run, code=3).out == ""
    assert run.exists() == existed


@once
@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.pt"])
def test_a_finished_save_that_is_damaged_is_no_new_run(site, run, name):
    cut_tail(write_checkpoint(run, 100) / name, 30)

    assert name in assert_refuses(site, run, 4)


@once
def test_a_save_old_enough_to_have_lost_its_marker_to_the_purge_is_no_new_run(site, run):
    age(write_unfinished(run, 100), days=41)

    assert "checkpoint-100" in assert_refuses(site, run, 4)


@once
def test_a_pointer_to_a_save_that_is_gone_is_no_new_run(site, run):
    shutil.rmtree(write_deepspeed(run, 100))

    assert "global_step100" in assert_refuses(site, run, 4)


@once
def test_a_run_that_was_resumed_before_is_not_new_until_it_is_forgotten(site, run):
    write_checkpoint(run, 100)
    site.latest(run)
    shutil.rmtree(site.scratch)
    site.scratch.mkdir()

    assert "stage forget" in assert_refuses(site, run, 4)
    site.run("forget", run)
    assert_starts_from_zero(site, run)


@once
def test_a_run_of_which_only_weights_remain_is_not_new(site, run):
    copy = promote_then_purge(site, run, "--weights-only")

    assert str(copy) in assert_refuses(site, run, 4)
    assert site.latest(run, "--loadable") == copy


@once
@pytest.mark.parametrize("damage", [flip_byte, lambda path: path.unlink()], ids=["edit", "loss"])
def test_a_damaged_copy_is_neither_resumed_nor_overlooked(site, run, damage):
    damage(promote_then_purge(site, run) / "optimizer.pt")

    assert "optimizer.pt" in assert_refuses(site, run, 4)


@once
@pytest.mark.parametrize("variable", ["WORK", "SCRATCH"])
def test_a_tier_that_is_not_mounted_is_not_taken_for_an_empty_one(site, variable):
    unmounted = site.root / "unmounted"
    scratch = unmounted if variable == "SCRATCH" else site.scratch

    assert str(unmounted) in assert_refuses(site, scratch / "ft", 4, env={variable: unmounted})


@once
def test_a_run_under_an_unset_variable_is_not_new(site):
    assert_refuses(site, site.root / "unset/runs/ft", 4)


@once
@pytest.mark.parametrize("place", ["run", "checkpoint", "copies"])
def test_a_place_that_cannot_be_read_is_not_taken_for_an_empty_one(team, place):
    ann, run = team.ann, team.ann.scratch / "ft"
    checkpoint = write_checkpoint(run, 100)
    ann.own(run)
    closed = {"run": run, "checkpoint": checkpoint, "copies": ann.promoted}[place]
    if place == "copies":
        ann.promote(run)
        shutil.rmtree(run)
        shutil.rmtree(ann.home / "state")
    closed.chmod(0)

    result = ann.run("latest", run, "--allow-none", code=None)

    assert (result.code, result.out) in [(4, ""), (6, "")]


@twice
@pytest.mark.parametrize("flags", [[], ["--to", "home:keep"]], ids=["work", "elsewhere"])
def test_after_the_purge_the_promoted_copy_is_printed_with_a_warning(site, run, flags):
    copy = promote_then_purge(site, run, *flags)

    result = site.run("latest", run, "--allow-none")

    assert result.path == copy
    assert "purge" in result.err


@once
def test_copies_are_found_without_the_users_own_records(site, run):
    copy = promote_then_purge(site, run)
    shutil.rmtree(site.home / "state")

    assert site.latest(run) == copy


@once
def test_a_copy_stands_in_for_a_checkpoint_that_the_purge_has_thinned(site, run):
    age(write_checkpoint(run, 100), days=42)
    age(write_checkpoint(run, 200), days=41)
    copy = site.promote(run)
    (run / "checkpoint-200/optimizer.pt").unlink()

    assert site.latest(run) == copy
    newer = write_checkpoint(run, 300)
    assert site.latest(run) == newer


@twice
@pytest.mark.parametrize(("tier", "days"), [("scratch", 5), ("work", 200)])
def test_an_emptied_run_does_not_resume_its_old_copy(site, tier, days):
    run = site.root / tier / "ft"
    age(write_checkpoint(run, 100), days)
    copy = site.promote(run)
    shutil.rmtree(run / "checkpoint-100")

    message = assert_refuses(site, run, 2)

    assert str(copy) in message
    assert f"stage forget {run}" in message


@once
def test_a_new_experiment_does_not_jump_to_the_old_ones_higher_step(site, run):
    write_checkpoint(run, 1000)
    site.promote(run)
    shutil.rmtree(run)
    new = write_checkpoint(run, 100, seed=1)

    assert site.latest(run) == new


@twice
def test_forget_cuts_a_run_loose_and_its_copies_stay(site, run):
    old = promote_then_purge(site, run)
    before = stamps(old.parent)

    assert str(old) in site.run("forget", run).out

    assert_starts_from_zero(site, run)
    checkpoint = write_checkpoint(run, 100, seed=1)
    new = site.promote(run)
    assert new.parent != old.parent
    assert contents(new) == contents(checkpoint)
    assert stamps(old.parent) == before
    assert site.json("ls", run)["checkpoints"][0]["copies"] == [str(new)]


@once
def test_a_dry_run_of_forget_forgets_nothing(site, run):
    copy = promote_then_purge(site, run)
    before = stamps(site.root)

    assert site.json("forget", run, "--dry-run")["copies"] == [str(copy)]

    assert stamps(site.root) == before
    assert site.latest(run) == copy


@once
def test_forget_also_forgets_the_order(site, run):
    age(write_checkpoint(run, 1000), days=1)
    write_checkpoint(run, 100)
    site.latest(run, "--order", "step")

    site.run("forget", run)

    site.run("latest", run, code=2)
    assert names(run) == ["checkpoint-100", "checkpoint-1000"]


@once
def test_another_run_with_the_same_name_is_new(site, run):
    promote_then_purge(site, run)

    assert_starts_from_zero(site, site.scratch / "other/ft")


@once
def test_a_teammates_copies_of_the_same_path_are_not_resumed(site, team):
    run = site.work / "runs/ft"
    write_checkpoint(run, 100)
    team.ann.promote(team.ann.own(run))
    shutil.rmtree(run)

    assert_starts_from_zero(team.bob, run)


@once
def test_the_purge_does_not_explain_the_loss_of_a_recent_checkpoint_beside_an_old_one(site, run):
    age(write_checkpoint(run, 100), days=41)
    write_checkpoint(run, 200)
    site.run("promote", run, "--all")
    shutil.rmtree(run)

    assert "stage forget" in assert_refuses(site, run, 2)


@once
def test_a_filtered_copy_is_not_resumed(site, run):
    promote_then_purge(site, run, "--exclude", "optimizer.pt")

    assert_refuses(site, run, 4)


@once
def test_a_whole_copy_is_preferred_to_the_weights_of_the_same_step(site, run):
    age(write_checkpoint(run, 100), days=41)
    site.promote(run, "--weights-only")
    whole = site.promote(run)
    shutil.rmtree(run)

    assert site.latest(run) == whole


@once
def test_a_second_copy_stands_in_for_a_damaged_one(site, run):
    age(write_checkpoint(run, 100), days=41)
    copies = [site.promote(run, "--to", tier) for tier in ("work", "fast")]
    shutil.rmtree(run)
    first = site.latest(run)

    (first / "optimizer.pt").unlink()

    assert sorted([first, site.latest(run)]) == sorted(copies)


@once
def test_a_run_that_went_on_from_a_copy_resumes_its_own_newer_saves(site, run):
    copy = promote_then_purge(site, run)
    write_unfinished(run, 200)
    assert site.latest(run) == copy

    newer = write_checkpoint(run, 200)

    assert site.latest(run) == newer
    assert site.promote(run).parent == copy.parent


@once
@pytest.mark.parametrize("write_final", [write_model, write_adapter])
def test_a_final_model_does_not_hide_the_moved_checkpoints_of_its_run(site, run, write_final):
    write_checkpoint(run, 100)
    write_final(run)
    item = site.promote(run, "--step", "100", "--move")
    before = stamps(run)

    assert site.latest(run, "--allow-none") == item
    assert site.promote(run, "--step", "100", "--move") == item
    listed = site.json("ls", run)["checkpoints"]
    assert [row["name"] for row in listed] == ["checkpoint-100", "final"]
    assert site.latest(run, "--loadable") == run
    assert stamps(run) == before


@once
def test_a_final_model_does_not_make_a_resumed_run_new(site, run):
    checkpoint = write_checkpoint(run, 100)
    site.latest(run)
    write_model(run)
    shutil.rmtree(checkpoint)

    assert "checkpoint-100" in site.run("latest", run, "--allow-none", code=4).err


@once
@pytest.mark.parametrize(
    "path", ["out/checkpoint-100/optimizer.pt", "x/y/checkpoints/last.ckpt", "epoch_3/state.pt"]
)
def test_a_save_that_no_layout_finds_there_is_no_new_run(site, run, path):
    write_torch_zip(run / path)

    assert path in site.run("latest", run, "--allow-none", code=4).err


@once
@pytest.mark.parametrize("name", ["checkpoint-100", "checkpoints"])
def test_a_link_to_saves_that_are_out_of_reach_is_no_new_run(site, run, name):
    run.mkdir(parents=True)
    (run / name).symlink_to(site.outside / "unmounted")

    assert name in site.run("latest", run, "--allow-none", code=4).err


@once
def test_other_weights_in_a_new_run_get_a_warning(site, run):
    write_torch_zip(run / "inputs/embeddings.pt")

    result = site.run("latest", run, "--allow-none")

    assert result.out == ""
    assert "embeddings.pt" in result.err


@once
@pytest.mark.parametrize("moved", ["run", "lightning file", "restored copy", "folder above"])
def test_a_run_whose_save_was_moved_is_not_new_even_if_the_copy_is_not_found(site, run, moved):
    source = {"folder above": run.parent}.get(moved, run)
    if moved == "lightning file":
        source = write_lightning(run / "lightning_logs/version_0/checkpoints/step=1.ckpt", 1)
    elif moved == "restored copy":
        item = site.promote(write_checkpoint(site.scratch / "other", 100))
        shutil.copytree(item, run / item.name)
    else:
        write_checkpoint(run, 100)
    item = site.promote(source, "--move")
    if moved == "run":
        shutil.move(item.parent, site.outside / "elsewhere")

    site.run("latest", run, "--allow-none", code=4)
    site.run("forget", run)
    assert_starts_from_zero(site, run)


@once
def test_a_copy_stands_in_for_the_very_save_that_was_damaged(site, run):
    write_checkpoint(run, 100)
    newest = write_checkpoint(run, 200)
    item = site.promote(run)
    cut_tail(newest / "optimizer.pt")

    assert site.latest(run) == item


@once
def test_copies_do_not_go_among_the_saves_of_another_run(site, run):
    other = write_checkpoint(site.promoted / "ft", 100)
    write_checkpoint(run, 900)

    item = site.promote(run)

    assert item.parent.name.startswith("ft@")
    assert site.latest(other.parent) == other


@once
def test_a_later_save_under_another_name_is_resumed_from(site, run):
    write_checkpoint(run, 100)
    final = write_checkpoint(run, 190).rename(run / "checkpoint-final")

    assert site.latest(run) == final


@once
def test_the_copy_of_a_best_that_is_gone_is_found(site, run):
    best = write_checkpoint(run, 100)
    write_checkpoint(run, 200, best_model_checkpoint=str(best))
    item = site.promote(run, "--best")
    shutil.rmtree(best)

    assert site.promote(run, "--best") == item
    assert str(item) in site.run("promote", run, "--step", "100", code=3).err
