"""A tier that ends with its project: the countdown, the rescue, and the time after it."""

import shutil

import pytest

from support.lifecycle import (
    DUE_DAYS,
    actions,
    age_leases,
    date_in,
    steps_in,
    sweep,
    write_data,
    write_saves,
)
from support.matrix import once
from support.samples import write, write_checkpoint, write_json, write_model
from support.site import ANN
from support.trees import contents, names, walk

pytestmark = once


@pytest.fixture
def vault(site):
    (site.root / "vault").mkdir()
    return site.root / "vault"


def end_work(site, vault, /, days=5, **tiers):
    """Sets the date in the project's file, and `vault` as the target in the user's own."""
    write_json(site.work / "stage.yaml", {"tiers": {"work": {"ends": date_in(days)}}})
    usual = {"work": {"rescue_to": ["vault"]}, "vault": {"path": vault, "lasting": True}}
    site.configure(tiers=usual | tiers)


def at_risk(site):
    return [risk["path"] for risk in site.json("status")["at_risk"]]


def test_a_distant_end_is_only_counted_down_to(site, vault):
    run = site.work / "runs/ft"
    item = site.promote(write_checkpoint(run, 1))
    end_work(site, vault, days=30)

    assert f"work ends on {date_in(30)}, in 29d" in site.run("status").out
    assert [one["days_left"] for one in site.json("ls")["items"]] == [29]
    assert [one["days_left"] for one in site.json("ls", run)["checkpoints"]] == [29]
    assert date_in(30) in site.json("show", item)["next_sweep"]["reason"]
    assert (at_risk(site), sweep(site)) == ([], [])


@pytest.mark.parametrize("days", [5, -3], ids=["near", "past"])
def test_items_without_another_copy_are_copied_once(site, run, vault, days):
    item = site.promote(write_checkpoint(run, 1))
    site.pull(write_model(site.home / "base"), "--to", "work")
    end_work(site, vault, days)
    copy = vault / "checkpoints/ft/checkpoint-1"

    assert at_risk(site) == [str(item)]
    assert site.json("show", item)["next_sweep"]["action"] == "rescue"
    assert sweep(site, "--dry-run") == [("rescue", item)]
    assert names(vault) == []
    assert sweep(site) == [("rescue", item)]

    assert contents(copy) == contents(item)
    assert (
        f"to vault:checkpoints/ft/checkpoint-1: the tier work ends on {date_in(days)}"
        in site.run("log", item).out
    )
    assert (at_risk(site), sweep(site)) == ([], [])


def test_latest_and_names_find_the_copies_once_the_tier_is_gone(site, run, vault):
    write_saves(run, 1, days=45)
    site.promote(run)
    on_work = site.work / "runs/sft"
    write_saves(on_work, 7)
    site.run("track", on_work)
    site.promote(write_model(site.scratch / "chat", seed=1))
    newest = contents(site.promote(write_model(site.scratch / "chat", seed=2)))
    end_work(site, vault)
    site.run("sweep")

    shutil.rmtree(on_work)
    assert "only a copy at" in site.run("latest", on_work, code=2).err
    for gone in (site.work, run, site.scratch / "chat"):
        shutil.rmtree(gone)

    assert site.latest(run) == vault / "checkpoints/ft/checkpoint-1"
    assert site.latest(on_work) == vault / "checkpoints/sft/checkpoint-7"
    assert contents(site.pull("chat")) == newest


def test_the_projects_file_alone_starts_no_copy_and_the_user_hears_of_it(site, run, vault):
    item = site.promote(write_checkpoint(run, 1))
    tracked = write_data(site.scratch / "results")
    site.run("track", tracked)
    site.configure(tiers={"vault": {"path": vault}}, notify='echo "$STAGE_EVENT" > "$HOME/heard"')
    ends = {"ends": date_in(2), "rescue_to": ["vault"]}
    write_json(site.work / "stage.yaml", {"tiers": {"work": ends, "scratch": ends}})

    result = site.run("sweep", "--json", code=1)

    assert actions(result.json) == []
    assert {one["path"] for one in result.json["at_risk"]} == {str(item), str(tracked)}
    assert "your own setting 'tiers.work.rescue_to'" in result.err
    assert (site.home / "heard").read_text() == "at-risk\n"
    assert site.json("show", item)["next_sweep"]["action"] == "fail"
    assert names(vault) == []
    assert not (site.fast / "checkpoints").exists()


def test_status_names_other_data_and_says_that_it_has_nowhere_to_go(site, vault):
    notes = write(site.work / "notes/a.txt").parent
    end_work(site, vault, work={})

    assert at_risk(site) == [str(notes)]
    assert site.run("status").err.count("'tiers.work.rescue_to' in your own") == 1


def test_a_tier_that_ends_too_is_no_target_and_a_full_one_fails_the_sweep(site, run, vault):
    site.promote(write_checkpoint(run, 1))
    full = {"path": vault, "quota_command": "echo 1M 1M"}
    targets = {"rescue_to": ["fast", "vault"]}
    end_work(site, vault, work=targets, fast={"ends": date_in(300)}, vault=full)

    assert f"the tier work ends on {date_in(5)}" in site.run("sweep", code=5).err
    assert not (site.fast / "checkpoints").exists()


def test_a_target_that_cannot_be_reached_is_named_and_the_setting_is_not_blamed(site, run, vault):
    site.promote(write_checkpoint(run, 1))
    end_work(site, vault)
    vault.rmdir()

    err = site.run("sweep", code=1).err

    assert f"it was not rescued: cannot reach the tier vault: {vault} does not exist" in err
    assert "rescue_to" not in err


def test_a_copy_on_an_ending_tier_justifies_no_deletion(site, run, model, vault):
    pulled = site.pull(model)
    age_leases(site.fast, 2)
    save = write_checkpoint(run, 1)
    end_work(site, vault, fast={"budget": "1K"})

    assert "no safe copy" in site.run("sweep", "--verbose", code=5).err
    site.run("rm", "--spare", pulled, code=2)
    assert "the tier work ends on" in site.run("promote", save, "--move", code=2).err
    assert "will be lost with it" in site.run("promote", save).err
    assert pulled.exists()
    assert save.exists()


def test_rescues_from_the_purge_follow_to_a_tier_that_was_added_after_track(site, run, vault):
    promoted, _ = write_saves(run, 1, 2, days=DUE_DAYS)
    site.promote(promoted)
    site.run("track", run)
    end_work(site, vault, scratch={"rescue_to": ["work"]})

    site.run("sweep", env={"WORK": None, "SCRATCH": None})

    assert steps_in(vault / "checkpoints/ft") == [1, 2]
    assert steps_in(site.promoted / "ft") == [1]
    assert sweep(site) == []


def test_a_wrong_date_leaves_nothing_to_the_purge(site, run):
    write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run)
    past = {"ends": "2020-01-01"}
    write_json(site.work / "stage.yaml", {"tiers": {"work": past, "fast": past}})

    site.run("sweep")

    assert steps_in(site.promoted / "ft") == [1]
    assert actions(site.json("sweep", code=1)) == []


def test_no_rule_drops_the_copy_of_a_promoted_checkpoint(site, run, vault):
    first, _ = write_saves(run, 1, 2, days=3)
    site.promote(first)
    site.run("track", run, "--keep-last", "1")
    end_work(site, vault)
    site.run("sweep")

    assert sweep(site) == []
    assert steps_in(vault / "checkpoints/ft") == [1]


def test_a_copy_that_a_rule_may_drop_does_not_replace_a_promoted_one(site, run, vault):
    (first,) = write_saves(run, 1, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1")
    end_work(site, vault, days=30, scratch={"rescue_to": ["vault"]})
    site.run("sweep")
    item = site.promote(first)
    end_work(site, vault)

    assert sweep(site) == [("rescue", item)]
    write_saves(run, 2, days=3)
    site.run("sweep")

    assert [contents(copy) for copy in vault.glob("checkpoints/ft/*")] == [contents(item)]


def test_additions_go_along_and_a_damaged_item_is_marked(site, run, vault):
    added, thinned = (site.promote(save) for save in write_saves(run, 1, 2))
    write(added / "eval/results.txt")
    (thinned / "optimizer.pt").unlink()
    end_work(site, vault)

    site.run("sweep")

    listed = site.json("ls", "vault")["items"]
    assert [one["state"] for one in listed] == ["complete", "damaged"]
    assert contents(vault / "checkpoints/ft/checkpoint-1") == contents(added)
    assert sweep(site) == []


def test_a_tier_that_is_gone_fails_the_sweep_only_before_its_end(site, vault):
    site.run("track", write_data(site.scratch / "results"))
    shutil.rmtree(site.fast)

    end_work(site, vault, fast={"ends": date_in(2)})
    site.run("sweep", code=1)
    end_work(site, vault, fast={"ends": date_in(-2)})
    assert "skipping the tier fast, which has ended" in site.run("sweep").err


def test_each_member_rescues_their_own_items_and_adds_no_readers(team, vault):
    ann, bob = team.ann, team.bob
    hers = ann.promote(ann.own(write_model(ann.scratch / "hers")))
    his = bob.promote(bob.own(write_model(bob.scratch / "his", seed=1)))
    ann.own(vault)
    end_work(ann, vault)
    ann.own(ann.home)

    others = bob.json("status")["others_at_risk"]
    assert [(one["path"], one["owner"]) for one in others] == [(str(hers), str(ANN.uid))]
    assert sweep(ann) == [("rescue", hers)]

    assert str(his.relative_to(bob.work)) in ann.run("status").out
    (copy,) = vault.glob("checkpoints/*/*")
    assert not any(team.eve.can_read(path) for path in walk(copy))
