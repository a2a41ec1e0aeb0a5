"""`promote` of a run: which checkpoint it takes, and what goes with it."""

import shutil

import pytest

from support.matrix import once, twice
from support.runs import (
    MEGATRON_TRACKER,
    write_adapter,
    write_deepspeed,
    write_evaluated,
    write_lightning,
    write_megatron,
    write_unfinished,
    write_zero3_lora,
)
from support.samples import write, write_checkpoint, write_torch_zip
from support.site import LONG_COPY_BYTES
from support.trees import age, contents, cut_tail, describe, files, names, stamps

TRAINING_STATE = {"optimizer.pt", "scheduler.pt", "rng_state.pth"}


@pytest.fixture
def evaluated(run):
    write_evaluated(run, 100, eval_loss=0.9, eval_accuracy=0.8)
    write_evaluated(run, 200, eval_loss=0.5, eval_accuracy=0.6)
    write_evaluated(run, 300, eval_loss=float("nan"), eval_accuracy=0.4)
    write_evaluated(run, 400, eval_loss=0.7, eval_accuracy=0.7)
    return run


def test_the_newest_complete_checkpoint_is_taken(site, run):
    write_checkpoint(run, 100)
    checkpoint = write_checkpoint(run, 200)
    write_unfinished(run, 300)

    result = site.run("promote", run)

    assert result.path == site.promoted / "ft/checkpoint-200"
    assert contents(result.path) == contents(checkpoint)
    assert names(result.path.parent) == ["checkpoint-200"]
    assert "checkpoint-300" in result.err
    assert site.json("promote", checkpoint)["bytes_copied"] == 0


@once
def test_a_run_with_nothing_complete_gives_nothing(site, run):
    site.run("promote", run, code=3)
    run.mkdir(parents=True)
    site.run("promote", run, code=3)
    write_unfinished(run, 100)

    assert "trainer_state.json" in site.run("promote", run, code=4).err
    assert site.json("ls")["items"] == []


@once
def test_step_takes_that_checkpoint_or_none(site, run):
    for step in (100, 1000):
        write_checkpoint(run, step)
    write_unfinished(run, 2000)

    assert site.promote(run, "--step", "100") == site.promoted / "ft/checkpoint-100"

    assert "150" in site.run("promote", run, "--step", "150", code=3).err
    site.run("promote", run, "--step", "2000", code=4)
    assert names(site.promoted / "ft") == ["checkpoint-100"]


@twice
def test_all_takes_every_complete_checkpoint_and_later_only_the_new_ones(site, run):
    sources = [write_checkpoint(run, step) for step in (900, 1000)]
    write_unfinished(run, 1100)

    result = site.run("promote", run, "--all")

    assert result.lines == [str(site.promoted / "ft" / source.name) for source in sources]
    assert [contents(site.root / line) for line in result.lines] == list(map(contents, sources))
    assert "checkpoint-1100" in result.err
    write_checkpoint(run, 1100)
    again = site.json("promote", run, "--all")
    assert [each["action"] for each in again["transfers"]] == ["none", "none", "publish"]
    assert again["bytes_copied"] == again["transfers"][2]["bytes_total"]


@once
@pytest.mark.parametrize(
    ("flags", "step"),
    [
        ("", 200),
        ("--metric eval_loss --mode max", 100),
        ("--metric accuracy --mode max", 100),
        ("--metric eval_accuracy --mode min", 300),
    ],
)
def test_best_goes_by_the_metric_and_the_mode(site, evaluated, flags, step):
    assert site.promote(evaluated, "--best", *flags.split()).name == f"checkpoint-{step}"


@once
def test_best_takes_the_direction_from_the_trainers_arguments(site, evaluated):
    arguments = {"metric_for_best_model": "accuracy", "greater_is_better": True}
    for checkpoint in evaluated.iterdir():
        write_torch_zip(checkpoint / "training_args.bin", state=arguments)
    age(evaluated, days=1)

    assert site.promote(evaluated, "--best").name == "checkpoint-100"


@once
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--best --metric accuracy", "--mode"),
        ("--best --metric eval_los", "eval_loss"),
        ("--best --mode least", "least"),
        ("--metric loss", "--best"),
        ("--best --step 100", "--step"),
        ("--all --as one", "--as"),
        ("--step 1e2x", "1e2x"),
    ],
)
def test_a_choice_that_is_unclear_is_refused(site, evaluated, flags, cause):
    assert cause in site.run("promote", evaluated, *flags.split(), code=2).err
    assert names(site.promoted) == []


@once
def test_the_trainers_best_is_matched_by_base_name_after_a_move(site, evaluated):
    write_evaluated(evaluated, 500, best="/old/place/checkpoint-100", eval_loss=0.6)

    assert site.promote(evaluated, "--best") == site.promoted / "ft/checkpoint-100"


@once
@pytest.mark.parametrize(
    ("loss", "code"),
    [(shutil.rmtree, 3), (lambda best: cut_tail(best / "model.safetensors"), 4)],
    ids=["gone", "damaged"],
)
def test_no_other_checkpoint_stands_in_for_the_trainers_best(site, evaluated, loss, code):
    write_evaluated(evaluated, 500, best=str(evaluated / "checkpoint-200"), eval_loss=0.6)
    loss(evaluated / "checkpoint-200")

    assert "checkpoint-200" in site.run("promote", evaluated, "--best", code=code).err
    assert site.json("ls")["items"] == []


@once
def test_best_of_a_run_with_no_metric_is_the_newest_with_a_warning(site, run):
    for step in (100, 200):
        write_checkpoint(run, step)

    result = site.run("promote", run, "--best")

    assert result.path.name == "checkpoint-200"
    assert "warning" in result.err
    assert "metric" in result.err


@twice
@pytest.mark.parametrize(("name", "lost"), [("model.safetensors", 1), ("optimizer.pt", 22)])
def test_a_truncated_file_is_refused_by_name_and_force_copies_it_marked(site, run, name, lost):
    checkpoint = write_checkpoint(run, 100)
    cut_tail(checkpoint / name, lost)

    result = site.run("promote", checkpoint, code=4)

    assert name in result.err
    assert (result.out, site.json("ls")["items"]) == ("", [])
    item = site.promote(checkpoint, "--force")
    assert contents(item) == contents(checkpoint)
    assert [each["state"] for each in site.json("ls")["items"]] == ["damaged"]
    for words in (
        ["latest", item.parent],
        ["latest", run],
        ["pull", item],
        ["promote", checkpoint],
    ):
        assert site.run(*words, code=None).code in (3, 4), words


@twice
def test_weights_only_drops_the_training_state_and_is_not_resumable(site, run):
    checkpoint = write_checkpoint(run, 100)

    weights = site.promote(run, "--weights-only")

    kept = {name: what for name, what in contents(checkpoint).items() if name not in TRAINING_STATE}
    assert contents(weights) == kept
    assert [item["resumable"] for item in site.json("ls")["items"]] == [False]
    assert site.run("latest", weights.parent, code=None).code in (3, 4)
    whole = site.promote(run)
    assert whole != weights
    assert contents(whole) == contents(checkpoint)
    assert site.latest(whole.parent) == whole
    assert site.promote(run, "--weights-only") == weights


@once
def test_weights_only_can_be_taken_from_a_promoted_copy(site, run):
    write_checkpoint(run, 100)
    whole = site.promote(run)

    weights = site.promote(whole, "--weights-only", "--to", "home")

    assert set(files(weights)) == set(files(whole)) - TRAINING_STATE


@once
@pytest.mark.parametrize(
    "save",
    [write_zero3_lora, lambda run, step: write_deepspeed(run, step, zero=3)],
    ids=["empty-adapter", "deepspeed"],
)
def test_weights_only_is_refused_where_the_optimizer_holds_the_only_weights(site, run, save):
    save(run, 100)
    before = stamps(run)

    assert "ZeRO-3" in site.run("promote", run, "--weights-only", code=2).err
    site.run("promote", run, "--weights-only", "--move", code=2)

    assert stamps(run) == before
    assert site.json("ls")["items"] == []
    assert any(name.endswith("optim_states.pt") for name in files(site.promote(run)))


@twice
def test_deepspeeds_pointer_goes_along_and_names_the_promoted_tag(site, run):
    tag = write_deepspeed(run, 100)
    write_deepspeed(run, 200)

    folder = site.promote(run, "--step", "100")

    assert names(folder) == [".stage", "global_step100", "latest", "zero_to_fp32.py"]
    assert (folder / "zero_to_fp32.py").read_text() == (run / "zero_to_fp32.py").read_text()
    assert (folder / "zero_to_fp32.py").stat().st_mode & 0o100
    assert (folder / "latest").read_text() == "global_step100"
    assert contents(folder / tag.name) == contents(tag)
    assert (run / "latest").read_text() == "global_step200"
    write_deepspeed(run, 300)
    assert site.promote(tag) == folder
    assert contents(site.pull(folder)) == contents(folder)


@once
def test_megatrons_tracker_goes_along_and_can_be_repaired(site, run):
    iteration = write_megatron(run, 100)
    write_megatron(run, 200)

    folder = site.promote(iteration)

    assert contents(folder / iteration.name) == contents(iteration)
    assert (folder / MEGATRON_TRACKER).read_text().strip() == "100"
    (folder / MEGATRON_TRACKER).unlink()
    assert site.promote(iteration) == folder
    assert (folder / MEGATRON_TRACKER).read_text().strip() == "100"


@once
def test_a_checkpoint_that_is_one_file_is_printed_as_that_file(site, run):
    write_lightning(run / "checkpoints/epoch=0-step=90.ckpt", 90)
    newest = write_lightning(run / "checkpoints/epoch=1-step=180.ckpt", 180)

    path = site.promote(run)

    assert (path.parent.parent, path.name) == (site.promoted / "ft", newest.name)
    assert describe(path) == describe(newest)
    assert site.latest(site.promoted / "ft") == path


@twice
def test_each_state_of_a_folder_that_is_saved_over_is_a_version(site, run):
    versions, states = [], []
    for seed in range(3):
        age(write_adapter(run, seed=seed), days=3 - seed)
        versions.append(site.promote(run))
        states.append(contents(run))

    assert len(set(versions)) == 3
    assert [contents(version) for version in versions] == states
    assert site.promote(run) == versions[2]
    assert site.latest(versions[0].parent, "--loadable") == versions[2]
    assert site.latest(run, "--loadable") == run
    cut_tail(run / "adapter_model.safetensors")
    assert site.latest(run, "--loadable") == versions[2]
    site.run("promote", run, code=4)


@once
def test_a_dangling_log_link_is_a_warning(site, run):
    checkpoint = write_checkpoint(run, 100)
    expected = contents(checkpoint)
    for folder in (run, checkpoint):
        (folder / "debug-core.log").symlink_to(site.home / "cache/wandb/gone.log")

    result = site.run("promote", run)

    assert contents(result.path) == expected
    assert str(checkpoint / "debug-core.log") in result.err


@once
def test_a_link_to_a_checkpoint_is_not_another_checkpoint(site, run):
    checkpoint = write_checkpoint(run, 100)
    for name in ("last", "best", "checkpoint-last"):
        (run / name).symlink_to(checkpoint.name)

    assert site.promote(run, "--all") == site.promoted / "ft/checkpoint-100"
    assert [each["name"] for each in site.json("ls", run)["checkpoints"]] == ["checkpoint-100"]


@once
def test_a_checkpoint_that_a_log_folder_links_to_is_not_duplicated_silently(site, run):
    checkpoint = write_checkpoint(run, 100)
    logs = write(run / "wandb/offline-run-1/files/output.log").parent
    (logs / "saved").symlink_to(checkpoint)

    whole_run = site.copy(run, site.work / "run")
    logs_alone = site.run("copy", run / "wandb", site.work / "logs")

    assert (whole_run / logs.relative_to(run) / "saved").resolve() == whole_run / checkpoint.name
    assert str(logs / "saved") in logs_alone.err


@once
def test_a_folder_that_returns_to_an_earlier_state_has_that_as_its_newest_version(site, run):
    versions = []
    for days, seed in ((3, 0), (2, 1), (1, 0)):
        age(write_adapter(run, seed=seed), days)
        versions.append(site.promote(run))

    assert contents(site.latest(versions[0].parent, "--loadable")) == contents(run)


@twice
def test_the_trainers_next_save_does_not_disturb_a_copy(site, run):
    tag = write_deepspeed(run, 100)
    write_torch_zip(tag / "zero_pp_rank_0_mp_rank_00_optim_states.pt", LONG_COPY_BYTES)
    process = site.start_midway("promote", run, "--json")
    process.pause()
    write_deepspeed(run, 200)  # Rewrites the pointer, and the script that goes along.
    process.resume()

    report = process.wait().json

    assert contents(site.root / report["path"] / tag.name) == contents(tag)
    assert (site.root / report["path"] / "latest").read_text() == tag.name
    assert report["bytes_copied"] < 2 * LONG_COPY_BYTES


@once
@pytest.mark.parametrize("what", ["", "trainer_state.json"], ids=["gone", "half-gone"])
@pytest.mark.slow
def test_a_checkpoint_that_is_rotated_away_during_its_copy_is_not_published(site, run, what):
    checkpoint = write_checkpoint(run, 100, LONG_COPY_BYTES)
    process = site.start_midway("promote", run)

    site.spawn("rm", "-r", checkpoint / what).wait()

    assert process.wait(4).out == ""
    assert site.json("ls")["items"] == []


@once
def test_the_team_can_read_the_side_files_too(team):
    run = team.ann.scratch / "ft"
    write_megatron(run, 100)

    folder = team.ann.promote(team.ann.own(run), umask=0o077)

    assert team.bob.can_read(folder)
    assert team.bob.latest(folder.parent) == team.ann.latest(folder.parent)
