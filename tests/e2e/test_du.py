"""`du`: who and what fills a tier, and commands that free room without loss."""

import os
import shlex
import shutil
from collections import Counter

import pytest

from support.lifecycle import DATA_BYTES, age_trash, pull_unleased, trash, write_data, write_saves
from support.matrix import once, once_on_disk, twice
from support.samples import MIB, write_random
from support.site import ANN, BOB
from support.teamwork import allow_project, keep_private, release
from support.trees import (
    contents,
    describe,
    flip_byte,
    names,
    stamps,
    total_bytes,
    wait_for_a_later_time,
    walk,
)


def payload_files(top):
    return [path for path in walk(top) if path.is_file() and ".stage" not in path.parts]


def count(*tops):
    return sum(path.stat().st_size for top in tops for path in payload_files(top))


def sizes(rows, key):
    return {row[key]: row["bytes"] for row in rows}


def offers(site, *tier):
    return {offer["path"]: offer["command"] for offer in site.json("du", *tier)["freeable"]}


def follow(site, command, **options):
    program, *words = shlex.split(command)
    assert program == "stage"
    site.run(*words, **options)


@twice
def test_the_totals_are_those_of_an_independent_count(team):
    ann, bob = team.ann, team.bob
    write_saves(ann.scratch / "ft", 1, 2)
    ann.run("promote", ann.own(ann.scratch / "ft"), "--all")
    write_saves(bob.work / "runs/live", 5)
    bob.own(bob.work / "runs")
    data = ann.own(write_data(ann.work / "data/corpus"))
    pulled, copied = bob.pull(data, "--to", "work"), bob.copy(data, bob.work / "copied")
    bob.own(write_random(copied / "added.dat", 777))
    by_member = Counter()
    for path in payload_files(ann.work):
        by_member[str(path.stat().st_uid)] += path.stat().st_size
    before = stamps(ann.work)

    [tier] = ann.json("du", "work")["tiers"]

    assert (tier["bytes"], tier["files"]) == (count(ann.work), len(payload_files(ann.work)))
    assert sizes(tier["members"], "user") == by_member
    folders = {
        "promoted": ann.promoted / "ft",
        "runs": bob.work / "runs/live",
        "other": data,
        "pulled": pulled,
        "copied": copied,
    }
    assert sizes(tier["kinds"], "kind") == {kind: count(at) for kind, at in folders.items()}
    assert sizes(tier["runs"], "path") == {str(at): count(at) for at in folders.values()}
    assert stamps(ann.work) == before


@once
def test_the_text_has_bars_and_the_largest_first(team):
    team.ann.own(write_data(team.ann.work / "small"))
    team.bob.own(write_data(team.bob.work / "large", 3 * DATA_BYTES))

    lines = team.ann.run("du").lines

    rows = [line for line in lines if line.startswith((str(ANN.uid), str(BOB.uid)))]
    assert [(row.split()[0], row.count("#"), row.split()[-1]) for row in rows] == [
        (str(BOB.uid), 15, "75%"),
        (str(ANN.uid), 5, "25%"),
    ]
    assert {line.split()[0] for line in lines if " holds " in line} == {"work", "fast"}


@once_on_disk
def test_links_are_not_followed_and_hard_links_count_once(site):
    large = write_random(site.work / "a/large.dat", MIB)
    os.link(large, site.work / "a/again.dat")
    (site.work / "elsewhere").symlink_to(write_data(site.outside / "data"))

    assert site.json("du", "work")["tiers"][0]["bytes"] == MIB


@once
def test_a_closed_folder_is_named_and_everyones_trash_is_counted(team):
    ann, bob = team.ann, team.bob
    private = keep_private(bob, write_data(bob.work / "private"))
    item = release(bob, "model")
    size = total_bytes(item)
    bob.run("rm", item)

    [anns], [bobs] = (user.json("du", "work")["tiers"] for user in (ann, bob))

    assert (anns["unread"], sizes(anns["kinds"], "kind")) == ([str(private)], {"trash": size})
    assert sizes(anns["members"], "user") == {str(BOB.uid): size}
    assert (bobs["unread"], bobs["bytes"]) == ([], size + DATA_BYTES)


@once
def test_an_item_that_lost_files_counts_with_what_is_left(site, model):
    item = site.pull(model)
    wait_for_a_later_time(item)
    (item / "model.safetensors").unlink()

    assert site.json("du", "fast")["tiers"][0]["bytes"] == total_bytes(item)


@once
def test_following_every_offer_frees_what_it_says_and_loses_nothing(site):
    spare = pull_unleased(site, write_data(site.work / "data/it's $(spare)"))
    pinned, last = (pull_unleased(site, write_data(site.work / "data" / n)) for n in ("a", "b"))
    site.run("pin", pinned)
    shutil.rmtree(site.work / "data/b")
    passing = pull_unleased(site, write_data(site.scratch / "passing"))
    source = write_data(site.scratch / "twin")
    twins = [site.promote(source, "--as", name) for name in ("one", "two", "three")]
    leased = site.pull(write_data(site.work / "data/leased"))

    def distinct_files():
        return {describe(path) for tier in (site.work, site.fast) for path in payload_files(tier)}

    content, size = distinct_files(), count(site.work, site.fast)

    report = site.json("du")
    for offer in report["freeable"]:
        follow(site, offer["command"])

    assert [set(one["paths"]) for one in report["identical"]] == [set(map(str, twins))]
    assert set(sizes(report["freeable"], "path")) == set(map(str, [spare, *twins[1:]]))
    assert distinct_files() == content
    freed = size - count(site.work, site.fast)
    assert freed == sum(offer["bytes"] for offer in report["freeable"])
    assert all(item.exists() for item in (pinned, last, passing, leased))
    assert (offers(site), trash(site)) == ({}, {})


@once
def test_an_offered_command_checks_again(site):
    source = write_data(site.work / "data/a")
    item = pull_unleased(site, source)
    before, command = contents(item), offers(site)[str(item)]

    flip_byte(source / "a.dat")

    follow(site, command, code=2)
    assert contents(item) == before


@once
def test_trash_is_offered_once_its_term_is_over(site, model):
    item = site.promote(model)
    site.run("rm", item)
    assert offers(site) == {}

    age_trash(site, site.work, 30)

    follow(site, offers(site)[str(item)])
    assert trash(site) == {}


@once
@pytest.mark.parametrize("has_budget", [False, True], ids=["no-budget", "budget"])
def test_a_teammates_copy_is_offered_only_to_those_who_can_remove_it(team, has_budget):
    ann, bob = team.ann, team.bob
    older = pull_unleased(ann, write_data(ann.work / "data/older"))
    if has_budget:
        allow_project(ann, 5)
    item = pull_unleased(ann, write_data(ann.work / "data/newer"))
    assert set(offers(ann, "fast")) == {str(older), str(item)}

    for command in offers(bob, "fast").values():
        follow(bob, command)

    assert names(ann.pulled) == (["older"] if has_budget else ["newer", "older"])
