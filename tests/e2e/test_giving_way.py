"""An automatic copy that its run's rules dropped gives way to a newer checkpoint of that run."""

import pytest

from support.lifecycle import DUE_DAYS, steps_in, sweep, trash, write_data
from support.matrix import once
from support.samples import MIB, write_checkpoint
from support.trees import age
from support.volumes import mount_tmpfs
from support.watching import Watch


def allow(site, copies):
    tiers = {"work": {"budget": f"{copies}.5M"}, "scratch": {"rescue_to": ["work"]}}
    site.configure(tiers=tiers)


def save_under_watch(site, run, *steps):
    for step in steps:
        write_checkpoint(run, step, MIB)
        Watch(site, run, "--keep-last", "1").end()


def trashed(site):
    return sorted(path.name for path in trash(site) if path.is_relative_to(site.work))


@once
def test_the_oldest_goes_and_only_as_needed(site, run):
    allow(site, 3)

    save_under_watch(site, run, 1, 2, 3, 4)

    assert steps_in(site.promoted / "ft") == [4]
    assert trashed(site) == ["checkpoint-2", "checkpoint-3"]


@once
@pytest.mark.system
def test_it_gives_way_on_a_full_disk(site, run, spare, cleanup):
    site.work = cleanup.enter_context(mount_tmpfs(spare / "work", "size=3m"))

    save_under_watch(site, run, 1, 2, 3, 4)

    assert steps_in(site.promoted / "ft") == [4]
    assert trashed(site) == ["checkpoint-3"]


@once
def test_it_gives_way_to_a_promote_of_its_own_run_and_to_nothing_else(site, run):
    allow(site, 2)
    save_under_watch(site, run, 1, 2)

    site.run("promote", write_checkpoint(run.parent / "other", 9, MIB), code=5)
    site.run("pull", write_data(site.outside / "data", MIB), "--to", "work", code=5)
    assert trashed(site) == ["checkpoint-1"]

    site.promote(write_checkpoint(run, 3, MIB))
    assert trashed(site) == []


@once
def test_one_that_has_been_pinned_since_stays(site, run):
    allow(site, 2)
    save_under_watch(site, run, 1, 2)
    site.run("pin", run / "checkpoint-1")

    refusal = site.run("promote", write_checkpoint(run, 3, MIB), "--verbose", code=5)
    assert "pinned" in refusal.err

    assert trashed(site) == ["checkpoint-1"]


@once
@pytest.mark.parametrize("how", ["rm", "track"])
def test_what_a_person_removed_or_promoted_has_its_whole_term(site, run, how):
    allow(site, 2)
    save_under_watch(site, run, 1)
    if how == "rm":
        site.run("rm", site.promoted / "ft/checkpoint-1")
    else:
        site.promote(run)
    site.promote(write_checkpoint(run, 2, MIB))
    if how == "track":
        site.run("track", site.promoted, "--keep-last", "1")
        site.run("sweep")

    site.run("promote", write_checkpoint(run, 3, MIB), code=5)

    assert trashed(site) == ["checkpoint-1"]


@once
@pytest.mark.parametrize("term", ["3d", "0s"])
def test_one_sweep_drops_a_rescue_and_gives_its_room_to_the_next(site, run, term):
    work = {"budget": "1.5M", "keep_trash": term}
    site.configure(tiers={"work": work, "scratch": {"rescue_to": ["work"]}})
    site.run("track", run, "--keep-last", "1")

    for step in (1, 2, 3):
        age(write_checkpoint(run, step, MIB), DUE_DAYS - step / 10)
        assert sweep(site, "--dry-run") == sweep(site)

        assert steps_in(site.promoted / "ft") == [step]
    assert trashed(site) == []
