"""A folder of runs: a row for each, the best of them all, and losses that are NaN."""

import math
import shutil
from pathlib import Path

import pytest

from support.hub import add_snapshot
from support.lifecycle import DUE_DAYS
from support.matrix import once
from support.runs import write_adapter, write_evaluated, write_lightning, write_unfinished
from support.samples import MIB, write_checkpoint, write_files, write_json, write_model
from support.site import PROJECT
from support.teamwork import write_course
from support.trees import age, contents, names, total_bytes

pytestmark = once


@pytest.fixture
def folder(site):
    return site.scratch / "runs"


@pytest.fixture
def best(folder):
    """The best checkpoint of three runs. It is neither the newest, nor in the first or last run."""
    write_course(folder / "a", 0.9, 0.8)
    saves = write_course(folder / "b", 0.6, 0.4, 0.5)
    write_course(folder / "c", 0.7)
    return saves[1]


def rows(site, folder, *flags):
    listed = site.json("ls", folder, *flags)["runs"]
    return {str(Path(row["path"]).relative_to(folder)): row for row in listed}


def test_a_folder_of_runs_has_a_row_for_each(site, folder, best):
    site.promote(best)
    write_unfinished(folder / "c", 2)
    write_files(folder / "notes", "plan.dat")

    listed = rows(site, folder)
    table = site.run("ls", "scratch:runs").lines

    assert list(listed) == ["a", "b", "c"]
    assert listed["b"].pop("days_left") in (39, 40)
    assert listed["b"] == {
        "path": str(folder / "b"),
        "checkpoints": 3,
        "newest": str(folder / "b/checkpoint-3"),
        "step": 3,
        "state": "complete",
        "resumable": True,
        "nan_loss": False,
        "best": str(best),
        "metric": "eval_loss",
        "metric_value": 0.4,
        "bytes_total": total_bytes(folder / "b"),
        "copies": 1,
    }
    assert (listed["c"]["step"], listed["c"]["copies"]) == (1, 0)
    assert listed["c"]["state"] != "complete"
    assert len(table) == 4
    assert table[2].split()[:4] == ["scratch:runs/b", "3", "eval_loss=0.4", "checkpoint-2"]


@pytest.mark.parametrize("has_final_model", [False, True], ids=["training", "finished"])
@pytest.mark.parametrize("pattern", ["seed-{}", "run_{}", "{}", "lr/{}e-4/seed-0"])
def test_runs_with_numbers_in_their_names_are_no_steps(site, folder, pattern, has_final_model):
    runs = [pattern.format(number) for number in (1, 2, 3)]
    for seed, (name, loss) in enumerate(zip(runs, (0.5, 0.3, 0.7), strict=True)):
        write_course(folder / name, loss, 0.9)
        if has_final_model:
            write_model(folder / name, seed=seed)

    assert list(rows(site, folder)) == runs
    assert site.latest(folder, "--best") == folder / runs[1] / "checkpoint-1"
    assert site.json("show", site.promote(folder, "--best"))["metrics"]["eval_loss"] == 0.3


def test_runs_are_found_at_several_depths_and_once_through_links(site, folder):
    for name in ("top", "group/inner", "w/x/y/z"):
        write_course(folder / name, 0.5)
    write_course(site.outside / "elsewhere", 0.1)
    (folder / "link").symlink_to(site.outside / "elsewhere")
    (folder / "group/loop").symlink_to(folder)
    (folder / "latest").symlink_to("top")

    assert [Path(row["path"]) for row in site.json("ls", folder)["runs"]] == [
        site.outside / "elsewhere",
        *(folder / name for name in ("group/inner", "top", "w/x/y/z")),
    ]


@pytest.mark.parametrize("place", ["final", "best_model", "."])
def test_a_model_among_the_runs_hides_none_of_them(site, folder, best, place):
    write_model(folder / place)

    assert list(rows(site, folder)) == ["a", "b", "c"]
    assert contents(site.promote(folder, "--best")) == contents(best)


def test_a_run_that_has_runs_in_it_says_that_they_are_left_out(site, folder, best):
    (own,) = write_course(folder, 0.45)

    result = site.run("latest", folder, "--best")

    assert (result.path, list(rows(site, folder))) == (own, ["a", "b", "c"])
    assert "the runs in it are left out" in result.err


def test_each_version_of_lightning_is_a_run(site, folder):
    versions = ["lightning_logs/version_0", "lightning_logs/version_1"]
    for step, loss in (0, "0.20"), (1, "0.30"):
        name = f"epoch=0-step={step + 5}-val_loss={loss}.ckpt"
        write_lightning(folder / versions[step] / "checkpoints" / name, step + 5)

    assert list(rows(site, folder)) == versions
    assert len(site.run("ls", folder).lines) == 3
    assert site.latest(folder, "--best").name.endswith("0.20.ckpt")


def test_a_folder_that_is_filled_again_does_not_compete_with_its_deleted_runs(site, folder, best):
    site.promote(folder, "--best")
    shutil.rmtree(folder)
    (new,) = write_course(folder / "d", 0.75)

    result = site.run("promote", folder, "--best")

    assert contents(result.path) == contents(new)
    assert f"skipping {folder / 'b'}" in result.err


def test_a_command_for_one_run_says_that_it_was_given_several(site, folder, best):
    for command in ["latest"], ["latest", "--step", "1"], ["promote", "--all"]:
        assert "is a folder of runs" in site.run(*command, folder, code=3).err
    assert "eval_loss" in site.run("promote", folder, "--best", "--metric", "evl", code=2).err


def test_a_purged_run_counts_by_its_copies(site, folder, best):
    age(folder / "b", DUE_DAYS + 10)
    site.run("promote", folder / "b", "--all")
    shutil.rmtree(folder / "b")
    copy = site.promoted / "b/checkpoint-2"

    row = rows(site, folder)["b"]

    assert (row["step"], row["metric_value"], row["copies"]) == (3, 0.4, 3)
    assert "copies only" in site.run("ls", folder).lines[2]
    assert site.promote(folder, "--best") == copy
    assert rows(site, site.promoted)["b"]["best"] == str(copy)


def test_sort_puts_the_furthest_best_largest_or_most_urgent_first(site, folder):
    for name, step, loss, size, days in [
        ("first", 1, 0.9, 2, 1),
        ("furthest", 100, 0.5, 2, 2),
        ("least-loss", 20, 0.1, 2, 3),
        ("most-bytes", 9, 0.6, MIB, 4),
        ("oldest", 3, 0.7, 2, 30),
    ]:
        history = [{"step": step, "eval_loss": loss}]
        age(write_checkpoint(folder / name, step, size, log_history=history), days)
    write_checkpoint(folder / "has-no-metric", 2, 2)

    order = {key: list(rows(site, folder, "--sort", key)) for key in ("name", "step", "best")}

    assert order["name"] == names(folder)
    assert order["step"][:4] == ["furthest", "least-loss", "most-bytes", "oldest"]
    assert order["best"][:2] == ["least-loss", "furthest"]
    assert order["best"][-1] == "has-no-metric"
    assert next(iter(rows(site, folder, "--sort", "size"))) == "most-bytes"
    assert list(rows(site, folder, "--sort", "left"))[:2] == ["oldest", "most-bytes"]
    assert "size" in site.run("ls", folder, "--sort", "sise", code=2).err


def test_one_run_shows_the_course_of_its_metric(site, best):
    lines = site.run("ls", best.parent).lines[1:]

    highest, lowest, middle = (line.count("#") for line in lines)
    assert lowest < middle < highest
    assert [" best " in line for line in lines] == [False, True, False]
    assert site.json("ls", best.parent)["best"] == str(best)


def test_the_best_of_all_runs_is_promoted_alone(site, folder, best):
    assert site.latest(folder, "--best") == best

    result = site.run("promote", folder, "--best")

    assert result.path == site.promoted / "b/checkpoint-2"
    assert contents(result.path) == contents(best)
    assert (names(site.promoted), names(site.promoted / "b")) == (["b"], ["checkpoint-2"])
    assert "the best of 3 runs" in result.err


def test_a_damaged_checkpoint_is_not_the_best(site, folder, best):
    (best / "model.safetensors").write_bytes(b"")

    assert site.promote(folder, "--best") == site.promoted / "b/checkpoint-3"


@pytest.mark.parametrize("command", ["promote", "latest"])
@pytest.mark.parametrize("other", [{"eval_accuracy": 0.99}, {}], ids=["another", "none"])
def test_runs_whose_metrics_do_not_compare_need_a_named_one(site, folder, best, command, other):
    write_evaluated(folder / "odd", 1, **other)

    refused = site.run(command, folder, "--best", code=2)
    assert (refused.out, names(site.promoted)) == ("", [])
    assert "cannot be compared" in refused.err

    result = site.run(command, folder, "--best", "--metric", "eval_loss")
    assert result.path.parts[-2:] == best.parts[-2:]
    assert "odd" in result.err


def test_a_metric_of_unknown_direction_needs_a_mode(site, folder):
    low, _ = write_course(folder / "a", 1, 2, metric="eval_wobble")
    high, _ = write_course(folder / "b", 4, 3, metric="eval_wobble")
    words = (folder, "--best", "--metric", "eval_wobble")

    assert "--mode" in site.run("latest", *words, code=2).err
    assert site.latest(*words, "--mode", "min") == low
    assert site.latest(*words, "--mode", "max") == high


@pytest.mark.parametrize("loss", [math.nan, math.inf])
def test_a_loss_that_is_not_finite_is_flagged_and_never_the_best(site, folder, best, loss):
    write_evaluated(folder / "diverged", 1, eval_loss=0.95)
    write_evaluated(folder / "diverged", 2, loss=loss, eval_loss=loss)

    checkpoints = site.json("ls", folder / "diverged")["checkpoints"]

    assert [checkpoint["nan_loss"] for checkpoint in checkpoints] == [False, True]
    assert [name for name, row in rows(site, folder).items() if row["nan_loss"]] == ["diverged"]
    assert "NaN loss" in site.run("ls", folder).lines[-1]
    assert "NaN loss" in site.run("ls", folder / "diverged").lines[-1]
    assert site.latest(folder, "--best") == best


def test_promoting_or_resuming_from_a_nan_loss_warns(site, run):
    write_checkpoint(run, 1)
    write_checkpoint(run, 2, log_history=[{"step": 2, "loss": math.nan}])

    assert "NaN" not in site.run("promote", run, "--step", "1").err
    for words in ("latest", run), ("watch", run, "--", "true"), ("promote", run):
        assert "NaN" in site.run(words[0], "--quiet", *words[1:]).err
    shutil.rmtree(run)
    assert "NaN" in site.run("latest", site.promoted / "ft", "--quiet").err


def test_latest_takes_a_step_or_the_best_of_one_run(site, best):
    run = best.parent

    assert site.latest(run, "--best") == best
    assert site.json("latest", run, "--step", "1")["path"] == str(run / "checkpoint-1")
    assert site.run("latest", run, "--step", "7", code=3).out == ""
    assert site.run("latest", run, "--step", "1", "--best", code=2).out == ""

    (best / "optimizer.pt").unlink()
    assert site.run("latest", run, "--step", "2", code=4).out == ""


def test_the_best_of_a_teammates_run_is_found_in_their_copy(team):
    ann, bob = team.ann, team.bob
    run = ann.scratch / "runs/ft"
    history, best = [], str(run / "checkpoint-1")
    for step, loss in enumerate((0.2, 0.5, 0.6), start=1):
        history += [{"step": step, "loss": 1 / step}, {"step": step, "eval_loss": loss}]
        write_checkpoint(run, step, log_history=history, best_model_checkpoint=best)
    ann.own(run.parent, PROJECT)
    expected = contents(run / "checkpoint-1")
    copy = ann.promote(run, "--best")
    shutil.rmtree(run / "checkpoint-1")
    write_course(run.parent / "other", 0.3)
    ann.own(run.parent, PROJECT)

    assert rows(bob, run.parent)["ft"]["best"] == str(copy)
    assert bob.latest(run.parent, "--best") == copy
    assert contents(bob.promote(run, "--best")) == expected
    assert contents(bob.latest(run, "--best")) == expected
    assert bob.latest(copy.parent, "--best") == copy


def test_a_promoted_repository_is_named_after_it(site, spare):
    upstream = write_model(spare / "upstream")
    add_snapshot(site.home / "cache/huggingface/hub", "org/tiny", upstream)

    item = site.promote("hf:org/tiny")

    assert item == site.promoted / "org/tiny"
    assert contents(item) == contents(upstream)
    assert site.json("promote", "hf:org/tiny")["bytes_copied"] == 0


@pytest.mark.parametrize(("tier", "warns"), [("fast", False), ("local", True), ("ram", True)])
def test_promoting_an_adapter_warns_if_its_base_ends_with_the_job(site, model, run, tier, warns):
    site.configure(tiers={"ram": {"path": site.root / "ram"}})
    (site.root / "ram").mkdir()
    base = site.pull(model, "--to", tier)
    config = {"peft_type": "LORA", "base_model_name_or_path": str(base)}
    write_json(write_adapter(run) / "adapter_config.json", config)

    result = site.run("promote", run, "--quiet")

    assert (str(base) in result.err) == warns, result.err


def test_a_damaged_checkpoint_is_not_the_best_of_its_run_or_of_all(site, folder, best):
    (best / "model.safetensors").write_bytes(b"cut")

    assert rows(site, folder)["b"]["metric_value"] == 0.5
    assert site.latest(folder, "--best") == best.with_name("checkpoint-3")
