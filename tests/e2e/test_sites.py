"""What follows from a site's purge term, whether it is short or only assumed."""

import pytest

from support.lifecycle import sweep, write_program, write_saves
from support.matrix import once

pytestmark = once

ADVICE = "or never, as tiers.scratch.purge_after in ~/.config/stage/config.yaml"


@pytest.mark.parametrize("words", ["ls scratch:runs/ft", "ls scratch:runs", "status", "doctor"])
def test_days_left_are_said_to_be_assumed_until_the_term_is_set(site, run, words):
    write_saves(run, 1)
    told = site.run(*words.split(), code=None)
    assert ADVICE in " ".join((told.out + told.err).split())

    site.configure(tiers={"scratch": {"purge_after": "40d"}})

    told = site.run(*words.split(), code=None)
    assert "assume" not in told.out + told.err


def test_the_json_and_track_say_so_too(site, run):
    write_saves(run, 1)
    site.promote(run)

    assert site.json("ls", run)["purge_assumed"]
    assert "purge_assumed" not in site.json("ls", "work:")
    tiers = site.json("status")["tiers"]
    assert [tier["name"] for tier in tiers if tier["purge_assumed"]] == ["scratch"]
    assert ADVICE in site.run("track", run).err


@pytest.mark.parametrize(("term", "first_night"), [(14, 7), (7, 4)])
def test_a_short_term_leaves_several_nights_for_the_rescue(site, run, term, first_night):
    site.configure(tiers={"scratch": {"purge_after": f"{term}d"}})
    (due,) = write_saves(run, 1, days=first_night + 0.1)
    write_saves(run, 2, days=first_night - 0.9)
    site.run("track", run)

    assert sweep(site) == [("rescue", due)]


@pytest.mark.parametrize(("variables", "account"), [({}, "p1"), ({"SBATCH_ACCOUNT": "p2"}, "p2")])
def test_on_lumi_a_job_is_charged_to_the_project_by_default(site, model, variables, account):
    words = site.outside / "words"
    sbatch = write_program(site.outside / "bin/sbatch", f'echo "$@" >{words}; echo 17')
    tiers = {name: {"path": site.root / name} for name in ("work", "scratch", "fast")}
    site.configure(site="lumi", project="p1", tiers=tiers)

    site.run("pull", model, "--via", "slurm", env={"PATH": sbatch.parent} | variables)

    assert f"--account={account}" in words.read_text().split()


def test_status_says_that_it_cannot_see_scratch(site):
    assert "cannot tell" not in site.run("status").err
    assert "cannot tell what the purge may take" in site.run("status", env={"SCRATCH": None}).err


def test_a_run_below_a_variable_that_is_not_its_tier_is_no_new_run(site, run, spare):
    write_saves(run, 100)
    site.configure(tiers={"scratch": {"path": spare}})

    assert str(run) in site.run("latest", "scratch:runs/ft", "--allow-none", code=2).err
    assert site.run("latest", "scratch:runs/new", "--allow-none").out == ""


def test_a_local_disk_that_only_jobs_have_is_missed_only_when_it_is_asked_for(site, model):
    site.configure(tiers={"local": {"path": site.outside / "nvme"}})

    for words in (["pull", "tiny"], ["ls"], ["status"], ["restore"], ["sweep"]):
        assert "warning" not in site.run(*words).err
    assert "only in a job" in site.run("pull", "tiny", "--to", "local", code=3).err
    assert not (site.outside / "nvme").exists()
