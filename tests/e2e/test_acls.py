"""Access with ACLs on both sides. The kernel says who can read, for real users."""

import itertools
import os
import random
import shutil
import subprocess

import pytest

from support.acls import rights, setfacl
from support.long_form import SEED, cases
from support.matrix import once, once_on_disk, twice
from support.samples import write, write_checkpoint, write_files, write_model
from support.site import ANN, BOB, EVE, LONG_COPY_BYTES, PROJECT, SLOWLY, User
from support.trees import age, contents, walk

MANIFEST = ".stage/manifest.jsonl"
DUE_DAYS = 35
CAROL = User(61004, (PROJECT,))
GROUPS = (PROJECT, PROJECT + 1, PROJECT + 2)
EVERYONE = [
    User(uid, groups)
    for uid in (BOB.uid, EVE.uid, CAROL.uid)
    for size in range(len(GROUPS) + 1)
    for groups in itertools.combinations(GROUPS, size)
]
NAMES = ("a.dat", "b.dat", "sub/c.dat")


def random_acl(rng, prefix=""):
    """Mostly open, or hardly anyone would get past the first few folders."""

    def bits():
        return rng.choice([5, 5, 5, 7, 7, 0, rng.randrange(8)])

    named = [f"u:{BOB.uid}", f"u:{EVE.uid}", *(f"g:{group}" for group in GROUPS)]
    chosen = [who for who in named if rng.random() < 0.2]
    mask = ["m:"] if chosen else []
    entries = ["u::7", *(f"{who}:{bits()}" for who in ("g:", "o:", *chosen, *mask))]
    return ",".join(prefix + entry for entry in entries)


def random_source(rng, top):
    """Returns a folder two below `top`. Everything from `top` down has a random group and ACL."""
    source = write_files(top / "above" / f"data-{top.name}", *NAMES, seed=rng.randrange(1 << 30))
    for path in walk(top):
        os.chown(path, ANN.uid, rng.choice(GROUPS))
        if rng.random() < 0.7:
            setfacl("--set", random_acl(rng), path)
    return source


def assert_nobody_gains(pairs):
    """Compares each source and its copy, and returns how many files some user can read in both."""
    paths = [top / name for pair in pairs for top in pair for name in ("", "sub", MANIFEST, *NAMES)]
    kept = 0
    for user in EVERYONE:
        has = rights(user, paths)
        for source, copy in pairs:
            for name in ("", "sub", *NAMES):
                assert has[copy / name] <= has[source / name], (user, describe(source, copy))
                kept += name in NAMES and "r" in has[copy / name]
                assert not has[copy / MANIFEST] or "r" in has[source / name], (user, copy)
    return kept


def describe(source, copy):
    command = ["getfacl", "-n", *source.parents[:2], *walk(source), *walk(copy)]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@pytest.fixture
def ann(site, team):
    return site.as_user(User(ANN.uid, GROUPS))


@pytest.fixture(params=range(SEED, SEED + cases(quick=1, long=20)))
def rng(request):
    return random.Random(request.param)


@twice
def test_no_copy_to_a_place_that_is_not_shared_adds_access(ann, rng):
    pairs = []
    for number in range(24):
        source = random_source(rng, ann.home / str(number))
        folder = ann.scratch / str(number)
        folder.mkdir()
        os.chown(folder, ANN.uid, rng.choice(GROUPS))
        folder.chmod(rng.choice([0o755, 0o2755]))
        if rng.random() < 0.5:
            setfacl("-m", random_acl(rng, "d:"), folder)
        umask = rng.choice([0, 0o022, 0o027])
        if number % 3 == 0:
            copy = ann.pull(source, "--to", folder, umask=umask)
        else:
            if number % 3 == 1:
                ann.spawn("mkdir", folder / "copy").wait()
            copy = ann.copy(source, folder / "copy", umask=umask)
        pairs.append((source, copy))

    assert assert_nobody_gains(pairs) > 0


@twice
def test_no_rescue_adds_access_nor_does_its_repair(site, ann, rng):
    setfacl("-m", f"d:u:{EVE.uid}:rwx,d:g:{GROUPS[1]}:rx", site.work)
    sources = [random_source(rng, ann.scratch / str(number)) for number in range(16)]
    for source in sources:
        age(source, DUE_DAYS)
        ann.run("track", source)

    ann.run("sweep")

    pairs = [(source, next(ann.promoted.glob(f"*/{source.name}"))) for source in sources]
    kept = assert_nobody_gains(pairs)
    assert kept > 0
    for _, copy in pairs:
        (copy / "a.dat").unlink()
        (copy / "sub/c.dat").unlink()
        (copy / "sub").rmdir()
        ann.run("verify", copy, "--repair")
    assert assert_nobody_gains(pairs) > kept / 2


@twice
def test_share_changes_nothing_outside_the_group_and_gives_nobody_the_right_to_write(ann, rng):
    top = ann.scratch / "all"
    for number in range(12):
        random_source(rng, top / str(number))
    paths = list(walk(top))
    os.chown(top, ANN.uid, ANN.uid)
    before = {user: rights(user, paths) for user in EVERYONE}

    ann.run("share", top)

    for user in EVERYONE:
        after = rights(user, paths)
        if PROJECT not in user.groups:
            assert after == before[user], user
        for path in paths:
            reached_it = "x" in before[user].get(path.parent, "x")
            assert not reached_it or "w" not in after[path] - before[user][path], (user, path)
            assert before[user][path] - {"w"} <= after[path], (user, path)
    assert all("r" in bits for bits in rights(CAROL, paths).values())
    assert ann.json("share", top)["changed"] == []


@pytest.fixture
def save(team):
    """A checkpoint that is due, and that anyone can read."""
    save = write_checkpoint(team.ann.scratch / "ft", 1)
    team.ann.own(team.ann.scratch, PROJECT)
    age(save, DUE_DAYS)
    return save


def rescue(team, save, *flags):
    team.ann.run("track", save.parent, *flags)
    team.ann.run("sweep")
    return team.ann.promoted / "ft" / save.name


@once
def test_a_rescue_keeps_those_whom_an_acl_lets_in_and_those_it_shuts_out(site, team, save):
    setfacl("-m", f"u:{BOB.uid}:---,u:{EVE.uid}:rx,o::---", save.parent)
    setfacl("-m", f"d:u:{EVE.uid}:rx", site.work)  # For the folders on the way.

    copy = rescue(team, save)

    assert site.as_user(CAROL).can_read(copy)
    assert team.eve.can_read(copy)
    assert not team.bob.can_read(copy / "config.json")


@once
def test_a_repair_keeps_a_file_private_after_the_source_was_closed(team, save):
    (save / "config.json").chmod(0o600)
    copy = rescue(team, save)
    (copy / "config.json").unlink()
    save.parent.chmod(0o700)

    team.ann.run("verify", copy, "--repair")

    assert team.bob.can_read(copy / "model.safetensors")
    assert not team.bob.can_read(copy / "config.json")


@once
def test_a_watch_counts_the_acl_of_each_file(site, team, save):
    setfacl("-m", f"u:{BOB.uid}:---", save / "config.json")

    team.ann.run("watch", save.parent, "--to", team.ann.home / "kept", "--", "/bin/true")

    [copy] = (team.ann.home / "kept").rglob("config.json")
    assert site.as_user(CAROL).can_read(copy)
    assert not team.bob.can_read(copy)


@once
def test_a_guest_whom_the_default_acls_mask_switches_off_is_not_let_in(site, team, save):
    setfacl("-m", f"d:u:{EVE.uid}:rx,d:m::---", site.work)

    item = team.ann.promote(save)

    assert team.bob.can_read(item)
    assert rights(EVE, [item, item.parent]) == {item: set(), item.parent: set()}


@once
def test_an_update_adds_no_readers_in_folders_that_are_more_open(team):
    ann = team.ann
    source = ann.own(write_files(ann.home / "data", "sub/old.dat"))
    copy = ann.copy(source, ann.scratch / "copy")
    ann.own(write(source / "sub/new.dat").parent).chmod(0o700)

    ann.copy(source, copy, "--update")

    assert team.bob.can_read(copy / "sub/old.dat")
    assert not team.bob.can_read(copy / "sub/new.dat")
    assert not team.bob.can_read(copy / MANIFEST)


@once
def test_a_copy_passes_the_default_acl_on_to_files_that_are_added_later(team, save):
    setfacl("-m", f"d:u:{EVE.uid}:rx,d:o::---", team.ann.home)
    copy = team.ann.copy(save.parent, team.ann.home / "copy")

    team.ann.spawn("touch", copy / save.name / "later", umask=0o077).wait()

    assert team.eve.can_read(copy)
    assert not team.bob.can_read(copy)


@once
def test_a_guest_copies_into_a_folder_of_a_group_that_they_are_not_in(site, team):
    drop = site.root / "drop"
    drop.mkdir()
    team.ann.own(drop, PROJECT).chmod(0o2770)
    setfacl("-m", f"u:{EVE.uid}:rwx,d:u:{EVE.uid}:rwx,d:u:{CAROL.uid}:rwx", drop)
    source = team.eve.own(write_files(team.eve.home / "data", "sub/deep/a.dat"))

    copy = team.eve.copy(source, drop / "new/copy")
    team.eve.own(write_files(source, "more/deep/b.dat"))
    team.eve.copy(source, copy, "--update")

    assert team.bob.can_read(copy / "sub")
    assert site.as_user(CAROL).can_read(copy / "more")


@twice
def test_a_resumed_copy_has_the_access_of_its_last_run(site, team, large_model):
    write(large_model / "a.dat")
    setfacl("-m", f"d:u:{EVE.uid}:rX", site.fast)
    team.ann.start_midway("pull", large_model).kill()
    setfacl("-k", site.fast, site.pulled)

    result = team.ann.run("pull", large_model, "--json")

    assert result.json["bytes_copied"] < result.json["bytes_total"]
    item = site.pulled / large_model.name
    item.chmod(0o755)
    assert not any(rights(EVE, item.glob("[!.]*")).values())


@once
def test_a_copy_by_two_nodes_keeps_each_files_acl(site, cluster):
    model = cluster.site.own(write_model(site.work / "models/large", LONG_COPY_BYTES))
    setfacl("-m", f"u:{BOB.uid}:---", model / "model.safetensors")
    copy = cluster.site.scratch / "copy"

    result = cluster.stage("copy", model, copy, "--nodes", "2", "--json", *SLOWLY).wait()

    assert result.json["nodes"] == 2
    assert site.as_user(EVE).can_read(copy)
    assert not site.as_user(BOB).can_read(copy / "model.safetensors")


@once_on_disk
def test_where_there_are_no_acls_a_copy_grants_less(team, save, spare, cleanup):
    subprocess.run(["mount", "-t", "ramfs", "-o", "mode=1777", "none", spare], check=True)
    cleanup.callback(subprocess.run, ["umount", spare], check=True)
    setfacl("-m", f"u:{BOB.uid}:---", save / "config.json")

    copy = team.ann.copy(save, spare / "copy")

    assert team.bob.can_read(copy / "model.safetensors")
    assert not team.bob.can_read(copy / "config.json")


@once_on_disk
@pytest.mark.system
def test_where_there_are_no_acls_a_shared_item_gets_a_lost_folder_back(site, spare, cleanup):
    subprocess.run(["mount", "-t", "ramfs", "none", spare], check=True)
    cleanup.callback(subprocess.run, ["umount", spare], check=True)
    site.fast = spare
    source = write_files(site.work / "data", *NAMES)
    item = site.pull(source)
    shutil.rmtree(item / "sub")

    site.run("verify", item, "--repair")

    assert contents(item) == contents(source)


@twice
def test_a_promote_opens_a_rescue_as_if_it_had_made_the_copy(site, team, save):
    setfacl("-m", f"u:{BOB.uid}:---", save.parent, save / "config.json")
    setfacl("-m", f"d:u:{EVE.uid}:rx", site.work)
    save.chmod(0o750)
    copy = rescue(team, save)
    assert not any(user.can_read(copy / "config.json") for user in (team.bob, team.eve))

    assert team.ann.promote(save) == copy

    assert all(user.can_read(copy) for user in (team.bob, team.eve))
    assert not site.as_user(User(CAROL.uid)).can_read(copy / "config.json")


@once
def test_a_shared_rescue_adds_the_group_and_no_guests_nor_does_its_repair(site, team, save):
    setfacl("-m", f"d:u:{EVE.uid}:rx", site.work)
    save.chmod(0o700)

    copy = rescue(team, save, "--share")
    (copy / "config.json").unlink()
    team.ann.run("verify", copy, "--repair")

    assert team.bob.can_read(copy)
    assert rights(EVE, [copy]) == {copy: set()}
    copy.chmod(0o2755)
    assert not team.eve.can_read(copy / "config.json")


@once
def test_a_typed_watch_adds_the_guests_too(site, team, save):
    setfacl("-m", f"d:u:{EVE.uid}:rx", site.work)
    save.chmod(0o700)

    team.ann.run("watch", save.parent, "--", "/bin/true")

    assert team.eve.can_read(site.promoted / "ft" / save.name)


@once
def test_a_guest_still_reads_the_manifest_of_a_copy_that_was_updated(site, team, save):
    setfacl("-m", f"d:u:{EVE.uid}:rx", site.work)
    copy = team.ann.copy(save, site.work / "copy")
    team.ann.own(write(save / "new.dat"))

    team.ann.copy(save, copy, "--update")

    assert team.eve.can_read(copy)
