"""`log` answers "where did my checkpoint go?"."""

import json
import shutil
from pathlib import Path

from support.lifecycle import DUE_DAYS, pull_unleased, sweep, user_records, write_data, write_saves
from support.matrix import once
from support.samples import write
from support.site import ANN, BOB, PROJECT
from support.teamwork import allow_project, fast_budget, release, write_course
from support.trees import total_bytes

pytestmark = once


def events(site, *location):
    return site.json("log", *location)["events"]


def story(site, *location):
    return [(event["action"], Path(event["path"])) for event in events(site, *location)]


def test_a_promote_is_logged_once_with_its_copy_and_reason(site, run):
    best, _ = write_course(run, 0.1, 0.2)
    site.run("promote", run, "--dry-run")
    assert events(site) == []

    copy = site.promote(run, "--best")
    site.promote(run, "--best")

    [event] = events(site)
    assert (event["action"], event["path"], event["copy"]) == ("promote", str(best), str(copy))
    assert (event["bytes"], event["failure"]) == (total_bytes(best), None)
    assert "best" in event["reason"]
    for location in run, "scratch:runs/ft", best, copy, "ft":
        assert events(site, location) == [event]
    assert events(site, run / "checkpoint-2") == events(site, site.scratch / "runs/f") == []


def test_a_sweeps_steps_are_logged_with_the_reasons_that_it_gave(site, run):
    dropped, rescued = write_saves(run, 1, 2, days=DUE_DAYS)
    site.run("track", run, "--keep-last", "1")

    steps = site.json("sweep")["steps"]

    def facts(entries):
        return sorted((one["action"], one["path"], one["reason"]) for one in entries)

    assert facts(events(site, run)) == facts(steps)
    assert {step["path"] for step in steps} == {str(dropped), str(rescued)}
    assert [one["copy"] for one in events(site, rescued)] == [
        str(site.promoted / "ft/checkpoint-2")
    ]
    assert site.run("log", dropped).lines[-1].endswith(f"stage restore {dropped}")


def test_an_eviction_is_found_by_the_items_path_name_or_source(site):
    site.configure(tiers=fast_budget(1))
    source = write_data(site.work / "data/a")
    item = pull_unleased(site, source)

    site.pull(write_data(site.work / "data/b"))

    for location in item, "a", source:
        assert story(site, location) == [("evict", item)]
    assert "logged no removal" not in site.json("log", item)["whereabouts"]


def test_what_is_gone_is_traced_to_its_copy_and_stage_takes_only_its_own_blame(site, run):
    moved, rotated = write_saves(run, 1, 2)
    site.promote(moved, "--move")
    site.promote(rotated)
    assert site.json("log", rotated)["whereabouts"] is None
    shutil.rmtree(rotated)

    by_stage, by_trainer = (site.json("log", save)["whereabouts"] for save in (moved, rotated))

    assert "work:checkpoints/ft/checkpoint-1" in by_stage
    assert "logged no removal" not in by_stage
    assert "work:checkpoints/ft/checkpoint-2" in by_trainer
    assert "logged no removal" in by_trainer


def test_the_story_of_a_checkpoint_goes_on_with_its_copy(site, run):
    (save,) = write_saves(run, 1)
    site.run("watch", run, "--", "true")
    copy = site.promoted / "ft/checkpoint-1"
    site.run("rm", copy)
    site.run("restore", copy)

    assert story(site, save) == [("promote", save), ("trash", copy), ("restore", copy)]


def test_a_renamed_run_keeps_its_log(site, run):
    (save,) = write_saves(run, 1)
    site.run("track", run)
    site.promote(run)
    renamed = run.rename(run.with_name("renamed"))
    sweep(site)

    assert ("promote", save) in story(site, renamed)
    assert "renamed to scratch:runs/renamed" in site.json("log", run)["whereabouts"]


def test_a_teammates_promotes_tags_and_removals_are_shown_under_their_name(team):
    ann, bob = team.ann, team.bob
    old, new = release(ann, "old", "--tag", "chat@prod"), release(ann, "new")
    bob.run("tag", new, "chat@prod")
    ann.run("rm", old, "--now")

    def who_did_what(location):
        return [(int(event["user"]), event["action"]) for event in events(bob, location)]

    assert who_did_what(new) == [(ANN.uid, "promote"), (BOB.uid, "tag")]
    assert who_did_what(old) == [(ANN.uid, "tag"), (BOB.uid, "tag"), (ANN.uid, "delete")]
    assert story(ann, "chat@prod") == [("tag", old), ("tag", new)]


def test_an_owner_learns_who_evicted_their_copy(team):
    allow_project(team.ann, 1)
    item = pull_unleased(team.ann, write_data(team.ann.work / "data/a"))

    team.bob.pull(write_data(team.bob.work / "data/b"))

    [event] = events(team.ann, item)
    assert (event["action"], event["user"]) == ("evict", str(BOB.uid))


def test_what_a_teammate_did_in_private_is_not_shown(team):
    ann = team.ann
    source = ann.own(write_data(ann.home / "secret-plan"))
    ann.run("rm", ann.promote(source, "--to", "scratch"))
    ann.run("rm", ann.pull(source, "--as", "data"), "--now")

    assert "secret-plan" in ann.run("log", "--json").out
    assert "secret-plan" not in team.bob.run("log", "--json").out


def test_a_teammates_log_speaks_only_for_them_and_a_bad_one_is_skipped(team):
    ann, bob = team.ann, team.bob
    item = release(bob, "model")
    bob.run("rm", item, "--now")
    (log,) = bob.work.glob(".stage/history/*.jsonl")
    forged = json.loads(log.read_text()) | {"user": ANN.uid, "reason": "\x1b[2J"}
    lines = [json.dumps(forged), json.dumps(forged | {"path": str(ann.scratch / "ft")})]
    log.write_text("\n".join([*lines, ""]))
    bob.own(write(log.with_name(f"{log.stem}0.jsonl"), "not JSON\n"), PROJECT)

    result = ann.run("log")

    assert [(one["user"], one["path"]) for one in events(ann)] == [(str(BOB.uid), str(item))]
    assert "\x1b" not in result.out
    assert f"{log.stem}0.jsonl" in result.err


def test_a_long_log_is_cut_to_a_screen_and_a_torn_line_loses_no_other(site, model):
    site.promote(model)
    (log,) = user_records(site).glob("history/*.jsonl")
    line = log.read_text()
    log.write_text(line * 60 + line[:20])

    short = site.run("log").lines

    assert len(short) == 51
    assert short[0].startswith("10 events before")
    assert len(site.run("log", "--verbose").lines) == len(events(site)) == 60
