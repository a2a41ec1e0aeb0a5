"""A training run is killed again and again while it saves, and restarted from `latest`."""

import json
import random
import signal

import pytest

from frameworks.worker import CallError

pytestmark = pytest.mark.system

KILLS = 30
STEPS = 150  # More than the killed jobs get through.


def is_finished(checkpoint):
    """By the file that the Trainer writes last, not by what `stage` says."""
    try:
        json.loads((checkpoint / "trainer_state.json").read_text())
    except (FileNotFoundError, json.JSONDecodeError):
        return False
    return True


def newest_first(run):
    return sorted(run.glob("checkpoint-*"), key=lambda path: -int(path.name.split("-")[1]))


@pytest.fixture(scope="module")
def unbroken(worker, tmp_path_factory):
    """The final weights, and how long the last saves took."""
    folder = tmp_path_factory.mktemp("unbroken")
    weights = worker.call("killed_trainer.train", folder / "run", steps=STEPS, log=folder / "log")
    return weights, [line.split()[1] for line in (folder / "log").read_text().splitlines()[-3:]]


def test_what_latest_prints_always_resumes(site, worker, run, unbroken):
    final_weights, durations = unbroken
    log = site.outside / "saves"
    log.write_text("".join(f"0 {duration}\n" for duration in durations))
    chance = random.Random(site.engine)

    def restart(**kill):
        resume = site.run("latest", run, "--allow-none").out.strip() or None
        assert resume == next((str(path) for path in newest_first(run) if is_finished(path)), None)
        return worker.call("killed_trainer.train", run, steps=STEPS, log=log, resume=resume, **kill)

    unfinished = 0
    for job in range(KILLS):
        with pytest.raises(CallError) as death:
            restart(moment=chance.random(), spared=chance.randrange(3) if job else 0)
        assert death.value.code == -signal.SIGKILL, death.value
        unfinished += any(not is_finished(path) for path in newest_first(run)[:1])

    assert unfinished >= KILLS // 6
    assert restart() == final_weights
    steps = [int(line.split()[0]) for line in log.read_text().splitlines()[len(durations) :]]
    assert steps == sorted(set(steps)), "a job went back behind a finished save"
