"""Items whose records were lost, or that were renamed, are found again by their manifests."""

import shutil

import pytest

from support.lifecycle import DUE_DAYS, pull_unleased, steps_in, sweep, write_data, write_saves
from support.matrix import once


def lose_the_records(site, item):
    shutil.rmtree(site.work / ".stage")
    return item


def rename_the_item(_site, item):
    return item.rename(item.with_name("best"))


def rename_its_folder(_site, item):
    return item.parent.rename(item.parent.with_name("old")) / item.name


def rename_the_tiers_folder(site, item):
    return site.promoted.rename(site.work / "archive") / item.parent.name / item.name


mishaps = pytest.mark.parametrize(
    "mishap", [lose_the_records, rename_the_item, rename_its_folder, rename_the_tiers_folder]
)


def rescued(site, run):
    write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1")
    site.run("sweep")
    return site.promoted / "ft/checkpoint-1"


@once
@mishaps
def test_it_is_listed_and_counts_as_a_copy_but_no_rule_drops_it(site, run, mishap):
    item = mishap(site, rescued(site, run))

    for location in ([], ["work"]):
        listed = site.json("ls", *location)["items"]
        assert [(one["path"], one["recorded"]) for one in listed] == [(str(item), False)]
    assert sweep(site) == []

    write_saves(run, 2)
    assert sweep(site) == [("trash", run / "checkpoint-1")]
    assert item.exists()
    assert steps_in(run) == [2]


@once
def test_it_lets_a_pulled_copy_be_evicted_and_is_never_evicted_itself(site):
    source = write_data(site.scratch / "data")
    pulled, kept = pull_unleased(site, source), pull_unleased(site, source, "--to", "work")
    shutil.rmtree(site.work / ".stage")
    site.configure(tiers={"fast": {"budget": "1K"}, "work": {"budget": "1K"}})

    assert sweep(site) == [("evict", pulled)]

    assert kept.exists()


@once
@mishaps
def test_its_name_finds_it(site, run, mishap):
    item = mishap(site, rescued(site, run))

    assert [one["path"] for one in site.json("ls", item.name)["items"]] == [str(item)]
