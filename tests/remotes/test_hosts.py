"""Names, access and streams over ssh, and copies between two tiers here by a mover's rsync."""

import os
import re

import pytest

from support.acls import setfacl
from support.samples import MIB, write, write_checkpoint, write_files, write_model
from support.site import ANN, BOB, EVE, PROJECT, SLOWLY
from support.sshd import AS_ANN, GROUP
from support.trees import contents, files, mode, names, payload, walk

ODD_NAMES = ["two words", "it's", 'a"b', "100%", "$(touch x)", "`id`", "-rf", "#1", ";é "]
ODDER_NAMES = ["new\nline", "back\\#012slash", "*", "a -> b", os.fsdecode(b"\xff")]
ODD_FOLDER = "-a b'c\"d%s$(touch x)#;"

mover = pytest.mark.parametrize("kind", ["mover"])


def test_odd_names_stay_text(site, far):
    inside = ODD_NAMES + ODDER_NAMES * (far.kind != "s3")
    source = write_files(site.outside / ODD_FOLDER, *inside, *(f"in {n}/{n}" for n in inside))
    (source / "link").symlink_to(inside[-2])

    item = far.send("pull", source, "--to", f"far:work/{ODD_FOLDER}", "--verify")
    back = far.json("pull", far.at(item))

    assert item == far.root / "work" / ODD_FOLDER / ODD_FOLDER
    assert files(item).keys() == files(source).keys()
    assert contents(site.pulled / ODD_FOLDER) == contents(source)
    assert back["checked"] == "hash"
    assert not [path for top in (far.root, site.root) for path in walk(top) if path.name == "x"]


@pytest.mark.parametrize(
    ("kind", "location", "named"),
    [
        ("mover", "far:work/a\nb", r"a\x0ab"),
        ("mover", "far:work/a*", "a*"),
        ("mover", "far:work/../etc", "'..'"),
        ("mover", "far:wrok", "work"),
        ("mover", "-oProxyCommand=id:/a", "not a tier"),
        ("s3", "far:a\nb", r"a\x0ab"),
    ],
)
def test_a_location_that_cannot_be_carried_is_refused_by_name(far, model, location, named):
    assert named.lower() in far.run("pull", model, f"--to={location}", code=2).err.lower()
    assert not files(far.root)


@pytest.mark.parametrize("kind", ["s3"])
@pytest.mark.parametrize(("name", "named"), [("new\nline", r"new\x0aline"), ("a␊b", "a␊b")])
def test_a_file_name_that_rclone_would_change_is_refused(far, model, name, named):
    write(model / name)

    assert named in far.run("pull", model, "--to", "far", code=2).err.lower()
    assert not files(far.root)


@mover
@pytest.mark.parametrize("group", [GROUP, PROJECT])
def test_the_remotes_group_reads_all_and_writes_nothing(far, model, group):
    write(model / "bin/run.sh").chmod(0o6700)
    (model / "model.safetensors").chmod(0o600)
    far.configure(group=group)

    item = far.send("pull", model, "--to", "far:fast", umask=0o077)

    assert {path.stat().st_gid for path in walk(far.pulled)} == {PROJECT}
    assert (mode(far.pulled), mode(item), mode(item / "bin")) == (0o2770, 0o2750, 0o2750)
    assert mode(item / "bin/run.sh") == 0o550
    assert mode(item / "model.safetensors") == mode(item / ".stage/manifest.jsonl") == 0o440


@mover
@pytest.mark.parametrize("group", ["root", "nosuch"])
def test_a_group_that_cannot_be_given_stops_the_copy(far, model, group):
    far.configure(group=group)

    assert "remotes.far.group" in far.run("pull", model, "--to", "far:fast", code=6).err
    assert not files(far.root)


@mover
def test_the_group_is_given_in_a_folder_with_an_odd_name(far, model):
    far.configure(group=GROUP)

    item = far.send("pull", model, "--to", f"far:work/{{a,b}}{ODD_FOLDER}")

    assert {path.stat().st_gid for path in walk(item)} == {PROJECT}


@mover
def test_a_copy_is_private_if_an_acl_shuts_anyone_out_of_its_source(far, model):
    setfacl("-m", f"u:{EVE.uid}:---", model / "config.json")

    item = far.send("pull", model, "--to", "far:fast")

    assert {mode(path) & 0o077 for path in walk(item)} == {0}


@mover
def test_a_foreign_link_is_sent_only_if_anyone_can_read_its_target(site, far, model):
    blob = write(site.work / "cache/blob")
    os.chown(blob, EVE.uid, PROJECT)
    (model / "data.dat").symlink_to(blob)
    os.lchown(model / "data.dat", BOB.uid, PROJECT)
    assert (far.send("pull", model, "--to", "far:fast") / "data.dat").is_file()

    blob.chmod(0o640)

    assert "data.dat" in site.run("pull", model, "--to", "far:fast", "--as", "b", code=6).err


@mover
def test_without_a_group_nobody_gains_access_and_setgid_holds(far, model):
    os.chown(far.root / "fast", ANN.uid, PROJECT)
    (far.root / "fast").chmod(0o2770)

    public = far.send("pull", model, "--to", "far:fast")
    (model / "config.json").chmod(0o640)
    private = far.send("pull", model, "--to", "far:fast", "--as", "private")

    assert (mode(public), mode(public / "config.json")) == (0o2755, 0o444)
    assert {mode(path) & 0o077 for path in walk(private)} == {0}
    assert {path.stat().st_gid for path in walk(far.pulled)} == {PROJECT}


@mover
def test_a_tier_that_is_not_mounted_there_is_not_made(far, model):
    (far.root / "fast").rmdir()

    assert "the tier fast" in far.run("pull", model, "--to", "far:fast", code=3).err
    assert names(far.root) == ["work"]


@mover
def test_a_host_that_is_named_by_itself_may_lack_a_shell(far, model):
    result = far.run("copy", model, f"strict@strict:{far.root}/work/copy", "--verbose")

    assert contents(far.root / "work/copy") == contents(model)
    assert "--fsync" in result.err


@mover
def test_a_large_item_goes_in_several_streams(site, far):
    source = write_model(site.work / "large", 44 * MIB, shards=3)

    result = far.run("pull", source, "--to", "far", "--verbose")

    assert len(re.findall("running rsync.*--append", result.err)) == 2
    assert contents(far.pulled / "large") == contents(source)


@mover
def test_an_rsync_that_lacks_the_newer_options_will_do(site, far, model):
    """As that of RHEL 8 does. This one only pretends."""
    old = write(
        site.outside / "old/rsync",
        '#!/bin/sh\ncase "$*" in *--fsync*|*--open-noatime*)\n'
        'echo "rsync: --open-noatime: unknown option" >&2; exit 1;; esac\n'
        'exec /usr/bin/rsync "$@"\n',
    )
    old.chmod(0o755)
    path = f"{old.parent}:{far.environment['PATH']}"

    result = far.run("pull", model, "--to", "far", env={"PATH": path})

    assert contents(far.pulled / "tiny") == contents(model)
    assert "cannot be told to write the copy to disk" in result.err


def as_ann(site, far, *words, **options):
    """The mover's account is Ann's, so she is the one who can hand it her drafts."""
    for path in walk(site.root):
        os.lchown(path, ANN.uid, ANN.uid)
    return far.run(*words, wrapper=far.server.inside(as_ann=True), **options)


@mover
def test_files_of_a_teammate_go_both_ways(site, far):
    theirs = write_model(far.root / "work/theirs")  # Only its owner may read it with O_NOATIME.

    sent = as_ann(site, far, "copy", theirs, "far:work/mine")
    fetched = as_ann(site, far, "pull", "far:work/theirs")

    assert contents(far.path_of(sent.lines[0])) == contents(fetched.path) == contents(theirs)


@mover
def test_a_mover_copies_between_two_tiers_here(site, far):
    save = write_checkpoint(site.scratch / ODD_FOLDER, 100, 6 * MIB)
    write_files(save / "more", *ODD_NAMES, *ODDER_NAMES)
    write(save / "empty.dat", "")
    original = contents(save)

    result = as_ann(site, far, "promote", save, "--via", "far", "--move", "--json", "--verbose")

    item = site.promoted / ODD_FOLDER / save.name
    assert (result.json["path"], result.json["checked"]) == (str(item), "hash")
    assert result.json["bytes_copied"] == result.json["bytes_total"]
    assert re.search("running ssh .* mover .*rsync ", result.err)
    assert contents(item) == original
    assert {mode(path) for path in files(item).values()} == {0o440}
    assert site.json("ls", item)["items"][0]["state"] == "complete"
    assert not save.exists()
    assert not far.leftovers()


@mover
def test_an_earlier_rsync_of_the_movers_cannot_write_to_the_item(site, far):
    source = write_model(site.work / "large", 24 * MIB)
    words = ("pull", source, "--via", "far")
    site.as_user(ANN).own(site.root)
    process = far.start(*words, *SLOWLY, wrapper=far.server.inside(as_ann=True))

    def begun():
        found = [path for path in walk(site.fast) if "model.safetensors" in path.name]
        return [path for path in found if path.stat().st_size > MIB]

    process.wait_until(begun, "the weights are under way")
    with begun()[0].open("r+b") as stalled:
        process.kill()
        item = as_ann(site, far, *words).path
        stalled.write(b"late")

    assert contents(item) == contents(source)


@mover
def test_what_a_mover_wrote_is_checked_from_here(site, far, model):
    """This mover's rsync sees another file at the source's path."""
    other = write_model(site.outside / "other", seed=1)
    inside = far.server.inside()
    site.cleanup.enter_context(far.server.mounted("--bind", other, model))
    # The command must see the true one.
    wrapper = [*inside, "unshare", "--mount", "sh", "-c", 'umount "$0" && exec "$@"', model]
    for path in walk(site.root):
        os.lchown(path, ANN.uid, ANN.uid)

    result = far.run("pull", model, "--via", "far", wrapper=[*wrapper, *AS_ANN], code=4)

    assert "model.safetensors" in result.err
    assert names(site.pulled) == []


@mover
def test_a_mover_that_refuses_is_explained(site, far, model):
    far.configure(ssh="strict")

    result = as_ann(site, far, "copy", model, "fast:copy", "--via", "far", "--verbose", code=6)

    assert "restricted to rsync and sftp" in result.err
    assert "--via slurm" in result.err
    assert payload(site.fast) == {}
    assert "--via slurm" in far.run("verify", model, "--via", "far", code=2).err
