"""Tiers that have stopped answering."""

import os
import select
import time
from contextlib import contextmanager

import pytest

from support.hung_mount import mount_hung
from support.imitation import mount_imitation
from support.lifecycle import DUE_DAYS, steps_in, write_saves
from support.samples import write, write_model
from support.sanitized import SANITIZER
from support.trees import contents

pytestmark = [pytest.mark.system, pytest.mark.parametrize("storage", ["disk"])]

LONGEST_DELAY_SECONDS = 10
CAN_OUTLIVE_A_CALL = SANITIZER is None  # A sanitized build makes all its calls on threads.


@pytest.fixture(autouse=True)
def without_search_for_leaks(site, monkeypatch):
    """LeakSanitizer stops every thread at the exit, and would wait for ever for one that hangs."""
    variables = site.environment
    monkeypatch.setattr(
        site, "environment", lambda: variables() | {"LSAN_OPTIONS": "detect_leaks=0"}
    )


@contextmanager
def little_delay():
    start = time.monotonic()
    yield
    assert time.monotonic() - start < LONGEST_DELAY_SECONDS


@pytest.fixture(
    params=["whole", "in its state", "behind a link"] + ["below its root"] * CAN_OUTLIVE_A_CALL
)
def hang(request, site, cleanup):
    """Makes the tier of the given name hang."""

    def hang(name):
        tier = getattr(site, name)
        if request.param == "behind a link":
            tier.rename(site.root / f"old-{name}")
            tier.symlink_to(f"mount-{name}/project")
            tier = site.root / f"mount-{name}"
        elif request.param == "in its state":
            tier /= ".stage"
        cleanup.enter_context(mount_hung(tier, answers_for_root=request.param == "below its root"))

    return hang


def test_a_sweep_does_the_other_tiers_work_and_fails(site, run, hang):
    write_saves(run, 1, 2, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1")
    hang("fast")

    with little_delay():
        result = site.run("sweep", code=1)

    assert "the tier fast" in result.err
    assert steps_in(run) == steps_in(site.promoted / "ft") == [2]


@pytest.mark.parametrize("command", ["promote", "latest", "ls", "status", "track", "watch"])
def test_a_command_does_without_it(site, run, hang, command):
    (save,) = write_saves(run, 1)
    hang("fast")
    trained = site.outside / "trained"
    words = {"status": [], "watch": [run, "--", "/bin/touch", trained]}.get(command, [run])

    with little_delay():
        result = site.run(command, *words)

    assert trained.exists() == (command == "watch")
    if command in ("promote", "watch"):
        assert contents(site.promoted / "ft" / save.name) == contents(save)
    if command == "latest":
        assert result.path == save


def test_several_cost_no_more_and_the_output_ends(site, cleanup):
    model = write_model(site.outside / "tiny")
    for tier in (site.work, site.scratch, site.local):
        cleanup.enter_context(mount_hung(tier, answers_for_root=CAN_OUTLIVE_A_CALL))
    reader, writer = os.pipe()
    cleanup.callback(os.close, reader)

    with little_delay():
        process = site.start("pull", model, stdout=writer)
        os.close(writer)
        process.wait()

    assert os.read(reader, 4096) == bytes(site.pulled / "tiny") + b"\n"
    assert select.select([reader], [], [], 5)[0]
    assert os.read(reader, 1) == b""


def test_it_is_not_taken_for_an_empty_one(site, run, cleanup):
    cleanup.enter_context(mount_hung(site.work))

    result = site.run("latest", run, "--allow-none", code=4)

    assert result.out == ""
    assert "does not answer" in result.err


def test_a_tier_that_hung_when_a_path_was_tracked_is_remembered(site, run, spare, cleanup):
    write_saves(run, 1, days=DUE_DAYS)
    site.configure(tiers={"scratch": {"rescue_to": ["fast"]}})
    with cleanup.enter_context(mount_imitation(spare / "backing", site.fast)).paused():
        site.run("track", run)
    site.run("sweep", env={"FAST": None})

    assert steps_in(site.fast / "checkpoints/ft") == [1]


def test_a_command_that_needs_it_says_so_and_waits(site, run, cleanup):
    write_saves(run, 1)
    cleanup.enter_context(mount_hung(site.work))

    process = site.start("promote", run)

    process.wait_for_message(f"waiting for the tier work: {site.work}")
    assert process.is_running()


def test_it_goes_on_with_the_projects_settings_once_the_tier_answers(site, spare, cleanup):
    backing = spare / "backing"
    model = write_model(backing / "big/tiny")
    write(backing / "stage.yaml", "names: {ours: 'work:big/tiny'}")
    imitation = cleanup.enter_context(mount_imitation(backing, site.work))

    with imitation.paused():
        process = site.start("pull", "ours", "--to", "work")
        process.wait_for_message("waiting for the tier work")

    assert contents(process.wait().path) == contents(model)


def test_a_name_is_found_in_the_other_tiers(site, model, hang):
    hang("scratch")

    with little_delay():
        item = site.pull("tiny")

    assert contents(item) == contents(model)


def test_a_name_that_may_lie_there_is_not_called_absent(site, model, cleanup):
    cleanup.enter_context(mount_hung(site.work))

    assert "does not answer" in site.run("pull", "tiny", code=1).err
