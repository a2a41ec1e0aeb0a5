"""Who can read and write what a transfer makes. Ann, Bob and Eve are real users with no names."""

import os
import shutil
import subprocess

import pytest

from support.acls import setfacl
from support.matrix import once, twice
from support.samples import PIECE, write, write_checkpoint, write_files, write_model, write_random
from support.site import ANN, BOB, EVE, PROJECT, User
from support.trees import contents, describe, files, flip_byte, mode, names, stamps, walk

SETGID = 0o2000


def make_private(top):
    for path in walk(top):
        path.chmod(mode(path) & 0o700)
    return top


def assert_is_shared(item, group):
    for path in walk(item):
        expected = SETGID | 0o050 if path.is_dir() else 0o050 if mode(path) & 0o100 else 0o040
        assert (path.stat().st_gid, mode(path) & ~0o700) == (group, expected), path


@pytest.fixture
def private(team):
    source = write_model(team.ann.scratch / "tiny", PIECE + 2)
    write(source / "bin/run").chmod(0o755)
    return team.ann.own(make_private(source))


@once
@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_modes_on_a_shared_tier_follow_neither_the_source_nor_the_umask(site, model, umask):
    (model / "config.json").chmod(0o666)
    (model / "model.safetensors").chmod(0o600)
    write(model / "bin/run").chmod(0o6777)

    assert_is_shared(site.pull(model, umask=umask), site.fast.stat().st_gid)

    for folder in (site.pulled, site.fast / ".stage"):
        assert mode(folder) == SETGID | 0o770


@pytest.mark.parametrize("command", ["pull", "promote", "copy"])
def test_a_private_source_becomes_readable_by_the_team_and_nobody_else(team, private, command):
    dest = [team.ann.work / "new/copy"] if command == "copy" else []

    item = team.ann.run(command, private, *dest, umask=0o077).path

    assert_is_shared(item, PROJECT)
    assert team.bob.can_read(item)
    assert not team.eve.can_read(item)
    assert not team.eve.can_read(item / "config.json")
    team.bob.run("verify", item)


@twice
def test_the_tiers_group_is_given_even_if_its_root_is_not_setgid(site, team, private):
    subprocess.run(["chmod", "g-s", site.fast], check=True)

    assert_is_shared(team.ann.pull(private), PROJECT)


@once
def test_the_settings_may_name_another_group_by_number(site, team, model):
    member = site.as_user(User(ANN.uid, (PROJECT, PROJECT + 1)))
    for user in (member, team.bob):
        user.configure(tiers={"fast": {"group": PROJECT + 1}})

    assert str(PROJECT + 1) in team.bob.run("pull", model, code=6).err
    assert_is_shared(member.pull(model), PROJECT + 1)


@twice
def test_a_second_member_uses_the_firsts_item_and_adds_their_own(team, model):
    item = team.ann.pull(model, umask=0o077)
    first = team.ann.promote(team.ann.own(write_checkpoint(team.ann.scratch / "ft", 100)))

    result = team.bob.run("pull", model, "--json", env={"SLURM_JOB_ID": "7"})

    assert (result.json["path"], result.json["bytes_copied"]) == (str(item), 0)
    assert "warning" not in result.err
    other = team.bob.pull(write_model(team.bob.work / "other", seed=1))
    version = team.bob.pull(write_model(model, seed=2))
    second = team.bob.promote(team.bob.own(write_checkpoint(team.bob.scratch / "ft", 100)))
    assert version != item
    assert second.parent != first.parent
    assert all(team.ann.can_read(path) for path in (other, version, second))


@once
def test_a_parent_that_keeps_the_team_out_is_reported_and_stays_closed(team, private):
    parent = team.ann.work / "mine"
    parent.mkdir(mode=0o700)
    team.ann.own(parent)
    before = mode(parent)

    result = team.ann.run("pull", private, "--to", parent / "models")

    assert any("warning" in line and str(parent) in line for line in result.err.splitlines())
    assert mode(parent) == before


@twice
def test_a_default_acl_reaches_every_file(site, team, private):
    setfacl("-m", f"d:u:{EVE.uid}:rX", site.fast)

    item = team.ann.pull(private, umask=0o077)

    assert team.eve.can_read(item)
    assert team.bob.can_read(item)
    assert not site.as_user(User(EVE.uid + 1)).can_read(item)
    assert [mode(path) & 0o227 for path in files(item).values()] == [0, 0, 0]


@twice
def test_the_default_acl_is_the_destinations_not_that_of_the_drafts_folder(site, team, private):
    for_eve = site.fast / "for-eve"
    for_eve.mkdir()
    team.ann.own(for_eve, PROJECT)
    setfacl("-m", f"d:u:{EVE.uid}:rX,d:g::---", for_eve)

    item = team.ann.pull(private, "--to", for_eve)

    assert team.eve.can_read(item)
    assert team.bob.can_read(item)
    assert not team.eve.can_read(team.ann.pull(private))


@twice
@pytest.mark.parametrize("what", ["", "config.json"], ids=["folder", "file"])
def test_a_copy_to_open_scratch_lets_in_nobody_whom_an_ancestor_kept_out(site, team, model, what):
    assert team.eve.can_read(team.ann.copy(model / what, team.ann.scratch / "open"))
    site.work.chmod(0o2770)

    copy = team.ann.copy(model / what, team.ann.scratch / "closed")
    item = team.ann.pull(model / what, "--to", "scratch")

    assert team.ann.can_read(copy)
    assert not team.eve.can_read(copy)
    assert not team.eve.can_read(item)


@once
def test_a_copy_keeps_the_modes_of_private_files_and_of_what_links_lead_to(team):
    ann = team.ann
    source = write_files(ann.home / "data", "open.dat", "secret.dat")
    (source / "secret.dat").chmod(0o600)
    (source / "link").symlink_to(write(ann.home / "closed/file"))
    (ann.home / "closed").chmod(0o700)
    ann.own(ann.home)

    copy = ann.copy(source, ann.scratch / "copy", umask=0)

    readable = [name for name in files(copy) if team.bob.can_read(copy / name)]
    assert readable == ["open.dat"]


@once
def test_an_acls_mask_does_not_become_the_groups_access(team):
    source = write_files(team.ann.home / "data", "a.dat")
    make_private(team.ann.own(source, PROJECT))
    setfacl("-R", "-m", f"u:{EVE.uid}:rX", source)
    os.chown(team.ann.scratch, ANN.uid, PROJECT)
    team.ann.scratch.chmod(0o2755)
    assert not team.bob.can_read(source / "a.dat")

    assert not team.bob.can_read(team.ann.copy(source, team.ann.scratch / "copy") / "a.dat")


@twice
@pytest.mark.parametrize("route", ["file", "folder", "second-hop"])
def test_a_teammates_link_to_the_callers_private_file_is_not_followed(site, team, route):
    secret = write(team.ann.home / "keys/secret")
    team.ann.own(make_private(secret.parent))
    source = write_files(site.work / "data", "a.dat")
    planted = site.work / "hop" if route == "second-hop" else source / "link"
    planted.symlink_to(secret.parent if route == "folder" else secret)
    os.lchown(planted, BOB.uid, PROJECT)
    if route == "second-hop":
        (source / "link").symlink_to(planted)
        os.lchown(source / "link", ANN.uid, PROJECT)

    assert "link" in team.ann.run("pull", source, code=6).err
    assert names(site.pulled) == []


@once
def test_a_link_is_followed_if_it_is_the_callers_or_the_target_owners(site, team):
    target = team.bob.own(write_random(team.bob.home / "blob"))
    source = write_files(site.work / "data", "a.dat")
    for name, owner in (("anns", ANN), ("bobs", BOB)):
        (source / name).symlink_to(target)
        os.lchown(source / name, owner.uid, PROJECT)

    item = team.ann.pull(source)

    assert describe(item / "anns") == describe(item / "bobs") == describe(target)


def link_as(user, link, target):
    link.symlink_to(target)
    os.lchown(link, user.uid, PROJECT)


@pytest.fixture
def cached(site, team):
    """Bob's project, whose data is a link into a cache that only the group can enter."""
    blob = write(site.work / "cache/ab/cdef")
    for path in walk(team.ann.own(site.work / "cache", PROJECT)):
        path.chmod(0o2770 if path.is_dir() else 0o444)
    project = team.bob.own(write_files(team.bob.scratch / "project", "data.dvc"))
    link_as(BOB, project / "data.dat", blob)
    return project


@once
@pytest.mark.parametrize("fetcher", [ANN.uid, EVE.uid + 1])
@pytest.mark.parametrize("what", ["", "data.dat"], ids=["folder", "file"])
@pytest.mark.parametrize("to", ["fast", "scratch"])
def test_a_teammates_link_into_a_shared_cache_is_followed(site, team, cached, fetcher, what, to):
    os.chown(cached / "data.dat", fetcher, PROJECT)
    os.chown(cached, BOB.uid, PROJECT)
    setfacl("-m", f"d:u:{EVE.uid}:rX", site.fast)

    item = team.ann.pull(cached / what, "--to", to)

    copy = item if what else item / "data.dat"
    assert describe(copy) == describe((cached / "data.dat").resolve())
    assert team.bob.can_read(copy)
    assert not team.eve.can_read(copy)


@once
def test_a_teammates_link_does_not_show_the_group_what_only_another_group_reads(site, team, cached):
    ann = site.as_user(User(ANN.uid, (PROJECT, PROJECT + 1)))
    ann.own(site.work / "cache", PROJECT + 1)

    assert "data.dat" in ann.run("pull", cached, code=6).err

    assert names(site.pulled) == []
    assert not team.bob.can_read(ann.pull(cached, "--to", "scratch") / "data.dat")


@once
@pytest.mark.parametrize("inside", ["file", "link"])
def test_a_teammates_link_to_an_open_folder_brings_nothing_private_along(
    site, team, cached, inside
):
    folder = write_files(team.ann.home / "open", "a.dat")
    secret = make_private(write((folder if inside == "file" else team.ann.home) / "secret"))
    if inside == "link":
        (folder / "secret").symlink_to(secret)
    team.ann.own(team.ann.home)
    link_as(BOB, cached / "more", folder)

    assert "is private" in team.ann.run("pull", cached, code=6).err

    assert team.bob.can_read(team.ann.pull(cached, "--exclude", "secret") / "more/a.dat")


@twice
@pytest.mark.parametrize("command", ["promote", "pull"])
@pytest.mark.parametrize("acl", ["", "d:g::---"])
def test_a_folder_that_is_made_for_items_takes_every_members(site, team, private, command, acl):
    if acl:
        setfacl("-m", acl, site.work)
    first = team.ann.run(command, private, "--to", "work:releases/2026", umask=0o077).path
    theirs = team.bob.own(write_model(team.bob.scratch / "theirs", seed=1))

    for folder in ("releases", "releases/2026", "releases/2027"):
        result = team.bob.run(command, theirs, "--to", f"work:{folder}")
        assert "warning" not in result.err
        assert team.ann.can_read(result.path)

    team.bob.spawn("mv", first, first.with_name("other")).wait(1)
    team.eve.spawn("ls", first.parent).wait(2)
    team.bob.run("rm", site.work / "releases/2026/theirs")


@twice
def test_nobody_writes_a_pulled_file_and_a_teammate_cannot_remove_it(team, model):
    item = team.ann.pull(model)
    before = stamps(item)

    for user in (team.ann, team.bob):
        user.spawn("truncate", "--size=0", item / "config.json").wait(1)
    team.bob.spawn("rm", "-f", item / "config.json").wait(1)
    team.bob.spawn("touch", item / "new").wait(1)

    assert stamps(item) == before


@twice
@pytest.mark.parametrize("damage", [os.unlink, flip_byte], ids=["missing", "edited"])
def test_only_the_owner_repairs_and_a_teammate_pulls_their_own(team, model, damage):
    item = team.ann.pull(model)
    damage(item / "model.safetensors")
    before = contents(item)

    team.bob.run("verify", item, "--repair", code=6)
    own = team.bob.pull(model)

    assert contents(own) == contents(model)
    assert contents(item) == before
    owners = {each["path"]: each["owner"] for each in team.bob.json("ls")["items"]}
    assert owners == {str(item): str(ANN.uid), str(own): str(BOB.uid)}
    team.ann.run("verify", item, "--repair")
    assert contents(item) == contents(model)
    assert_is_shared(item, PROJECT)


@once
@pytest.mark.parametrize("name", ["", "sub", "sub/b.dat"])
def test_an_unreadable_part_of_the_source_is_permission_denied(site, team, name):
    source = write_files(site.work / "data", "a.dat", "sub/b.dat")
    make_private(source / name)

    assert str(source / name) in team.ann.run("pull", source, code=6).err
    assert names(site.pulled) == []


@once
def test_a_tier_that_cannot_be_written_is_permission_denied(site, team, model):
    assert str(site.fast) in team.eve.run("pull", model, code=6).err


@once
def test_a_teammate_pulls_an_item_whose_source_they_cannot_reach(team, private):
    item = team.ann.pull(private)
    team.ann.scratch.chmod(0o700)

    assert team.bob.pull("tiny") == item
    shutil.rmtree(private)
    assert team.bob.pull(item) == item
