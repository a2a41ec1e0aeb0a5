"""Checkpoints of a real Trainer, and adapters of the real PEFT."""

import json
import shutil

import pytest

from support.trees import files

pytestmark = pytest.mark.system


@pytest.mark.parametrize(
    "options", [{}, {"sharded": True}, {"adapter": True}], ids=["plain", "sharded", "peft"]
)
def test_training_resumes_from_a_promoted_checkpoint(site, worker, run, options):
    unbroken = worker.call("trainer.save", run, **options)

    copy = site.promote(run / "checkpoint-4")
    shutil.rmtree(run)

    assert copy == site.promoted / "ft/checkpoint-4"
    assert worker.call("trainer.load", copy, **options) == unbroken


def test_training_resumes_from_the_latest_of_a_run_that_was_moved(site, worker, run):
    unbroken = worker.call("trainer.save", run)
    assert site.run("latest", run).path == run / "checkpoint-6"

    site.run("promote", run, "--all", "--move")

    assert not list(run.glob("checkpoint-*"))
    latest = site.run("latest", run).path
    assert latest == site.promoted / "ft/checkpoint-6"
    assert worker.call("trainer.load", latest) == unbroken


def test_best_follows_the_trainers_own_metric_or_the_one_given(site, worker, run):
    unbroken = worker.call("trainer.save", run, scored=True)
    history = json.loads((run / "checkpoint-6/trainer_state.json").read_text())["log_history"]
    losses = {row["step"]: row["eval_loss"] for row in history if "eval_loss" in row}
    least_loss = min(losses, key=losses.get)
    assert least_loss != 4

    best = site.promote(run, "--best")
    by_loss = site.promote(run, "--best", "--metric", "eval_loss", "--mode", "min")
    worst = site.promote(run, "--best", "--metric", "eval_score", "--mode", "min")
    shutil.rmtree(run)

    assert best == site.promoted / "ft/checkpoint-4"
    assert (by_loss.name, worst.name) == (f"checkpoint-{least_loss}", "checkpoint-2")
    assert worker.call("trainer.load", best, scored=True) == unbroken


@pytest.mark.parametrize("adapter", [False, True], ids=["plain", "peft"])
def test_weights_only_loads_and_is_not_offered_for_resuming(site, worker, run, adapter):
    worker.call("trainer.save", run, adapter=adapter)
    logits = worker.call("trainer.infer", run / "checkpoint-6", adapter=adapter)
    written = set(files(run / "checkpoint-6"))

    copy = site.promote(run, "--weights-only")
    shutil.rmtree(run)

    assert written - set(files(copy)) == {"optimizer.pt", "scheduler.pt", "rng_state.pth"}
    assert worker.call("trainer.infer", copy, adapter=adapter) == logits
    assert site.run("latest", copy, code=4).out == ""
    assert site.run("latest", copy, "--loadable").path == copy


def test_a_trainer_that_saves_only_the_model_is_loadable_but_not_resumable(site, worker, run):
    logits = worker.call("trainer.save_weights", run)

    assert site.run("latest", run, code=3).out == ""
    assert site.run("latest", run, "--loadable").path == run / "checkpoint-6"
    assert worker.call("trainer.infer", site.promote(run)) == logits


def test_each_state_of_an_adapter_stays_loadable(site, worker, run):
    logits_by_copy = {}
    for steps in 1, 2, 3:
        logits = worker.call("peft.save", run, steps=steps)
        copy = site.promote(run)
        logits_by_copy[copy] = logits
        assert worker.call("peft.load", site.run("latest", run, "--loadable").path) == logits
    assert len(set(logits_by_copy.values())) == 3

    # The job is killed during a further save, so only the copies are whole.
    (run / "adapter_model.safetensors").write_bytes(b"")

    assert site.run("latest", run, "--loadable").path == copy
    assert {copy: worker.call("peft.load", copy) for copy in logits_by_copy} == logits_by_copy
