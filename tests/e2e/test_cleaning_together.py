"""Members free each other's spare copies, remove many things at once, and take over items."""

import shutil
from pathlib import Path

import pytest

from support.lifecycle import pull_unleased, sweep, trash, write_data, write_saves
from support.matrix import once, twice
from support.samples import write_random
from support.site import ANN, BOB
from support.teamwork import allow_project, fast_budget, keep_private, release, tags
from support.trees import contents, flip_byte, names, stamps, walk


def source_of(user, name):
    source = user.work / "data" / name
    return source if source.exists() else write_data(source)


def spare_item(user, name):
    return pull_unleased(user, source_of(user, name))


def can_add_to(user, folder):
    return user.spawn("test", "-w", folder).wait(None).code == 0


def replace(user, path, content):
    """As anyone can who may write the folder."""
    user.spawn("cp", "--remove-destination", "--preserve=mode,timestamps", content, path).wait()


@twice
def test_a3_a_pull_evicts_a_teammates_least_recently_used_copy(team):
    ann, bob = team.ann, team.bob
    allow_project(ann, 2)
    write_random(source_of(ann, "a") / "deep/inside/more.dat", 10)
    first, _ = spare_item(ann, "a"), spare_item(bob, "b")

    report = bob.json("pull", source_of(bob, "c"))

    assert [step["path"] for step in report["deleted"]] == [str(first)]
    assert names(ann.pulled) == ["b", "c"]
    assert [path for path in walk(ann.fast) if path.name == "a.dat"] == []
    assert ann.pull(source_of(ann, "a")) == first
    assert contents(first) == contents(source_of(ann, "a"))


@once
def test_a3_a_sweep_evicts_a_teammates_copy(team):
    allow_project(team.ann, 2)
    first, _ = spare_item(team.ann, "a"), spare_item(team.ann, "b")
    allow_project(team.ann, 1)

    assert sweep(team.bob) == [("evict", first)]


@once
@pytest.mark.parametrize("is_spare", [True, False], ids=["spare", "last-copy"])
def test_a3_a_teammates_trash_is_emptied_unless_it_is_the_last_copy(team, is_spare):
    ann, bob = team.ann, team.bob
    allow_project(ann, 1)
    item = spare_item(ann, "a")
    before = contents(item)
    ann.run("rm", item)
    if not is_spare:
        shutil.rmtree(source_of(ann, "a"))

    bob.run("pull", source_of(bob, "b"), code=0 if is_spare else 5)

    assert list(trash(ann)) == ([] if is_spare else [item])
    assert trash(bob) == {}
    if not is_spare:
        bob.run("rm", item, "--now", code=None)
        ann.run("restore", item)
        assert contents(item) == before


@once
@pytest.mark.parametrize("is_in_trash", [False, True], ids=["item", "trash"])
def test_a3_a_users_own_budget_takes_nothing_of_a_teammates(team, is_in_trash):
    ann, bob = team.ann, team.bob
    allow_project(ann, 5)
    item = spare_item(ann, "a")
    if is_in_trash:
        ann.run("rm", item)
    bob.configure(tiers=fast_budget(1))

    bob.run("pull", source_of(bob, "b"), code=5)

    assert contents(trash(ann).get(item, item)) == contents(source_of(ann, "a"))


@once
def test_a3_only_the_projects_budget_opens_an_item_and_older_ones_are_skipped(team):
    ann, bob = team.ann, team.bob
    ann.configure(tiers=fast_budget(5))
    older = spare_item(ann, "older")
    ann.configure()
    allow_project(ann, 2)
    newer = spare_item(ann, "newer")
    assert [can_add_to(bob, item) for item in (older, newer)] == [False, True]
    assert not can_add_to(team.eve, newer)
    assert not can_add_to(bob, newer / "newer.dat")

    bob.pull(source_of(bob, "b"))

    assert names(ann.pulled) == ["b", "older"]


@once
@pytest.mark.parametrize("why", ["leased", "pinned", "source-changed", "source-closed", "added-to"])
def test_a3_a_teammates_copy_stays_unless_it_is_proved_spare(team, why):
    ann, bob = team.ann, team.bob
    allow_project(ann, 1)
    source = source_of(ann, "a")
    item = ann.pull(source) if why == "leased" else spare_item(ann, "a")
    if why == "pinned":
        ann.run("pin", item)
    elif why == "source-changed":
        flip_byte(source / "a.dat")
    elif why == "source-closed":
        keep_private(ann, source)
    elif why == "added-to":
        ann.own(write_random(item / "results.dat"))
    before = contents(item)

    bob.run("pull", source_of(bob, "b"), code=5)
    assert bob.run("rm", "--spare", item, code=None).code in (2, 6)

    assert contents(item) == before


@once
@pytest.mark.parametrize("records", [[], ["stamps"], ["stamps", "manifest.jsonl"]], ids=str)
def test_a3_what_a_teammate_put_into_an_open_item_is_not_served(team, records):
    ann, bob = team.ann, team.bob
    allow_project(ann, 5)
    source = source_of(ann, "a")
    item = ann.pull(source)
    other = bob.pull(bob.own(write_data(bob.scratch / "a", seed=1)), "--to", "scratch")
    replace(bob, item / "a.dat", other / "a.dat")
    for name in records:
        replace(bob, item / ".stage" / name, other / ".stage" / name)

    assert ann.json("ls", item)["items"][0]["state"] != "complete"
    assert contents(ann.pull(source)) == contents(source)


@once
@pytest.mark.parametrize("name", ["a.dat", ".stage/manifest.jsonl"])
def test_a3_a_teammates_file_is_not_served_even_with_the_right_bytes(team, name):
    """Its owner could change it at any time."""
    ann, bob = team.ann, team.bob
    allow_project(ann, 5)
    item = ann.pull(source_of(ann, "a"))
    replace(bob, item / name, bob.own(Path(shutil.copy2(item / name, bob.outside))))

    served = ann.pull(source_of(ann, "a"))

    assert {path.stat().st_uid for path in walk(served)} == {ANN.uid}


@once
def test_a3_a_promote_closes_an_open_item_again(team):
    ann, bob = team.ann, team.bob
    allow_project(ann, 1)
    source = source_of(ann, "a")
    write_random(source / "inner/more.dat", 10)
    item = spare_item(ann, "a")

    assert ann.promote(source, "--to", ann.pulled, "--as", "a") == item

    assert [path for path in walk(item) if can_add_to(bob, path)] == []
    bob.run("pull", source_of(bob, "b"), code=5)
    assert bob.can_read(item)


@once
def test_rm_takes_a_teammates_copy_only_as_a_spare_one(team):
    ann, bob = team.ann, team.bob
    allow_project(ann, 5)
    item = spare_item(ann, "a")

    for flags in [], ["--now"], ["--force"]:
        bob.run("rm", item, *flags, code=6)
    bob.run("rm", item, "--spare")

    assert names(ann.pulled) == []
    assert ann.pull(source_of(ann, "a")) == item


@once
def test_rm_takes_several_locations_or_none_of_them(site):
    a, b, c = (spare_item(site, name) for name in "abc")
    site.run("pin", c)

    site.run("rm", a, b, c, code=2)
    site.run("rm", a, site.pulled / "typo", code=3)
    assert names(site.pulled) == ["a", "b", "c"]

    site.run("rm", a, "fast:pretrained_models/b", a)
    assert (names(site.pulled), set(trash(site))) == (["c"], {a, b})


@once
def test_rm_takes_a_list_like_name_as_one_location(site):
    for name in "a", "b", "[a,b]", "a,b":
        site.copy(source_of(site, "x"), site.work / "copies" / name)

    for name in "[a,b]", "a,b":
        site.run("rm", name, cwd=site.work / "copies")

    assert names(site.work / "copies") == ["a", "b"]


@once
def test_rm_spare_needs_a_copy_that_lasts_and_is_not_removed_with_it(site):
    source = write_data(site.scratch / "data")
    one = site.promote(source, "--as", "one")
    site.run("rm", "--spare", one, code=2)
    two = site.promote(source, "--as", "two")

    site.run("rm", "--spare", one, two, code=2)
    site.run("rm", "--spare", "--force", one, code=2)
    site.run("rm", "--spare", one)

    assert (one.exists(), trash(site)) == (False, {})
    assert contents(two) == contents(source)


@once
def test_rm_of_a_runs_folder_takes_its_copies_and_restore_reopens_it(team):
    ann, bob, run = team.ann, team.bob, team.ann.scratch / "ft"
    write_saves(run, 1, 2)
    ann.run("promote", ann.own(run), "--all")
    folder = ann.promoted / "ft"
    before, access = contents(run), (folder.stat().st_mode, folder.stat().st_gid)
    bob.run("rm", folder, code=6)
    ann.run("rm", ann.promoted, code=2)
    ann.run("rm", f"{folder}/", "--now", code=2)

    ann.run("rm", "work:checkpoints/ft", umask=0o077)
    assert names(ann.promoted) == []
    ann.run("restore", folder, umask=0o077)

    assert names(folder) == names(run)
    assert contents(folder / "checkpoint-1") == contents(run / "checkpoint-1")
    assert (folder.stat().st_mode, folder.stat().st_gid) == access
    assert bob.can_read(folder)
    assert contents(run) == before


@once
def test_rm_of_a_runs_folder_leaves_what_is_no_item(site, run):
    write_saves(run, 1)
    folder = site.promote(run).parent
    write_random(folder / "notes.dat")

    site.run("rm", folder, "--now")

    assert names(folder) == ["notes.dat"]


@once
def test_a_takeover_copies_items_with_their_origin_and_moves_their_tags(team):
    ann, bob = team.ann, team.bob
    job = {"SLURM_JOB_ID": "7"}
    data = ann.pull(source_of(ann, "corpus"), env=job)
    (save,) = write_saves(ann.scratch / "ft", 3)
    item = ann.promote(ann.own(save.parent), "--tag", "chat@prod", env=job)
    plain, own = release(ann, "plain", "--to", "fast"), release(bob, "own", "--tag", "own@prod")
    before = stamps(ann.work)
    plan = bob.json("takeover", str(ANN.uid), "--dry-run")
    assert stamps(ann.work) == before

    report = bob.json("takeover", str(ANN.uid))

    copies = {Path(one["source"]): Path(one["path"]) for one in report["items"]}
    assert plan["items"] == report["items"]
    assert set(copies) == {item, plain}
    assert copies[item] == bob.promoted / f"from-{ANN.uid}/ft/checkpoint-3"
    assert copies[plain].is_relative_to(bob.fast)
    for original, copy in copies.items():
        assert contents(copy) == contents(original)
        assert {path.stat().st_uid for path in walk(copy)} == {BOB.uid}
    assert tags(ann) == {"chat@prod": copies[item], "own@prod": own}
    again = bob.json("takeover", str(ANN.uid))
    assert (again["items"], again["tags"]) == (report["items"], [])

    ann.run("rm", item, plain, "--now")
    shown = bob.json("show", "chat@prod")
    assert (shown["origin"], shown["user"], shown["job"]) == (str(save), str(ANN.uid), "7")
    assert (shown["step"], [one["path"] for one in shown["inputs"]]) == (3, [str(data)])


@once
def test_a_takeover_goes_on_past_what_it_cannot_take_and_then_fails(team):
    ann, bob = team.ann, team.bob
    damaged = release(ann, "damaged", "--tag", "chat@prod")
    closed, whole = release(ann, "closed"), release(ann, "whole")
    flip_byte(damaged / "model.safetensors")
    keep_private(ann, closed)

    report = bob.json("takeover", str(ANN.uid), code=4)

    assert [one["path"] for one in report["left"]] == [str(damaged), str(closed)]
    assert [one["source"] for one in report["items"]] == [str(whole)]
    assert report["error"]["path"] == str(damaged)
    assert tags(bob) == {"chat@prod": damaged}


@once
def test_a_takeover_keeps_to_its_location_and_needs_a_colleague_with_items(team):
    ann, bob = team.ann, team.bob
    release(ann, "elsewhere")
    item = release(ann, "here", "--to", "fast")

    ann.run("takeover", str(ANN.uid), code=2)
    ann.run("takeover", str(BOB.uid), code=3)
    report = bob.json("takeover", str(ANN.uid), "fast:checkpoints")

    assert [one["source"] for one in report["items"]] == [str(item)]


@once
def test_a_copy_that_was_taken_over_is_not_spare_because_of_its_original(team):
    release(team.ann, "model")
    team.bob.run("takeover", str(ANN.uid))

    usage = team.bob.json("du")

    assert (len(usage["identical"]), usage["freeable"]) == (1, [])
    assert "already" in team.bob.run("takeover", str(ANN.uid)).out


@once
def test_rm_of_several_locations_can_be_run_again_after_it_was_cut_short(site):
    a, b = (spare_item(site, name) for name in "ab")
    site.run("rm", a)

    site.run("rm", a, b)

    assert set(trash(site)) == {a, b}
