"""`share`."""

import os

import pytest

from support.acls import setfacl
from support.matrix import once, twice
from support.samples import write, write_files
from support.site import ANN, BOB, EVE, PROJECT, User
from support.trees import age, mode, stamp, stamps, walk


@pytest.fixture
def tree(team):
    """As `rsync -a` leaves a private folder: with its own modes and group."""
    top = write_files(team.ann.work / "data", "a.dat", "sub/b.dat", "sub/run")
    for path in walk(team.ann.own(top)):
        path.chmod(0o700 if path.is_dir() or path.name == "run" else 0o600)
    return top


def test_a_private_tree_becomes_readable_by_the_group_and_keeps_its_times(team, tree):
    age(tree, days=30)
    times = {path: path.stat().st_mtime for path in walk(tree)}

    team.ann.run("share", tree, umask=0o077)

    assert {str(path.relative_to(tree)): mode(path) for path in walk(tree)} == {
        ".": 0o2750,
        "sub": 0o2750,
        "a.dat": 0o640,
        "sub/b.dat": 0o640,
        "sub/run": 0o750,
    }
    assert {path.stat().st_gid for path in walk(tree)} == {PROJECT}
    assert {path: path.stat().st_mtime for path in walk(tree)} == times
    assert team.bob.can_read(tree)
    assert not team.eve.can_read(tree)
    before = stamps(tree)
    assert team.ann.json("share", tree)["changed"] == []
    assert team.bob.json("share", tree, "--check")["ok"] is True
    assert stamps(tree) == before


@once
def test_check_and_dry_run_only_list(team, tree):
    before = stamps(tree)

    checked = team.ann.json("share", tree, "--check", code=6)
    planned = team.ann.json("share", tree, "--dry-run")

    assert stamps(tree) == before
    assert len(checked["unreadable"]) == len(before)
    assert sorted(planned["changed"]) == sorted(team.ann.json("share", tree)["changed"]) != []


@twice
def test_links_are_not_followed(team, tree):
    secret = write(team.ann.home / "keys/secret")
    secret.chmod(0o600)
    (tree / "file").symlink_to(secret)
    (tree / "folder").symlink_to(secret.parent)
    team.ann.own(tree)
    before = stamps(team.ann.own(secret.parent))

    team.ann.run("share", tree)

    assert stamps(secret.parent) == before


@once
def test_another_users_private_file_is_listed_and_the_rest_is_shared(team, tree):
    team.bob.own(tree / "a.dat")

    result = team.ann.run("share", tree, code=6)

    assert "a.dat" in result.out
    assert team.bob.can_read(tree / "sub")


@once
def test_a_closed_parent_is_reported_and_left_alone(team, tree):
    before = stamp(tree)

    report = team.ann.json("share", tree / "sub", code=6)

    assert report["closed"] == [str(tree)]
    assert stamp(tree) == before


@once
def test_the_old_groups_right_to_write_does_not_pass_to_the_project(team, tree):
    (tree / "a.dat").chmod(0o660)

    team.ann.run("share", tree / "a.dat", code=6)

    assert (mode(tree / "a.dat"), (tree / "a.dat").stat().st_gid) == (0o640, PROJECT)


@twice
def test_entries_that_a_mask_switched_off_stay_off(team, tree):
    setfacl("-R", "-m", f"u:{EVE.uid}:rwX,u:{BOB.uid}:rwX,d:u:{EVE.uid}:rwX,d:m::---", tree)
    team.ann.spawn("chmod", "-R", "go-rwx", tree).wait()

    team.ann.run("share", tree)

    team.ann.spawn("touch", tree / "later").wait()
    assert team.bob.can_read(tree)
    team.bob.spawn("touch", tree / "a.dat").wait(1)
    team.eve.spawn("ls", tree).wait(2)
    tree.chmod(0o755)
    assert not any(team.eve.can_read(tree / name) for name in ("a.dat", "sub", "later"))


@once
def test_whom_an_acl_shuts_out_stays_out(site, team, tree):
    setfacl("-m", f"u:{BOB.uid}:---", tree / "a.dat")

    team.ann.run("share", tree)

    assert not team.bob.can_read(tree / "a.dat")
    assert site.as_user(User(EVE.uid + 1, (PROJECT,))).can_read(tree)


@once
def test_a_default_acl_does_not_give_the_project_the_old_groups_right_to_write(team, tree):
    setfacl("-m", "d:g::rwx", tree)

    team.ann.run("share", tree)

    team.ann.spawn("touch", tree / "later").wait()
    team.bob.spawn("touch", tree / "later").wait(1)


@once
def test_group_chooses_among_the_callers_groups(site, team, tree):
    before = stamps(tree)
    team.ann.run("share", tree, "--group", "no-such-group", code=2)
    team.ann.run("share", tree, "--group", str(PROJECT + 1), code=6)
    assert stamps(tree) == before

    site.as_user(User(ANN.uid, (PROJECT + 1,))).run("share", tree, "--group", str(PROJECT + 1))

    assert {path.stat().st_gid for path in walk(tree)} == {PROJECT + 1}


@once
def test_a_shared_item_is_still_served(site, model):
    os.chmod(model, 0o700)
    item = site.pull(model, "--to", "scratch", umask=0o077)
    site.run("share", item.parent)

    report = site.json("pull", model, "--to", "scratch")

    assert (report["path"], report["bytes_copied"]) == (str(item), 0)
    assert mode(item / "config.json") == 0o440
