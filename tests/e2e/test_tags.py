"""Tags: one name for the whole group, which moves atomically and keeps its item."""

from itertools import pairwise

import pytest

from support.lifecycle import pull_unleased, steps_in, sweep, write_data, write_saves
from support.matrix import once, twice
from support.samples import write, write_model
from support.site import ANN, BOB
from support.teamwork import allow_project, keep_private, release, rewrite_record, tags
from support.trees import contents, flip_byte, names, stamps

TAG = "chat@prod"


@pytest.fixture
def old(team):
    return release(team.ann, "old", "--tag", TAG)


@pytest.fixture
def new(team, old):
    return release(team.bob, "new")


def moves(user):
    return [(move["from"], move["path"]) for move in user.json("tag", TAG)["moves"]]


def last_record(tier):
    return max(tier.glob(".stage/tags/*.json"))


@twice
def test_any_member_moves_a_tag_and_all_pull_what_it_names(team, old, new):
    ann, bob = team.ann, team.bob
    first = bob.pull(TAG)
    assert (first, contents(first)) == (bob.pulled / "chat-prod", contents(old))

    move = bob.json("tag", new, TAG)

    assert (move["tag"], move["from"], move["path"]) == (TAG, str(old), str(new))
    assert tags(ann) == {TAG: new}
    assert contents(ann.pull(TAG)) == contents(new)
    assert contents(first) == contents(old)
    assert [one["user"] for one in ann.json("tag", TAG)["moves"]] == [str(ANN.uid), str(BOB.uid)]


@once
def test_a_rollback_undoes_the_last_move_and_a_second_redoes_it(team, old, new):
    team.ann.run("tag", "--rollback", TAG, code=2)
    team.bob.run("tag", new, TAG)
    team.bob.run("tag", new, TAG)  # No move, so nothing to undo.

    team.ann.run("tag", "--rollback", TAG)
    assert contents(team.bob.pull(TAG)) == contents(old)

    team.bob.run("tag", "--rollback", TAG)
    assert moves(team.ann) == list(pairwise([None, *map(str, (old, new, old, new))]))


@once
def test_a_rollback_to_an_item_that_is_gone_changes_nothing(team, old, new):
    team.bob.run("tag", new, TAG)
    team.ann.run("rm", old, "--now")
    assert release(team.ann, "old", seed=1) == old

    team.bob.run("tag", "--rollback", TAG, code=3)

    assert tags(team.ann) == {TAG: new}


@once
def test_a_deleted_tag_leaves_its_item_and_can_be_rolled_back(team, old):
    team.bob.run("tag", "--delete", TAG)

    assert tags(team.ann) == {}
    assert team.ann.run("pull", TAG, code=3).out == ""
    team.ann.run("tag", "--delete", TAG, code=3)

    team.ann.run("tag", "--rollback", TAG)
    assert tags(team.bob) == {TAG: old}


@once
def test_a_dry_run_moves_nothing(team, old, new):
    before = stamps(team.ann.work)

    assert team.bob.json("tag", new, TAG, "--dry-run")["from"] == str(old)
    team.bob.run("tag", "--delete", TAG, "--dry-run")
    team.bob.run("promote", new, "--tag", TAG, "--dry-run")

    assert stamps(team.ann.work) == before


@twice
def test_moves_at_one_moment_form_one_chain_and_the_tag_is_never_absent(team, old):
    users = [team.ann, team.bob] * 3
    items = [str(release(user, f"model-{n}")) for n, user in enumerate(users)]

    running = []
    for user, item in zip(users, items, strict=True):
        running += [user.start("tag", item, TAG), user.start("show", TAG, "--json")]
    results = [process.wait() for process in running]

    chain = moves(team.ann)
    assert sorted(to for _, to in chain[1:]) == sorted(items)
    assert [before for before, _ in chain[1:]] == [to for _, to in chain[:-1]]
    assert str(tags(team.bob)[TAG]) == chain[-1][1]
    assert {result.json["path"] for result in results[1::2]} <= {str(old), *items}


@once
def test_a_tag_moves_between_tiers(team, old):
    ann, bob = team.ann, team.bob
    in_fast = release(bob, "new", "--to", "fast", "--tag", TAG)

    assert tags(ann) == {TAG: in_fast}
    ann.run("rm", old, "--dry-run")
    bob.run("rm", in_fast, code=2)

    ann.run("tag", "--rollback", TAG)
    assert tags(bob) == {TAG: old}
    bob.run("rm", in_fast, "--dry-run")

    bob.run("tag", "--delete", TAG)
    assert tags(ann) == {}


@once
def test_a_job_keeps_its_version_and_the_next_gets_the_new_one(team, old, new):
    ann, job = team.ann, {"SLURM_JOB_ID": "7"}
    first = ann.pull(TAG, env=job)

    ann.run("tag", new, TAG)

    assert ann.pull(TAG, env=job) == first
    assert contents(ann.pull(TAG, env={"SLURM_JOB_ID": "8"})) == contents(new)
    assert contents(first) == contents(old)


@once
def test_a_teammates_tag_keeps_a_copy_from_its_runs_rules(team):
    ann, run = team.ann, team.ann.scratch / "ft"
    copies = ann.promoted / "ft"
    for step in 1, 2, 3:
        write_saves(run, step)
        ann.run("watch", ann.own(run), "--keep-last", "1", "--", "true")
        if step == 1:
            team.bob.run("tag", copies / "checkpoint-1", TAG)

    sweep(ann)
    assert steps_in(copies) == [1, 3]

    team.bob.run("tag", "--delete", TAG)
    sweep(ann)
    assert steps_in(copies) == [3]


@once
def test_a_tagged_copy_is_not_evicted(team):
    ann, bob = team.ann, team.bob
    allow_project(ann, 1)
    item = pull_unleased(ann, write_data(ann.work / "data/a"))
    other = write_data(ann.work / "data/b")
    bob.run("tag", item, TAG)

    for user in ann, bob:
        assert TAG in user.run("pull", other, "--verbose", code=5).err
        user.run("rm", "--spare", item, code=2)

    bob.run("tag", "--delete", TAG)
    ann.pull(other)
    assert names(ann.pulled) == ["b"]


@once
def test_only_rm_with_force_takes_a_tagged_item(team, old):
    ann, before = team.ann, contents(old)

    for words in [old], [old, "--now"], [old.parent]:
        assert TAG in ann.run("rm", *words, code=2).err
    assert TAG in ann.run("promote", old, "--to", "fast", "--move", code=2).err
    for words in ["rm"], ["rm", "--force"], ["share"], ["unpin"], ["promote", "--move"]:
        assert TAG in ann.run(*words, TAG, code=2).err
    assert contents(old) == before

    ann.run("rm", old, "--force")
    assert "is gone" in team.bob.run("pull", TAG, code=3).err
    ann.run("restore", old)
    assert contents(team.bob.pull(TAG)) == before


@once
def test_only_a_whole_unchanging_item_in_a_shared_tier_takes_a_tag(team):
    ann = team.ann
    source = ann.own(write_model(ann.scratch / "model"))
    edited = release(ann, "edited")
    flip_byte(edited / "model.safetensors")

    for path in source, ann.pull(source, "--to", "scratch"), ann.copy(source, ann.work / "copy"):
        ann.run("tag", path, TAG, code=2)
    ann.run("promote", source, "--to", "scratch", "--tag", TAG, code=2)
    ann.run("tag", edited, TAG, code=4)
    ann.run("tag", ann.work / "absent", TAG, code=3)

    assert tags(ann) == {}


@once
@pytest.mark.parametrize("closed", [".", "..", "model.safetensors"])
def test_what_the_group_cannot_read_takes_no_tag(team, closed):
    item = release(team.ann, "model")
    (item / closed).chmod(0o700)
    before = stamps(item.parent)

    team.ann.run("tag", item, TAG, code=6)

    assert tags(team.ann) == {}
    assert stamps(item.parent) == before


@once
def test_someone_outside_the_group_can_neither_use_nor_move_a_tag(team, old, new):
    for words in (
        ["pull", TAG, "--to", "scratch"],
        ["tag", new, TAG],
        ["tag", "--delete", TAG],
    ):
        assert team.eve.run(*words, code=None).code in (2, 3, 6)

    assert tags(team.ann) == {TAG: old}
    assert names(team.eve.scratch / "pretrained_models") == []


@once
def test_a_tag_cannot_look_like_a_version_or_a_path(team, old):
    ann = team.ann
    identity = ann.json("show", old)["id"]
    labels = [identity, identity[:12], identity[:12].upper(), "", "a/b", "a b", "a@b", "x" * 300]

    for tag in [*(f"chat@{label}" for label in labels), "chat", "@prod", "../chat@prod"]:
        ann.run("tag", old, tag, code=2)
    ann.run("promote", ann.own(write_model(ann.scratch / "m")), "--tag", f"m@{identity}", code=2)
    ann.run("tag", old, "chat-2.5@beef")

    assert set(tags(ann)) == {TAG, "chat-2.5@beef"}
    assert len(ann.json("ls")["items"]) == 1


@once
@pytest.mark.parametrize(
    "damage",
    ["", "[" * 1000, {"path": "../fast/x"}, {"path": "/etc"}, {"tag": "chat@other"}, {"id": 7}],
    ids=["empty", "nested", "leaves-tier", "absolute", "other-tag", "no-id"],
)
def test_a_damaged_record_is_reported_and_the_move_before_it_counts(team, old, new, damage):
    team.bob.run("tag", new, TAG)
    record = last_record(team.bob.work)
    if isinstance(damage, dict):
        rewrite_record(team.bob, record, **damage)
    else:
        record.write_text(damage)

    result = team.ann.run("pull", TAG)

    assert contents(result.path) == contents(old)
    assert record.name in result.err
    team.ann.run("tag", new, TAG)
    assert tags(team.ann) == {TAG: new}


@once
@pytest.mark.parametrize("way", ["item", "link", "closed-parent", "closed-file"])
def test_a_forged_tag_does_not_publish_its_readers_private_data(team, old, way):
    ann, bob = team.ann, team.bob
    source = write_model(ann.home / "private")
    write(source / "key.dat", "for Ann's eyes only")
    target = item = ann.promote(ann.own(source), "--to", "scratch" if way == "link" else "work")
    identity = ann.json("show", item)["id"]
    if way == "link":
        target = ann.work / "link"
        bob.spawn("ln", "-s", item, target).wait()
    if way == "closed-parent":
        item.parent.chmod(0o700)
    else:
        keep_private(ann, item / "key.dat" if way == "closed-file" else item)
    assert not bob.can_read(item / "key.dat")
    rewrite_record(bob, last_record(ann.work), path=target.relative_to(ann.work), id=identity)

    for words in ["pull", TAG], ["promote", TAG, "--to", "fast"]:
        assert ann.run(*words, code=None).code in (3, 6)

    assert list(ann.fast.rglob("key.dat")) == []


@once
def test_a_move_is_credited_to_its_records_owner(team, old):
    rewrite_record(team.bob, last_record(team.bob.work), owner=ANN.uid)

    listed = team.ann.json("tag")["tags"]

    assert str(ANN.uid) not in [tag["user"] for tag in listed]


@once
@pytest.mark.parametrize("new_place", ["checkpoints/ft-good", "a/b/c/d/far"])
def test_a_tag_keeps_its_item_after_its_folder_is_renamed(team, new_place):
    ann = team.ann
    saves = write_saves(ann.scratch / "ft", 1, 2, 3)
    ann.run("promote", ann.own(saves[0].parent), "--all")
    ann.run("tag", ann.promoted / "ft/checkpoint-1", TAG)
    renamed = ann.work / new_place
    renamed.parent.mkdir(parents=True, exist_ok=True)
    (ann.promoted / "ft").rename(renamed)

    ann.run("track", renamed, "--keep-last", "1")
    sweep(ann)

    assert steps_in(renamed) == [1, 3]
    assert TAG in ann.run("rm", renamed / "checkpoint-1", code=2).err


@once
def test_a_renamed_item_is_listed_shown_and_taken_over_with_its_tag(team, old):
    renamed = old.parent.rename(old.parent.with_name("kept")) / old.name

    assert tags(team.bob) == {TAG: renamed}
    assert team.bob.json("show", renamed)["tags"] == [TAG]
    (copy,) = team.bob.json("takeover", str(ANN.uid))["items"]
    assert (copy["source"], str(tags(team.ann)[TAG])) == (str(renamed), copy["path"])


@once
def test_a_tag_whose_item_is_removed_by_force_is_marked(team, old):
    assert TAG in team.ann.run("rm", old, "--force").err
    assert team.bob.json("tag")["tags"][0]["gone"]


@once
def test_latest_takes_a_tag_and_never_starts_from_zero_with_it(team, old):
    (save,) = write_saves(team.ann.scratch / "ft", 3)
    item = team.ann.promote(team.ann.own(save.parent), "--tag", "ft@good")

    assert team.bob.latest("ft@good") == item
    assert team.bob.run("latest", TAG, "--allow-none", code=3).out == ""
    assert TAG in team.bob.run("pull", "chat", code=3).err
