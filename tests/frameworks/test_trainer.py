"""Checkpoints of a real Trainer, and adapters of the real PEFT."""

import shutil

import pytest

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
