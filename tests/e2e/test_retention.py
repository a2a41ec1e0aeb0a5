"""`track`'s rules: which checkpoints a sweep drops, and which stay whatever the rules say."""

import os
import shutil
from datetime import datetime

import pytest

from support.lifecycle import (
    DUE_DAYS,
    age_trash,
    pull_unleased,
    steps_in,
    sweep,
    trash,
    write_data,
    write_saves,
)
from support.matrix import once
from support.runs import (
    MEGATRON_TRACKER,
    write_deepspeed,
    write_evaluated,
    write_lightning,
    write_megatron,
    write_unfinished,
)
from support.samples import MIB, write, write_checkpoint, write_model, write_torch_zip
from support.trees import age, contents, names, stamps, walk


def kept(site, run, *rules, **options):
    site.run("track", run, *rules)
    site.run("sweep", **options)
    return steps_in(run)


def write_dated(run, *times):
    """Checkpoints 1, 2 and so on, saved at these times in UTC."""
    for step, text in enumerate(times, start=1):
        then = datetime.fromisoformat(f"{text}+00:00").timestamp()
        for path in list(walk(write_checkpoint(run, step))):
            os.utime(path, (then, then))


def write_scored(run, name, *values):
    for step, value in enumerate(values, start=1):
        write_evaluated(run, step, **{name: value})


@pytest.fixture
def unpurged(site):
    """A run in which saves of any age can lie."""
    return site.work / "runs/ft"


def test_what_the_rules_drop_goes_to_the_trash_and_the_rest_is_untouched(site, run):
    first, second, *rest = write_saves(run, 90, 100, 900, 1000)
    write(run / "train.log")
    expected, before = contents(first), [stamps(save) for save in rest]

    site.run("track", run.parent, "--keep-last", "2")
    assert steps_in(run) == [90, 100, 900, 1000]

    assert sorted(sweep(site)) == [("trash", second), ("trash", first)]
    assert names(run) == ["checkpoint-1000", "checkpoint-900", "train.log"]
    assert [stamps(save) for save in rest] == before
    assert contents(trash(site)[first]) == expected
    assert sweep(site) == []


@once
def test_rules_cover_future_runs_and_the_innermost_tracked_path_counts(site):
    runs = site.scratch / "runs"
    site.run("track", runs, "--keep-last", "1")
    site.run("track", runs / "exempt")
    site.run("track", runs / "more", "--keep-last", "2")
    assert sweep(site) == []
    expected = {"runs/a": [3], "runs/deep/er/b": [3], "runs/exempt2": [3], "runs/more": [2, 3]}
    expected |= {"runs/exempt": [1, 2, 3], "runs2/c": [1, 2, 3]}
    for name in expected:
        write_saves(site.scratch / name, 1, 2, 3)

    site.run("sweep")

    assert {name: steps_in(site.scratch / name) for name in expected} == expected


@once
def test_tracking_again_replaces_the_rules_and_untrack_ends_them(site, run):
    write_saves(run, 10, 20, 25, 27)

    assert kept(site, run, "--keep-every", "10") == [10, 20, 27]
    assert kept(site, run, "--keep-last", "2") == [20, 27]
    site.run("untrack", run)
    write_saves(run, 30, 40)

    assert sweep(site) == []
    site.run("untrack", run, code=3)


@once
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("--keep-daily 3", [4, 5, 7]),
        ("--keep-weekly 2", [4, 7]),
        ("--keep-monthly 2", [3, 7]),
        ("--keep-within 3d", [6, 7]),
    ],
)
def test_calendar_rules_count_in_utc_from_the_newest_save(site, unpurged, rule, expected):
    days = ["2019-12-01T12:00", "2019-12-30T12:00", "2020-01-31T23:30", "2020-02-02T23:30"]
    write_dated(unpurged, *days, "2020-02-03T00:30", "2020-02-07T01:00", "2020-02-07T23:00")

    assert kept(site, unpurged, *rule.split(), env={"TZ": "XXX-9"}) == expected


@once
def test_an_unfinished_save_goes_once_it_has_lain_a_day_behind_a_complete_one(site, run):
    stale, stirring = write_unfinished(run, 100), write_unfinished(run, 200)
    write_checkpoint(run, 300)
    age(run, days=2)
    age(stirring / "optimizer.pt", days=0.9)

    assert kept(site, run) == [100, 200, 300]
    assert kept(site, run, "--keep-last", "5") == [200, 300]
    assert list(trash(site)) == [stale]


@once
def test_the_newest_resumable_stays_behind_saves_of_weights_only(site, run):
    write_saves(run, 1, 2)
    for save in write_saves(run, 3, 4):
        for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth"):
            (save / name).unlink()

    assert {2, 4} <= set(kept(site, run, "--keep-last", "1"))
    assert 1 not in steps_in(run)


@once
def test_where_steps_and_times_disagree_the_newest_by_each_stays(site, run):
    write_saves(run, 800, 900, days=5)
    write_saves(run, 100, days=2)
    write_saves(run, 200, days=1)

    assert kept(site, run, "--keep-last", "1") == [200, 900]


@once
def test_what_is_no_numbered_checkpoint_stays(site, run):
    write_saves(run, 1, 2)
    write_model(run / "final")
    write_data(run / "samples")
    write(run / "notes.txt")

    assert kept(site, run, "--keep-last", "1") == [2]
    assert names(run) == ["checkpoint-2", "final", "notes.txt", "samples"]


@once
def test_the_model_that_a_trainer_saves_into_the_run_at_its_end_changes_no_rule(site, run):
    write_saves(run, 1, 2)
    write_model(run)

    assert kept(site, run, "--keep-last", "1") == [2]
    assert names(run) == ["checkpoint-2", "config.json", "model.safetensors"]


@once
def test_a_link_to_an_untracked_run_is_not_followed(site, run):
    write_saves(site.scratch / "other", 1, 2)
    write_saves(run, 5, 6)
    (run.parent / "link").symlink_to(site.scratch / "other")
    (run / "checkpoint-1").symlink_to(site.scratch / "other/checkpoint-1")
    site.run("track", run.parent, "--keep-last", "1")

    site.run("sweep")

    assert steps_in(site.scratch / "other") == [1, 2]
    assert 5 not in steps_in(run)


@once
def test_a_tracked_path_that_has_become_a_link_exposes_nothing(site, run):
    site.run("track", run, "--keep-last", "1")
    write_saves(site.scratch / "other", 1, 2)
    run.parent.mkdir()
    run.symlink_to(site.scratch / "other")

    site.run("sweep", code=None)

    assert steps_in(site.scratch / "other") == [1, 2]


@once
@pytest.mark.parametrize("tracked", ["", "ft"])
def test_no_rule_takes_a_checkpoint_out_of_a_pulled_item(site, unpurged, tracked):
    write_saves(unpurged, 1, 2)
    item = pull_unleased(site, unpurged)
    expected = contents(item)
    site.run("track", site.pulled / tracked, "--keep-last", "1", code=None)

    site.run("sweep")

    assert contents(item) == expected


@once
def test_two_series_in_one_folder_keep_the_whole_run_and_warn(site, run):
    write_saves(run, 1, 2)
    for step in (3, 4):
        write_megatron(run, step)
    site.run("track", run, "--keep-last", "1")

    result = site.run("sweep", "--json")

    assert result.json["steps"] == []
    assert "warning" in result.err


@once
def test_a_tier_without_auto_remove_loses_nothing(site, run):
    site.configure(tiers={"scratch": {"auto_remove": False}})
    write_saves(run, 1, 2)

    assert kept(site, run, "--keep-last", "1") == [1, 2]


@once
def test_d5_the_best_that_the_trainer_will_reload_stays(site, run):
    write_saves(run, 1, 2, 3)
    write_evaluated(run, 4, best="./out/checkpoint-2")

    assert kept(site, run, "--keep-last", "1") == [2, 4]


@once
def test_d5_what_a_link_in_or_above_the_run_names_stays(site, run):
    write_saves(run, 1, 2, 3, 4, 5)
    (run / "best").symlink_to("checkpoint-1")
    (run.parent / "champion").symlink_to(run / "checkpoint-2")
    (run / "best.safetensors").symlink_to("checkpoint-3/model.safetensors")
    site.run("track", run.parent, "--keep-last", "1")

    site.run("sweep")

    assert steps_in(run) == [1, 2, 3, 5]


@once
def test_d5_a_metric_of_unknown_direction_keeps_the_whole_run_and_warns(site, run):
    write_scored(run, "eval_zork", 0.1, 0.9, 0.5, 0.6)
    rules = ("--keep-best", "1", "--metric", "eval_zork")
    site.run("track", run, *rules)

    result = site.run("sweep", "--quiet")

    assert steps_in(run) == [1, 2, 3, 4]
    assert "--mode" in result.err
    assert kept(site, run, *rules, "--mode", "max") == [2, 4]


@once
def test_d5_a_misspelt_metric_keeps_the_whole_run(site, run):
    write_scored(run, "eval_loss", 0.1, 0.9, 0.5)
    site.run("track", run, "--keep-best", "1", "--metric", "eval_los", "--mode", "min")

    assert "eval_los" in site.run("sweep").err
    assert steps_in(run) == [1, 2, 3]


@once
def test_d5_keep_best_keeps_nothing_extra_where_no_metric_is_recorded(site, run):
    write_saves(run, 1, 2, 3)

    assert kept(site, run, "--keep-best", "2", "--keep-last", "1") == [3]


@once
def test_d5_a_size_cap_takes_the_oldest_but_never_the_newest_the_best_or_a_pinned_one(site, run):
    for step, loss in enumerate((0.9, 0.1, 0.8, 0.7, 0.6, 0.5), start=1):
        write_checkpoint(run, step, MIB, log_history=[{"step": step, "eval_loss": loss}])
    site.run("pin", run / "checkpoint-1")

    assert kept(site, run, "--max-size", "4.5M") == [1, 2, 5, 6]
    assert kept(site, run, "--max-size", "1K") == [1, 2, 6]


@once
@pytest.mark.parametrize(
    ("write_save", "pointer", "text"),
    [(write_deepspeed, "latest", "global_step20"), (write_megatron, MEGATRON_TRACKER, "20")],
)
def test_d5_what_a_pointer_file_names_stays(site, run, write_save, pointer, text):
    oldest, named, _ = (write_save(run, step) for step in (10, 20, 30))
    write(run / pointer, text)
    site.run("track", run, "--keep-last", "1")

    assert sweep(site) == [("trash", oldest)]
    assert named.exists()
    assert (run / pointer).read_text() == text


@once
def test_lightning_keeps_its_last_file_and_the_best_by_its_name(site, run):
    folder = run / "lightning_logs/version_0/checkpoints"
    saves = [
        write_lightning(folder / f"epoch=0-step={step}-val_loss={loss}.ckpt", step)
        for step, loss in ((10, "0.90"), (20, "0.10"), (30, "0.50"), (40, "0.60"))
    ]
    last = write_lightning(folder / "last.ckpt", 40)
    site.run("track", run, "--keep-last", "1", "--keep-best", "1")

    site.run("sweep")

    assert names(folder) == [saves[1].name, saves[3].name, last.name]


@once
def test_the_files_of_one_save_go_and_return_together(site, run):
    for step in (1, 2):
        for kind in ("model", "optimizer"):
            write_torch_zip(run / f"{kind}-step{step}.pt", seed=step)
    before = contents(run)
    site.run("track", run, "--keep-last", "1")

    site.run("sweep")
    assert names(run) == ["model-step2.pt", "optimizer-step2.pt"]

    site.run("restore", run / "model-step1.pt")
    assert contents(run) == before


@once
def test_a_layout_of_the_settings_is_followed(site, run):
    site.configure(layouts={"mine": {"pattern": "snap_{step}", "marker": "../{name}.done"}})
    for step in (1, 2, 3):
        write_data(run / f"snap_{step}")
    for step in (1, 2):
        write(run / f"snap_{step}.done", "")
    site.run("track", run, "--keep-last", "1")

    site.run("sweep")

    assert names(run) == ["snap_2", "snap_2.done", "snap_3"]


@once
def test_a_run_that_was_quiet_is_looked_at_again_when_it_changes(site, run):
    write_saves(run, 1, 2)
    age(run, days=3)
    assert kept(site, run, "--keep-last", "2") == [1, 2]
    assert sweep(site) == []

    write_saves(run, 3)
    site.run("pin", run / "checkpoint-1")
    age(run, days=2)
    assert sweep(site) == sweep(site) == []
    site.run("unpin", run / "checkpoint-1")

    assert sweep(site) == [("trash", run / "checkpoint-1")]


@once
def test_a_dropped_save_outstays_its_term_while_the_run_has_no_whole_one(site, run):
    dropped, newest = write_saves(run, 1, 2)
    assert kept(site, run, "--keep-last", "1") == [2]
    shutil.rmtree(newest)
    age_trash(site, site.scratch, days=4)

    site.run("sweep")

    assert list(trash(site)) == [dropped]


@once
@pytest.mark.parametrize(
    "rule",
    [
        "--keep-last 0",
        "--keep-last -1",
        "--keep-last 1.5",
        "--keep-last 99999999999999999999999",
        "--keep-every 0",
        "--keep-within 40",
        "--max-size 1,5G",
        "--keep-best 1 --mode up",
        "--keep-last",
    ],
)
def test_a_bad_rule_is_refused_and_tracks_nothing(site, run, rule):
    assert site.run("track", run, *rule.split(), code=2).out == ""
    assert site.json("status")["tracked"] == []


@once
def test_only_a_folder_of_a_tiers_data_can_be_tracked(site):
    for path in (site.outside, write(site.scratch / "file"), site.scratch / ".stage/x", ""):
        site.run("track", path, "--keep-last", "1", code=2)

    assert site.json("status")["tracked"] == []


@once
def test_a_finished_save_without_its_optimizer_stays_and_is_rescued(site, run):
    stripped, _ = write_saves(run, 1, 2)
    (stripped / "optimizer.pt").unlink()
    age(stripped, DUE_DAYS)

    assert kept(site, run, "--keep-last", "1") == [1, 2]
    assert contents(site.promoted / "ft/checkpoint-1") == contents(stripped)
    assert sweep(site) == []


@once
def test_the_rescues_of_an_earlier_run_take_no_slots_of_a_new_one(site, run):
    write_saves(run, 100, 200, days=DUE_DAYS)
    kept(site, run, "--keep-last", "2")
    shutil.rmtree(run)
    write_saves(run, 50, 125, 250)

    assert "holds a new run" in site.run("sweep").err

    assert (steps_in(run), steps_in(site.promoted / "ft")) == ([125, 250], [100, 200])


@once
def test_a_run_that_falls_back_behind_a_rescued_step_keeps_all_until_told(site, run):
    write_saves(run, 100, 200, days=DUE_DAYS)
    kept(site, run, "--keep-last", "2")
    write_saves(run, 50, 125, 250)

    assert "stage forget" in site.run("sweep").err
    assert steps_in(run) == [50, 100, 125, 200, 250]


@once
def test_a_save_that_holds_another_tracked_path_stays(site, run):
    first, *_ = write_saves(run, 1, 2, 3)
    site.run("track", write_data(first / "dpo"))

    assert kept(site, run, "--keep-last", "1") == [1, 3]


@once
@pytest.mark.parametrize(("link", "tracked"), [("best", "ft"), ("dpo/init", "")])
def test_a_link_from_outside_the_run_keeps_its_save(site, run, link, tracked):
    first, *_ = write_saves(run, 1, 2, 3)
    (run.parent / link).parent.mkdir(exist_ok=True)
    (run.parent / link).symlink_to(first)
    site.run("track", run.parent / tracked, "--keep-last", "1")

    site.run("sweep")

    assert steps_in(run) == [1, 3]


@once
@pytest.mark.parametrize("flags", ["", "--metric eval_acuracy --mode max"])
def test_a_size_cap_drops_nothing_if_it_cannot_tell_the_best(site, run, flags):
    for step in (1, 2, 3):
        write_evaluated(run, step, eval_accuracy=1 / step, eval_f1=0.5)

    assert kept(site, run, "--max-size", "1B", *flags.split()) == [1, 2, 3]


@once
def test_the_best_goes_like_any_other_if_no_rule_keeps_it(site, run):
    for step, loss in (1, 0.9), (2, 0.1), (3, 0.5), (4, 0.6):
        write_evaluated(run, step, eval_loss=loss)
    site.run("track", run, "--keep-last", "1")

    assert sweep(site) == [("trash", run / f"checkpoint-{step}") for step in (1, 2, 3)]
