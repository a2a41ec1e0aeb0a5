"""Real trainers are killed in step 7 of 8, and go on from what `stage` prints, with no settings.

They run under $STAGE_TRAINERS_PYTHON, which scripts/test installs.
"""

import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from frameworks.damage import damage
from frameworks.trainers import TRAINERS
from frameworks.worker import CallError, Worker
from support.site import Site

pytestmark = pytest.mark.interop

STEPS = 8
NEWEST, PREVIOUS = 6, 4  # The steps of a killed run's last saves.


class Training:
    """A finished and a killed run. Saves name their own folder, so all tests use the same one."""

    def __init__(self, trainer, worker, folder):
        self.trainer, self.worker = trainer, worker
        self.root = folder / "site"
        self.run = self.root / "scratch/runs/ft"
        self.finished, self.killed = folder / "finished", folder / "killed"

        self.run.parent.mkdir(parents=True)
        self.journal = self.train()
        assert [step for step, _ in self.journal] == list(range(1, STEPS + 1))
        self.run.rename(self.finished)

        with pytest.raises(CallError) as death:
            self.train(dies=True)
        assert len(trainer.saves_in(self.run)) >= 3, death.value
        self.run.rename(self.killed)

    def train(self, **options):
        return self.worker.call(f"{self.trainer.program}.train", self.run, **options)

    def infer(self, path):
        return self.worker.call(f"{self.trainer.program}.infer", path)

    def put_back(self, output):
        shutil.rmtree(self.run, ignore_errors=True)
        shutil.copytree(output, self.run, symlinks=True)

    def assert_resumes(self, path, step):
        journal, expected = self.train(resume=path), self.journal[step:]
        assert [count for count, _ in journal] == [count for count, _ in expected], path
        if self.trainer.is_exact:
            assert journal == expected, path


@pytest.fixture(scope="module", params=TRAINERS)
def training(request, tmp_path_factory):
    trainer = TRAINERS[request.param]
    with closing(Worker(os.environ["STAGE_TRAINERS_PYTHON"], **trainer.variables)) as worker:
        yield Training(trainer, worker, tmp_path_factory.mktemp("training").resolve())


@pytest.fixture
def site(training):
    shutil.rmtree(training.root)
    training.root.mkdir()
    with ExitStack() as cleanup:
        yield Site(Path(os.environ["STAGE_PROGRAM"]).resolve(), "", training.root, None, cleanup)


@pytest.fixture
def run(site, training):
    training.put_back(training.killed)
    return training.run


def test_it_resumes_from_what_latest_prints(site, run, training):
    training.assert_resumes(site.latest(run, "--allow-none"), NEWEST)


def test_latest_names_the_save(site, run, training):
    trainer = training.trainer

    save = Path(site.json("latest", run)["save"])

    assert save.resolve() in [trainer.saves_in(run)[-1], *(run / twin for twin in trainer.twins)]


def test_what_promote_prints_loads(site, run, training):
    previous, newest = map(training.infer, training.trainer.saves_in(run)[-2:])

    promoted = site.promote(run)
    shutil.rmtree(run)

    assert promoted.is_relative_to(site.promoted)
    assert training.infer(promoted) == newest != previous


def test_promote_prints_the_result_of_a_finished_run(site, run, training):
    trainer = training.trainer
    unfinished = training.infer(trainer.saves_in(run)[-1])
    training.put_back(training.finished)
    result = training.infer(run / trainer.final if trainer.final else trainer.saves_in(run)[-1])

    promoted = site.promote(run)
    shutil.rmtree(run)

    assert promoted.is_relative_to(site.promoted)
    assert training.infer(promoted) == result != unfinished


def test_latest_falls_back_from_a_save_with_a_cut_or_missing_file(site, run, training):
    broken = training.killed
    if training.trainer.program == "torchtune":
        # Its one file of state fits the save before only until the newest is finished.
        shutil.rmtree(run)
        with pytest.raises(CallError):
            training.train(dies_in_save=3)
        broken = run.rename(site.outside / "killed")

    tried = set()
    training.put_back(broken)
    for victims in training.trainer.victims(run):
        for how in "halved", "removed":
            training.put_back(broken)
            for file in victims:
                damage(file, how)
            print(how, *victims)

            printed = site.latest(run, "--allow-none")

            if (answer := (printed, printed.resolve())) not in tried:  # Training is slow.
                training.assert_resumes(printed, PREVIOUS)
                tried.add(answer)
    assert tried


def test_it_resumes_after_a_sweep_that_keeps_one(site, run, training):
    oldest = training.trainer.saves_in(run)[0]

    site.run("track", run.parent, "--keep-last", "1")
    site.run("sweep")

    if training.trainer.is_pruned:
        assert not oldest.exists()
    training.assert_resumes(site.latest(run, "--allow-none"), NEWEST)
