"""What must hold for the run of any trainer, on runs with random names, ranks and kills."""

import pytest

from support.long_form import SEED, cases
from support.made_up_runs import Trainer
from support.matrix import once_on_disk
from support.trees import files

RUNS_IN_BATCH = 25


def lies_in(save, path):
    return any(file == path or path in file.parents for file in save.files)


def check_run(site, seed):
    """Returns how many saves the sweep dropped."""
    trainer = Trainer(seed)
    run = site.scratch / f"runs/{seed}"
    saves = trainer.write_run(run)
    newest = [save for save in saves if save.is_whole][-1]
    case = f"seed {seed}: {trainer}"

    latest = site.run("latest", run, "--allow-none", code=None)
    assert latest.code == 0, f"{case}: {latest.err}"
    assert latest.out, case
    assert latest.path != run, case
    assert lies_in(newest, latest.path), f"{case}: {latest.out}"

    site.run("promote", run)
    copied = {path.name for path in files(site.promoted / run.name).values()}
    assert copied >= {file.name for file in newest.files}, case

    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    site.run("untrack", run)
    assert all(file.exists() for file in newest.files), case
    left = [[file.exists() for file in save.written] for save in saves if save.is_whole]
    assert all(all(there) or not any(there) for there in left), f"{case}: a save lost a part"
    assert site.latest(run) == latest.path, case
    assert (run / "train.log").exists(), case
    return sum(not any(there) for there in left)


@once_on_disk
@pytest.mark.parametrize("batch", range(cases(quick=4, long=200)))
@pytest.mark.slow
def test_the_newest_whole_checkpoint_is_chosen_copied_and_kept(site, batch):
    first = SEED * 1_000_000 + batch * RUNS_IN_BATCH

    dropped = sum(check_run(site, seed) for seed in range(first, first + RUNS_IN_BATCH))

    assert dropped >= RUNS_IN_BATCH, "keeping everything would pass the checks above"
