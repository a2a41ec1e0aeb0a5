"""`ls` of a run."""

import shutil

from support.matrix import once, twice
from support.runs import write_evaluated, write_unfinished
from support.samples import PIECE, write_checkpoint
from support.trees import age, cut_tail, total_bytes


def listed(site, run, *fields):
    return [[each[field] for field in fields] for each in site.json("ls", run)["checkpoints"]]


@twice
def test_each_checkpoint_shows_its_step_state_size_metric_and_copies(site, run):
    first = write_evaluated(run, 900, eval_loss=0.5)
    damaged = write_checkpoint(run, 1000)
    cut_tail(damaged / "model.safetensors")
    writing = write_unfinished(run, 1100)
    copies = [str(site.promote(first))]

    assert listed(site, run, "step", "state", "bytes_total", "metric_value", "copies") == [
        [900, "complete", total_bytes(first), 0.5, copies],
        [1000, "damaged", total_bytes(damaged), None, []],
        [1100, "writing", total_bytes(writing), None, []],
    ]
    result = site.run("ls", "scratch:runs/ft")
    assert [line.split()[:3] for line in result.lines] == [
        ["CHECKPOINT", "STEP", "STATE"],
        ["checkpoint-900", "900", "complete"],
        ["checkpoint-1000", "1000", "damaged"],
        ["checkpoint-1100", "1100", "writing"],
    ]
    assert "eval_loss=0.5" in result.lines[1]
    assert "work:checkpoints/ft/checkpoint-900" in result.lines[1]
    assert "model.safetensors" in result.err


@once
def test_a_metric_that_is_nan_gives_valid_json(site, run):
    write_evaluated(run, 100, eval_loss=float("nan"))

    assert listed(site, run, "state", "metric_value") == [["complete", None]]
    site.promote(run)
    assert [item["state"] for item in site.json("ls")["items"]] == ["complete"]


@once
def test_a_checkpoint_that_is_left_only_as_a_copy_is_listed(site, run):
    write_checkpoint(run, 100)
    copy = site.promote(run)
    shutil.rmtree(run)

    assert listed(site, run, "step", "is_copy", "path") == [[100, True, str(copy)]]


@once
def test_a_copy_of_an_earlier_save_under_the_same_name_is_no_copy_of_this_one(site, run):
    age(write_checkpoint(run, 100), days=1)
    site.promote(run)
    checkpoint = write_checkpoint(run, 100, seed=1)

    assert [str(checkpoint), []] in listed(site, run, "path", "copies")


@once
def test_the_oldest_file_sets_a_checkpoints_days_left(site, run):
    age(write_checkpoint(run, 100) / "optimizer.pt", days=29.5)

    assert listed(site, run, "days_left") == [[10]]


def test_ls_of_a_run_reads_no_payload(lustre):
    run = lustre.scratch / "ft"
    write_checkpoint(run, 100, 2 * PIECE)
    lustre.promote(run)
    lustre.imitation.reset_counts()

    assert listed(lustre, run, "state") == [["complete"]]

    assert lustre.imitation.total().bytes_read < PIECE // 4
