"""The story of docs/guides/team.md, with two real users and three runs of a real Trainer."""

import os
import shlex
import shutil
from pathlib import Path

import pytest

from support.lifecycle import age_leases
from support.site import ANN, BOB, PROJECT
from support.teamwork import tags
from support.trees import contents, names, walk

pytestmark = pytest.mark.system

RATES = [0.0001, 0.01, 0.5]
TAG = "chat@prod"


@pytest.fixture
def members(site):
    site.root.chmod(0o755)
    site.program.chmod(0o755)
    for tier in (site.work, site.fast):
        os.chown(tier, 0, PROJECT)
        tier.chmod(0o2770)
    return site.as_user(ANN), site.as_user(BOB)


@pytest.mark.parametrize("engine", ["auto"])
def test_a_sweep_is_compared_released_traced_rolled_back_and_cleaned_up(members, worker):
    ann, bob = members
    model, folder = ann.work / "models/base", ann.scratch / "sweep"
    worker.call("job.save_model", model)
    for path in walk(ann.own(model.parent, PROJECT)):
        path.chmod(0o750 if path.is_dir() else 0o640)
    (ann.work / "stage.yaml").write_text("tiers: {fast: {budget: 1G}}\n")
    git = ("git", "-c", "user.name=Ann", "-c", "user.email=ann@example.org")
    ann.spawn(*git, "init", "--quiet").wait()
    ann.spawn(*git, "commit", "--quiet", "--allow-empty", "--message", "Train").wait()
    [commit] = ann.spawn(*git, "rev-parse", "HEAD").wait().lines

    # Each run has a job of its own, but one process trains them all, since imports take seconds.
    jobs = {folder / f"lr-{rate}": str(job) for job, rate in enumerate(RATES, start=7701)}
    for run, job in jobs.items():
        base = ann.pull("base", env={"SLURM_JOB_ID": job})
        assert ann.run("latest", run, "--allow-none", env={"SLURM_JOB_ID": job}).out == ""
    losses = worker.call("sweep.train", folder, model=base, rates=RATES)
    ann.own(folder)
    best = Path(min(losses, key=losses.get))
    losers = [run for run in jobs if run != best.parent]
    assert best.parent.name == "lr-0.01"

    # Ann compares the runs, and releases the best.
    rows = ann.json("ls", "scratch:sweep", "--sort", "best")["runs"]
    assert {Path(row["path"]) for row in rows} == set(jobs)
    assert (rows[0]["best"], rows[0]["metric_value"]) == (str(best), losses[str(best)])
    released = ann.promote("scratch:sweep", "--best", "--tag", TAG)
    others = [ann.promote(run, "--step", "2") for run in losers]
    expected, saved = worker.call("trainer.infer", best), contents(best)
    shutil.rmtree(folder)

    # Bob loads it, and traces it back.
    pulled = bob.pull(TAG)
    assert bob.can_read(pulled)
    assert worker.call("trainer.infer", pulled) == expected
    shown = bob.json("show", pulled)
    assert (shown["origin"], shown["user"]) == (str(best), str(ANN.uid))
    assert (shown["job"], shown["commit"]) == (jobs[best.parent], commit)
    assert [(one["path"], one["source"]) for one in shown["inputs"]] == [(str(base), str(model))]
    trained = {Path(one["path"]) for one in bob.json("show", model)["trained"]}
    assert trained >= {released, *others}

    # A worse model gets the tag, and he rolls that back.
    ann.run("tag", others[0], TAG)
    assert worker.call("trainer.infer", bob.pull(TAG)) != expected
    bob.run("tag", "--rollback", TAG)
    assert tags(ann) == {TAG: released}
    assert ann.pull(TAG) == pulled

    # He frees the spare copies of them both, and she removes the runs that lost.
    age_leases(bob.fast, 30)
    offers = bob.json("du", "fast")["freeable"]
    assert {base, pulled} < {Path(offer["path"]) for offer in offers}
    for offer in offers:
        bob.run(*shlex.split(offer["command"])[1:])
    assert TAG in ann.run("rm", released.parent, code=2).err
    ann.run("rm", *(other.parent for other in others), "--now")

    assert (names(bob.pulled), names(bob.promoted)) == ([], [best.parent.name])
    last = bob.json("log", others[0])["events"][-1]
    assert (last["user"], last["action"]) == (str(ANN.uid), "delete")
    assert contents(bob.pull(TAG)) == saved
