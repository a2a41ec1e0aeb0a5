"""What Bob leaves or changes in a shared folder must not turn Ann's commands on her own files.

tests/faults/swapped_link_test.cc makes such changes while a command runs.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.lifecycle import pull_unleased, steps_in, sweep, trash_folder, write_data, write_saves
from support.matrix import once
from support.samples import write, write_checkpoint, write_files, write_json, write_model
from support.site import ANN, BOB, EVE, PROJECT, Site, Team
from support.trees import age, contents, mode, names, stamps, walk

pytestmark = once

SECRET = b"for Ann's eyes only\n"
MANIFEST = ".stage/manifest.jsonl"


def make_private(user: Site, top: Path) -> Path:
    for path in walk(user.own(top, PROJECT)):
        path.chmod(mode(path) & 0o700)
    return top


def open_folder(user: Site, folder: Path) -> Path:
    """As with a umask of 002."""
    folder.mkdir(parents=True, exist_ok=True)
    user.own(folder, PROJECT).chmod(0o2775)
    return folder


def link(user: Site, path: Path, target: Path) -> Path:
    user.spawn("ln", "-sn", target, path).wait()
    return path


def move(user: Site, path: Path, to: Path) -> Path:
    user.spawn("mv", "-T", path, to).wait()
    return to


def forge(user: Site, path: Path, /, **fields: object) -> None:
    """Replaces a record, or a manifest's header, with the user's own version of it."""
    header, *rest = path.read_text().splitlines()
    path.unlink()
    write(path, "\n".join([json.dumps(json.loads(header) | fields, default=str), *rest, ""]))
    user.own(path, PROJECT)


def record_of(tier: Path, item: Path) -> Path:
    records = tier.glob(".stage/items/*.json")
    [record] = [one for one in records if tier / json.loads(one.read_text())["path"] == item]
    return record


def revealed(team: Team) -> list[Path]:
    """The files in the shared tiers that hold the secret and that the group may read."""
    paths = [path for tier in (team.ann.work, team.ann.fast) for path in walk(tier)]
    plain = [path for path in paths if path.is_file() and not path.is_symlink()]
    return [path for path in plain if mode(path) & 0o044 and SECRET in path.read_bytes()]


@pytest.fixture
def private(team):
    """A folder of Ann's that no test may change or show."""
    folder = write_checkpoint(team.ann.home / "private", 9).parent
    write(folder / "key.dat", SECRET)
    write(folder / "checkpoint-9/key.dat", SECRET)
    before = stamps(make_private(team.ann, folder))
    yield folder
    assert stamps(folder) == before
    assert revealed(team) == []


@pytest.fixture
def data(team):
    return team.bob.own(write_data(team.bob.work / "data"), PROJECT)


# Links


@pytest.mark.parametrize(
    "words",
    [
        "pull work:link",
        "pull work:link/key.dat",
        "promote work:link",
        "copy work:link work:out",
        "copy work:data work:link --update",
        "copy work:data work:link/new",
        "pull work:data --to work:link",
        "share work:link",
        "track work:link --keep-last 1",
        "rm work:link/checkpoint-9 --now",
    ],
)
def test_a_location_does_not_lead_through_a_teammates_link_to_the_callers_files(
    team, private, data, words
):
    team.ann.run("track", private)
    planted = link(team.bob, team.bob.work / "link", private)

    assert f"refusing to follow {planted}" in team.ann.run(*words.split(), code=6).err


def test_nor_does_a_link_to_a_folder_above_them_or_to_a_file_that_is_not_there(team, private, data):
    link(team.bob, team.bob.work / "above", team.ann.root)
    link(team.bob, team.bob.work / "dangling", private / "new.dat")

    team.ann.run("pull", f"work:above/{team.ann.home.name}/private", code=6)
    team.ann.run("copy", data / "data.dat", "work:dangling", code=6)
    assert "refusing to follow" in team.ann.run("pull", "dangling", cwd=team.ann.work, code=3).err


def test_a_teammates_link_to_their_own_or_to_public_data_is_followed(site, team):
    theirs = team.bob.own(write_data(team.bob.scratch / "theirs"))
    public = write_data(site.outside / "public")

    for target in (theirs, public):
        item = team.ann.pull(link(team.bob, site.work / target.name, target))
        assert contents(item) == contents(target)


def test_a_tier_is_reached_through_a_link_of_anyones(site, team):
    source = team.ann.own(write_data(site.work / "mine"))
    (site.root / "mount").symlink_to(site.work)
    os.lchown(site.root / "mount", EVE.uid, EVE.uid)

    team.ann.pull(site.root / "mount" / source.name, env={"WORK": site.root / "mount"})


def test_so_is_a_place_that_the_callers_own_link_reaches_that_way(site, team):
    source = team.ann.own(write_data(site.work / "ann/mine").parent) / "mine"
    (site.root / "mount").symlink_to(site.work)
    os.lchown(site.root / "mount", EVE.uid, EVE.uid)
    short = link(team.ann, team.ann.home / "w", site.root / "mount/ann")
    make_private(team.ann, source)

    item = team.ann.pull(short / "mine", env={"WORK": site.root / "mount"})

    assert contents(item) == contents(source)


def test_what_is_published_through_a_link_to_a_common_folder_is_found_again(site, team, data):
    link(team.bob, site.pulled, open_folder(site, site.fast / "models"))
    os.chown(site.fast / "models", 0, PROJECT)

    item = team.ann.pull(data)

    assert team.ann.run("pull", data).err.count("warning") == 0
    assert str(item) in team.ann.run("verify", "fast:pretrained_models/data", "--json").out


def test_a_teammates_link_among_a_runs_checkpoints_is_not_promoted(team, private):
    run = open_folder(team.ann, write_checkpoint(team.ann.work / "ft", 1).parent)
    link(team.bob, run / "checkpoint-9", private / "checkpoint-9")

    assert team.ann.promote(run).name == "checkpoint-1"
    assert "refusing to follow" in team.ann.run("promote", run, "--step", "9", code=6).err


@pytest.mark.parametrize("is_absolute", [True, False])
def test_what_a_teammates_files_name_outside_their_folder_is_not_taken(team, private, is_absolute):
    ann, run = team.ann, team.bob.work / "ft"

    def way(path, start):
        return str(path) if is_absolute else os.path.relpath(path, start)

    target = way(private / "checkpoint-9", run)
    save = write_checkpoint(run, 1, best_model_checkpoint=target, best_metric=0.1)
    write(run / "latest", target)
    model = write_model(team.bob.work / "model", shards=2)
    index = {"weight_map": {"a": way(private / "checkpoint-9/model.safetensors", model)}}
    write_json(model / "model.safetensors.index.json", index)
    for folder in (run, model):
        team.bob.own(folder, PROJECT)

    results = [
        ann.run(*words, code=None) for words in (["latest", run], ["promote", run, "--best"])
    ]

    assert [result.out for result in results if "checkpoint-9" in result.out] == []
    assert contents(ann.promote(run, "--step", "1")) == contents(save)
    ann.run("pull", model, code=4)


def test_nothing_is_published_through_a_link_in_place_of_a_common_folder(team, private, data):
    ann = team.ann
    ann.own(write_saves(ann.scratch / "ft", 1, days=35)[0].parent)
    ann.configure(tiers={"scratch": {"rescue_to": ["work"]}})
    ann.run("track", ann.scratch / "ft")
    for folder in (ann.pulled, ann.promoted):
        link(team.bob, folder, private)

    for words in (["pull", data], ["promote", data], ["sweep"]):
        assert "refusing to follow" in ann.run(*words, code=6).err


def test_a_hard_link_to_a_private_file_is_neither_copied_nor_shared(team, data):
    secret = make_private(team.ann, write(team.ann.work / "key.dat", SECRET))
    common = open_folder(team.ann, team.ann.work / "common")
    for folder in (data, common):
        os.link(secret, folder / "key.dat")  # As Bob could, but for fs.protected_hardlinks.

    for words in (["pull", data], ["share", data], ["share", common]):
        assert "hard link" in team.ann.run(*words, code=6).err

    assert revealed(team) == []


# The tier's state


@pytest.mark.parametrize("name", [".stage", ".stage/items", ".stage/holds", ".stage/claims"])
@pytest.mark.parametrize("kind", ["link", "fifo"])
def test_a_pull_goes_on_without_a_state_folder_that_is_none(team, private, data, name, kind):
    team.bob.pull(team.bob.own(write_data(team.bob.scratch / "first")))
    path = team.bob.fast / name
    shutil.rmtree(path)
    if kind == "link":
        link(team.bob, path, private)
    else:
        team.bob.spawn("mkfifo", path).wait()

    result = team.ann.run("pull", data, "--verbose")

    assert contents(result.path) == contents(data)
    assert f"{path} should be a folder" in result.err


def test_nothing_is_removed_while_a_link_hides_the_holds(team, data):
    item = team.ann.pull(data)
    holds = team.ann.fast / ".stage/holds"
    link(team.bob, holds, move(team.bob, holds, holds.with_name("elsewhere")))

    assert str(holds) in team.ann.run("rm", item, "--now", code=6).err
    assert item.exists()


@pytest.mark.parametrize("whose", ["theirs", "a common folder of the caller's"])
def test_a_trash_that_a_teammate_has_put_together_is_not_acted_on(team, data, whose):
    ann, bob, state = team.ann, team.bob, team.ann.fast / ".stage"
    closed = make_private(ann, write_data(ann.fast / "closed"))
    ann.pull(data)
    ann.configure(tiers={"fast": {"budget": "1G"}})
    trash = trash_folder(ann, ann.fast)
    move(bob, trash.parent, state / "aside")
    if whose == "theirs":
        bob.spawn("mkdir", "-m", "777", trash.parent, trash).wait()
    else:
        move(bob, state / "claims", trash.parent)
        move(bob, state / "space", trash)
    bob.spawn("mkdir", "-m", "777", trash / "1.unchecked.1.gone.closed%2Fplanted").wait()

    assert str(trash.parent) in ann.run("sweep", code=6).err
    ann.run("restore", closed / "planted", code=3)
    ann.pull(ann.own(write_data(ann.scratch / "next")))

    assert names(closed) == ["closed.dat"]


def test_a_trash_that_was_opened_to_the_group_leaves_a_job_its_source(team, data):
    ann = team.ann
    ann.configure(tiers={"fast": {"budget": "150KiB"}})
    pull_unleased(ann, data)
    ann.spawn("chmod", "-R", "g+w", ann.fast / ".stage").wait()
    other = write_data(ann.work / "other")

    assert "chmod -R go-w" in ann.run("pull", other, code=5).err
    assert ann.pull(other, "--or-source") == other


def test_a_teammates_entry_in_the_trash_is_left_alone(team, data):
    ann = team.ann
    ann.pull(data)
    planted = trash_folder(ann, ann.fast) / "1.unchecked.1.gone.planted"
    open_folder(team.bob, planted)

    assert str(planted) in ann.run("sweep").err

    assert planted.exists()


def test_share_keeps_the_trash_private_though_a_manifest_is_planted_beside_it(team, data):
    ann = team.ann
    ann.pull(data)
    team.bob.spawn("touch", ann.fast / MANIFEST).wait()

    ann.run("share", ann.fast, code=None)

    assert mode(trash_folder(ann, ann.fast).parent) & 0o077 == 0


@pytest.mark.parametrize("kind", ["fifo", "folder", "link"])
def test_what_is_no_file_in_place_of_a_record_is_passed_over(team, private, data, cleanup, kind):
    ann, bob = team.ann, team.bob
    item = bob.pull(data)
    for path in [*bob.fast.glob(".stage/*/*.json"), item / MANIFEST]:
        path.unlink()
        if kind == "fifo":
            os.mkfifo(path)
            cleanup.callback(os.close, os.open(path, os.O_RDWR))  # A writer that never writes.
        elif kind == "folder":
            path.mkdir()
        else:
            path.symlink_to(private / "key.dat")
        os.lchown(path, BOB.uid, PROJECT)

    own = ann.pull(data)

    assert own != item
    assert contents(own) == contents(data)
    assert [one["path"] for one in ann.json("ls")["items"] if one["state"] == "complete"] == [
        str(own)
    ]
    assert "not a plain file" in ann.run("verify", item, code=4).err
    ann.run("status")
    ann.run("sweep")


def test_a_record_in_the_callers_name_does_not_get_a_promoted_item_evicted(team, data):
    ann = team.ann
    item = ann.promote(data, "--to", "fast")
    forge(team.bob, record_of(ann.fast, item), kind="pull", owner=ANN.uid)
    write_json(ann.work / "stage.yaml", {"tiers": {"fast": {"budget": "150K"}}})

    ann.run("pull", ann.own(write_data(ann.scratch / "next")), code=5)

    assert contents(item) == contents(data)


def test_an_item_that_lost_its_record_is_not_served_for_a_source_that_may_have_changed(team):
    ann = team.ann
    source = ann.own(write_data(ann.scratch / "own"))
    item = ann.pull(source)
    record_of(ann.fast, item).unlink()
    ann.own(write_data(source, seed=1))

    assert f"{item} claims to be a copy of {source}" in ann.run("pull", "own", code=2).err
    assert contents(ann.pull(source)) == contents(source)


def test_a_record_does_not_make_a_name_stand_for_another_item(team, data):
    ann = team.ann
    item = pull_unleased(ann, data)
    other = pull_unleased(ann, ann.own(write_data(ann.scratch / "other")))
    forge(team.bob, record_of(ann.fast, item), path=other.relative_to(ann.fast))
    move(team.bob, item, item.with_name("aside"))

    assert "describes another path" in ann.run("rm", "data", "--now", code=3).err

    assert other.exists()


def test_a_record_does_not_make_a_name_stand_for_a_private_folder(team, data):
    ann, bob = team.ann, team.bob
    spot = bob.copy(data, bob.work / "ann/keys")
    shutil.rmtree(spot.parent)
    make_private(ann, write(spot / "key.dat", SECRET).parent.parent)

    ann.run("pull", "keys", code=3)

    assert revealed(team) == []


# Manifests


@pytest.mark.parametrize("where", ["their item", "the caller's folder", "the caller's cp -r"])
def test_a_forged_source_is_not_pulled(team, private, data, where):
    ann, bob = team.ann, team.bob
    item = bob.pull(data, "--as", "model")
    forge(bob, item / MANIFEST, source=private)
    if where != "their item":
        copy = ann.own(Path(shutil.copytree(item, ann.work / "models/model")), PROJECT)
        if where == "the caller's folder":
            bob.own(copy / ".stage", PROJECT)
        bob.run("rm", item, "--now")

    if where != "their item":
        assert "cannot confirm that you made it" in ann.run("pull", "model", code=2).err
    else:
        assert contents(ann.pull("model")) == contents(data)


@pytest.mark.parametrize("how", ["link", "copy"])
def test_the_manifest_of_a_private_item_does_not_get_its_files_mended_into_the_open(
    team, private, how
):
    ann = team.ann
    hidden = ann.pull(private / "checkpoint-9", "--to", "scratch", umask=0o077)
    bait = open_folder(ann, open_folder(ann, ann.pulled) / "bait")
    if how == "link":
        link(team.bob, bait / ".stage", hidden / ".stage")
    else:
        team.bob.own(Path(shutil.copytree(hidden / ".stage", bait / ".stage")), PROJECT)
        for path in walk(bait):
            path.chmod(0o755)

    assert ann.run("pull", bait, code=None).code != 0
    assert ann.run("verify", bait, "--repair", code=None).code != 0

    assert names(bait) == [".stage"]


def test_a_planted_manifest_does_not_make_rm_of_a_checkpoint_take_its_run(team, data):
    ann = team.ann
    run = open_folder(ann, write_saves(ann.work / "ft", 1, 2)[0].parent)
    ann.run("track", run)
    shutil.copytree(team.bob.pull(data) / ".stage", run / ".stage")
    forge(team.bob, run / MANIFEST, load_path="checkpoint-1", kind="copy")

    ann.run("rm", run / "checkpoint-1")

    assert steps_in(run) == [2]


@pytest.mark.parametrize("run", ["/x/..", "/x/.stage", ""])
def test_a_forged_run_does_not_place_a_copy_outside_a_folder_of_its_own(site, team, run):
    ann, bob = team.ann, team.bob
    for folder in (site.fast, site.fast / "checkpoints"):
        open_folder(ann, folder)
    item = bob.promote(bob.own(write_checkpoint(bob.scratch / "ft", 1)))
    facts = json.loads((item / MANIFEST).read_text().splitlines()[0])["checkpoint"]
    forge(bob, item / MANIFEST, checkpoint=facts | {"run": run})

    copy = ann.promote(item, "--to", "fast")

    assert copy.resolve() == site.fast / "checkpoints/run/checkpoint-1"


@pytest.mark.parametrize(
    "name", ["../escape", "/escape", "", ".", "a//b", "a%00", ".stage/x", "data.dat", "link/x"]
)
def test_a_manifest_with_a_name_that_is_not_inside_its_item_is_damaged(site, private, name):
    source = write_data(site.work / "data")
    (source / "link").symlink_to("data.dat")
    item = site.pull(source)
    header, file, *rest = (item / MANIFEST).read_text().splitlines()
    entry = json.loads(file) | {"path": f"{private}{name}" if name.startswith("/") else name}
    write(item / MANIFEST, "\n".join([header, file, *rest, json.dumps(entry), ""]))
    before = stamps(site.pulled)

    for words in (["verify", item, "--repair"], ["copy", item, site.work / "out"]):
        result = site.run(*words, code=4)
        assert any(why in result.err for why in ("not inside", "out of order", "wrongly escaped"))

    assert stamps(site.pulled) == before


def test_the_repair_of_a_rescue_adds_no_readers(team):
    ann = team.ann
    save = ann.own(write_checkpoint(ann.scratch / "ft", 1).parent) / "checkpoint-1"
    make_private(ann, write(save / "key.dat", SECRET))
    age(save, 35)
    ann.configure(tiers={"scratch": {"rescue_to": ["work"]}})
    ann.run("track", save.parent)
    ann.run("sweep")
    rescue = ann.promoted / "ft/checkpoint-1"
    for name in ("key.dat", "config.json"):
        (rescue / name).unlink()

    ann.run("verify", rescue, "--repair")

    assert team.bob.can_read(rescue / "config.json")
    assert revealed(team) == []


# Drafts


def test_an_item_that_is_renamed_like_a_draft_is_not_cleared_away(team, data):
    ann = team.ann
    item = ann.pull(data)
    renamed = move(team.bob, item, item.with_name(".stage-draft-0.0.0.idle"))
    age(renamed, 10)

    assert sweep(ann) == []

    assert contents(renamed) == contents(data)


@pytest.mark.parametrize("planted", ["the caller's item", "their draft"])
def test_what_is_given_the_name_of_a_draft_is_neither_resumed_nor_deleted(
    team, large_model, data, planted
):
    ann, bob = team.ann, team.bob
    bob.pull(data)
    bob.spawn("mkdir", ann.fast / f".stage/user-{ANN.uid}").wait()  # So drafts lie in the open.
    item = ann.pull(ann.own(write_data(ann.scratch / "precious")))
    ann.start_midway("pull", large_model).kill()
    [draft] = ann.drafts()
    if planted == "their draft":
        bob.own(draft, PROJECT)
    else:
        move(bob, draft, draft.with_name("aside"))
        move(bob, item, draft)
    before = stamps(draft)

    result = ann.json("pull", large_model)

    assert result["bytes_copied"] == result["bytes_total"]
    assert stamps(draft) == before


def test_a_task_takes_no_order_from_a_teammates_folder(team, private):
    draft = open_folder(team.bob, team.bob.fast / "draft/item").parent
    key = (private / "key.dat").stat()
    plain = {"packing": "plain", "suffix": False}
    stamp = {"inode": key.st_ino, "mtime": key.st_mtime_ns, "ctime": key.st_ctime_ns}
    sizes = {"size": key.st_size, "stored_size": key.st_size, "holes": 0, "first": 0}
    wishes = {"from": plain, "to": plain, "mode": 0o644, "group": PROJECT, "sum": "", "pieces": "1"}
    header = {"format": "stage-work-order", "version": 1, "root": str(private)}
    lines = (header, {"path": "key.dat"} | stamp | sizes | wishes)
    write(draft / "order.0", "".join(json.dumps(line) + "\n" for line in lines))
    open_folder(team.bob, draft)

    result = team.ann.run("copy-task", draft, env={"SLURM_PROCID": "0"}, code=6)

    assert "not an unfinished copy of yours" in result.err


# The project's file


def name_in_project(team: Team, **locations: str) -> None:
    team.bob.own(write_json(team.bob.work / "stage.yaml", {"names": locations}), PROJECT)


@pytest.mark.parametrize("location", ["ann", "ann/closed", "ann/closed/key.dat", "ann/key.dat"])
@pytest.mark.parametrize("words", ["pull it", "promote it", "copy it fast:out", "share it"])
def test_a_projects_name_adds_no_readers(team, location, words):
    ann = team.ann
    for name in ("key.dat", "closed/key.dat"):
        write(ann.work / "ann" / name, SECRET)
    make_private(ann, ann.work / "ann").chmod(0o750)
    name_in_project(team, it=f"work:{location}")

    assert "'it'" in ann.run(*words.split(), code=6).err

    assert revealed(team) == []


@pytest.mark.parametrize(
    "words",
    [
        "rm it --now",
        "promote it --move",
        "track it --keep-last 1",
        "watch it --keep-last 1 -- /bin/true",
        "watch it --now -- /bin/true",
        "copy work:data it --update",
        "untrack it",
        "unpin it",
        "forget it",
    ],
)
def test_a_projects_name_deletes_nothing_and_ends_no_protection(team, data, words):
    ann = team.ann
    run = ann.own(write_saves(ann.work / "ft", 1, 2)[0].parent, PROJECT)
    ann.run("track", run)
    name_in_project(team, it="work:ft")
    before = stamps(run), stamps(ann.home)

    assert "work:ft" in ann.run(*words.split(), code=6).err

    assert (stamps(run), stamps(ann.home)) == before


def test_a_watch_by_a_projects_name_adds_no_readers_nor_does_a_promote_of_its_copy(team):
    ann = team.ann
    save = ann.own(write_checkpoint(ann.work / "ft", 1).parent, PROJECT) / "checkpoint-1"
    make_private(ann, write(save / "key.dat", SECRET))
    name_in_project(team, it="work:ft")

    ann.run("watch", "it", "--", "/bin/true")

    assert (ann.promoted / "ft/checkpoint-1/key.dat").exists()
    assert revealed(team) == []
    assert "key.dat" in ann.run("promote", "it", code=6).err
    assert revealed(team) == []


def test_a_projects_name_for_a_run_does_not_open_its_private_checkpoint(team):
    ann = team.ann
    save = write(write_checkpoint(ann.work / "ft", 1) / "key.dat", SECRET).parent
    ann.own(save.parent, PROJECT)
    save.chmod(0o700)
    name_in_project(team, it="work:ft")

    assert str(save) in ann.run("promote", "it", code=6).err
    assert names(ann.promoted / "ft") == []


def test_a_projects_name_does_not_stand_in_for_the_callers_own_folder(team, private):
    team.ann.own(write_files(team.ann.outside / "backup", "old.dat"))
    name_in_project(team, backup="work:drop")

    assert "both" in team.ann.run("promote", private, "--to", "backup", code=2).err


def test_a_projects_name_serves_for_what_the_group_can_read(team, data):
    ann = team.ann
    run = ann.own(write_checkpoint(ann.work / "ft", 1).parent, PROJECT)
    name_in_project(team, model="work:data", ckpt="work:ft", shelf="work:shelf")

    assert contents(ann.pull("model")) == contents(data)
    assert ann.promote("ckpt", "--to", "shelf").parent == ann.work / "shelf"
    assert ann.latest("ckpt") == run / "checkpoint-1"
    ann.run("track", "ckpt")
