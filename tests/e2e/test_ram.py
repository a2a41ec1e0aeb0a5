"""`pull --to ram`: a copy in the node's memory, which ends with its job."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.lifecycle import age_leases, write_program
from support.matrix import once_on_disk
from support.samples import MIB, write, write_model
from support.site import SLOWLY
from support.trees import contents, mode, names

pytestmark = once_on_disk

RAM = ("--to", "ram")


@pytest.fixture
def ram(site):
    """The tier's folder, which no pull has made yet. The job 7 is running, and no other is."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        site.configure(tiers={"ram": {"path": f"{folder}/mine"}})
        write_program(site.home / "bin/squeue", "case $* in *--jobs=7) echo RUNNING ;; esac")
        yield Path(folder) / "mine"


def job(site, number, **more):
    return {"PATH": site.home / "bin", "SLURM_JOB_ID": str(number), **more}


def test_the_tier_is_a_private_folder_in_dev_shm_by_default(site, model):
    plan = site.json("pull", model, *RAM, "--dry-run")

    assert plan["path"] == f"/dev/shm/stage-{os.getuid()}/pretrained_models/{model.name}"


def test_the_copy_is_checked_private_and_made_once(site, ram, model):
    item = site.pull(model, *RAM, env=job(site, 7))

    assert item == ram / "pretrained_models" / model.name
    assert contents(item) == contents(model)
    assert mode(ram) == 0o700
    site.run("verify", item)
    assert site.json("pull", model, *RAM, env=job(site, 7))["bytes_copied"] == 0


def test_a_tier_that_was_never_used_is_not_mentioned(site, ram, model):
    for words in (["pull", model], ["status"], ["sweep"], ["ls"], ["restore"]):
        result = site.run(*words)
        assert "ram" not in (result.out + result.err).split()
    assert not ram.exists()


def test_any_later_pull_removes_the_copies_of_jobs_that_are_over(site, ram, model):
    running = site.pull(model, *RAM, "--as", "running", env=job(site, 7))
    ended = site.pull(model, *RAM, "--as", "ended", env=job(site, 8))

    site.pull(model, env=job(site, 9))

    assert (running.exists(), ended.exists()) == (True, False)
    assert site.json("restore")["trash"] == []


def test_a_job_keeps_its_own_copies_and_takes_over_one_of_the_same_model(site, ram, model):
    site.pull(model, *RAM, "--as", "first", env=job(site, 8))
    site.pull(model, *RAM, "--as", "second", env=job(site, 8))
    assert names(ram / "pretrained_models") == ["first", "second"]

    again = site.json("pull", model, *RAM, "--as", "first", env=job(site, 9))

    assert again["bytes_copied"] == 0
    assert names(ram / "pretrained_models") == ["first"]


def test_an_older_version_of_the_same_model_goes_too(site, ram, model):
    site.pull(model, *RAM, env=job(site, 8))
    write_model(model, seed=1)

    item = site.pull(model, *RAM, env=job(site, 9))

    assert names(ram / "pretrained_models") == [item.name]
    assert contents(item) == contents(model)


def test_the_copy_of_an_ended_job_gives_way_to_a_newer_version(site, ram, model):
    site.configure(tiers={"ram": {"path": ram, "max_files": len(contents(model))}})
    site.pull(model, *RAM, env=job(site, 8))
    write_model(model, seed=1)

    assert contents(site.pull(model, *RAM, env=job(site, 9))) == contents(model)


def test_evicting_does_not_raise_the_limit_of_the_new_job(site, ram):
    source = write_model(site.work / "models/large", 12 * MIB)
    site.pull(source, *RAM, "--as", "old", env=job(site, 8))

    site.run("pull", source, *RAM, env=job(site, 9, SLURM_MEM_PER_NODE="8"), code=5)


def test_a_pull_does_not_delete_the_copy_that_is_its_source(site, ram, model):
    expected = contents(model)
    item = site.pull(model, *RAM, env=job(site, 8))
    shutil.rmtree(model)

    assert contents(site.pull(item, "--as", "saved", env=job(site, 9))) == expected


def test_ranks_that_clear_the_same_copies_at_once_all_succeed(site, ram, model):
    for name in "abc":
        site.pull(model, *RAM, "--as", name, env=job(site, 8))

    ranks = [site.start("pull", model, *RAM, env=job(site, 7)) for _ in range(4)]

    assert {rank.wait().path for rank in ranks} == {ram / "pretrained_models" / model.name}
    assert names(ram / "pretrained_models") == [model.name]


def test_the_draft_of_a_killed_pull_goes_at_the_next_pull(site, ram, model, large_model):
    killed = site.start("pull", large_model, *RAM, *SLOWLY, env=job(site, 8))
    drafts = ram / f".stage/user-{os.getuid()}/drafts"
    killed.wait_until(lambda: list(drafts.glob("*/item/*")), "the draft has a file")
    killed.kill()

    site.pull(model, env=job(site, 9))

    assert names(drafts) == []


@pytest.mark.parametrize("words", [("copy", "ram:a"), ("promote", *RAM)], ids=["copy", "promote"])
def test_other_commands_make_the_folder_private_too(site, ram, model, words):
    site.run(words[0], model, *words[1:])

    assert mode(ram) == 0o700


def test_nothing_in_memory_can_be_tracked(site, ram):
    assert "no sweep can reach" in site.run("track", "ram:runs", code=2).err


def test_outside_a_job_the_copy_stays_for_the_term_of_its_lease(site, ram, model):
    item = site.pull(model, *RAM)
    site.pull(model)
    assert item.exists()

    age_leases(ram, days=2)
    site.pull(model)

    assert not item.exists()


def test_a_copy_that_holds_results_or_is_pinned_stays(site, ram, model):
    with_results = site.pull(model, *RAM, "--as", "results", env=job(site, 8))
    pinned = site.pull(model, *RAM, "--as", "pinned", env=job(site, 8))
    write(with_results / "eval_results.json", "{}")
    site.run("pin", pinned)

    result = site.run("pull", model, env=job(site, 9))

    assert f"{with_results} stays in this node's memory" in result.err
    assert names(ram / "pretrained_models") == ["pinned", "results"]


def test_the_copy_goes_though_its_source_has_gone(site, ram, model):
    source = shutil.copytree(model, site.scratch / "rotated")
    item = site.pull(source, *RAM, env=job(site, 8))
    shutil.rmtree(source)

    site.pull(model, env=job(site, 9))

    assert not item.exists()


def test_what_would_not_fit_the_jobs_memory_is_refused_before_it_is_copied(site, ram):
    source = write_model(site.work / "models/large", 12 * MIB)
    small = job(site, 7, SLURM_MEM_PER_NODE="24")
    site.pull(source, *RAM, "--as", "first", env=small)

    result = site.run("pull", source, *RAM, "--as", "second", env=small, code=5)

    assert "memory" in result.err
    assert names(ram / "pretrained_models") == ["first"]


@pytest.mark.system
def test_a_folder_that_another_user_has_planted_is_refused(site, ram, model):
    ram.mkdir()
    os.chown(ram, 61234, 61234)

    assert "belongs to" in site.run("pull", model, *RAM, code=6).err
    assert names(ram) == []
