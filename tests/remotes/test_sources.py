"""A source on a remote gives what the same source gives on a local tier."""

import os
import shutil

import pytest

from support.lifecycle import write_program, write_saves
from support.samples import write, write_checkpoint, write_files, write_model
from support.trees import age, contents, flip_byte, mode, names

two_kinds = pytest.mark.parametrize("kind", ["mover", "s3"])
over_ssh = pytest.mark.parametrize("kind", ["mover"])
by_rclone = pytest.mark.parametrize("kind", ["s3"])


def spoil(path):
    """Changes bytes of a file on the remote. Its size stays, and its time does not."""
    flip_byte(path)
    os.utime(path, (1e9, 1e9))


@pytest.fixture
def project(site):
    """Its folder `code` has all that object storage cannot hold."""
    folder = write_model(site.outside / "project/model").parent
    write_program(folder / "code/run.sh", "true")
    (folder / "code/empty").mkdir()
    (folder / "code/start").symlink_to("run.sh")
    return folder


@two_kinds
@pytest.mark.parametrize("flags", [[], ["--compress"]], ids=["plain", "packed"])
def test_what_was_added_to_a_copy_comes_back_with_it(far, project, flags):
    item = far.send("copy", project, "far:work/job", *flags)
    write(item / "out/train.log", "loss")
    expected = contents(project) | {
        name: what for name, what in contents(item).items() if name.startswith("out")
    }

    assert contents(far.run("copy", far.at(item), "back").path) == expected
    assert contents(far.run("pull", far.at(item)).path) == expected
    far.run("copy", far.at(item), project, "--update")
    assert contents(project) == expected


@over_ssh
def test_only_copy_takes_what_was_added_to_a_version(far, model):
    item = far.send("pull", model, "--to", "far")
    write(item / "train.log")

    assert contents(far.run("pull", far.at(item)).path) == contents(model)
    assert contents(far.run("copy", far.at(item), "back").path) == contents(item)


@two_kinds
def test_an_edit_there_is_not_hidden_by_a_copy_here(far, model):
    item = far.send("copy", model, "far:work/copy")
    words = ("copy", far.at(item), model, "--update")
    spoil(item / "model.safetensors")

    assert "changed: model.safetensors" in far.run(*words, code=4).err
    far.run(*words, "--force")
    assert contents(model) == contents(item)


@over_ssh
@pytest.mark.parametrize("flags", [[], ["--compress"]], ids=["plain", "packed"])
def test_a_fetched_item_is_compared_again_unless_it_is_as_last_seen(site, far, model, flags):
    item = far.send("promote", model, "--to", "far", *flags)
    shutil.rmtree(next(site.home.rglob("remote-items")))
    words = ("pull", far.at(item))
    assert [far.json(*words)["checked"] for _ in range(2)] == ["hash", "size"]
    os.utime(next(item.glob("config.*")), (1e9, 1e9))
    assert [far.json(*words)["checked"] for _ in range(2)] == ["hash", "size"]

    flip_byte(next(item.glob("model.*")), 200)

    far.run(*words, "--verify", code=4)
    far.run(*words, code=4)


@over_ssh
def test_a_copy_here_excuses_only_lost_files_and_only_for_pull(far, model):
    item = far.send("copy", model, "far:work/copy")
    far.run("pull", far.at(item))
    (item / "config.json").unlink()

    assert "using the complete copy" in far.run("pull", far.at(item)).err
    assert "config.json" in far.run("copy", far.at(item), model, code=4).err
    write(item / "generation_config.json", "{}")
    assert "generation_config.json" in far.run("pull", far.at(item), code=4).err


@by_rclone
def test_a_part_of_an_unfinished_upload_is_not_there_yet(site, far):
    upload = write_files(far.root / "work/data", "a/train/1.dat")
    write(upload / ".stage/.stage-draft-1", "stage-upload 2\n")

    assert "has not finished" in far.run("pull", "far:work/data/a/train", code=3).err
    assert names(site.pulled) == []
    far.run("pull", "far:work/data/a/train", "--force")


@two_kinds
@pytest.mark.parametrize("flags", [[], ["--compress"]], ids=["plain", "packed"])
def test_a_part_of_an_item_comes_as_it_was_sent(far, project, flags):
    item = far.send("copy", project, "far:work/project", *flags)

    assert contents(far.run("pull", far.at(item / "model")).path) == contents(project / "model")
    assert contents(far.run("copy", far.at(item / "code"), "c").path) == contents(project / "code")
    assert flags or mode(far.run("copy", far.at(item / "code/run.sh"), "a.sh").path) & 0o100


@over_ssh
def test_latest_does_not_go_back_from_a_checkpoint_that_is_only_on_a_remote(site, far):
    run = site.scratch / "runs/ft"
    write_saves(run, 1, days=51)
    (newest,) = write_saves(run, 2, days=50)
    saved = contents(newest)
    age(newest, 50)
    location = far.json("promote", run, "--to", "far")["item"]
    assert site.latest(run) == newest

    shutil.rmtree(newest)
    assert location in site.run("latest", run, code=4).err
    shutil.rmtree(run)
    assert location in site.run("latest", run, "--allow-none", code=4).err

    far.run("promote", location)
    assert contents(site.latest(run)) == saved


@by_rclone
def test_an_update_turns_a_file_into_a_link_and_back(far, model):
    best = write(model / "best")
    item = far.send("copy", model, "far:work/copy")

    for name, change in (("a", lambda: best.symlink_to("config.json")), ("b", lambda: write(best))):
        best.unlink()
        change()
        far.run("copy", model, far.at(item), "--update")
        assert contents(far.run("copy", far.at(item), name).path) == contents(model)


@by_rclone
def test_an_update_from_a_store_without_modes_keeps_execute_bits(site, far):
    script = write_program(site.outside / "tools/run.sh", "true")
    there = write(far.root / "work/tools/run.sh", script.read_text())

    assert far.json("copy", far.at(there), script, "--update")["action"] == "none"
    assert mode(script) == 0o755
    write(there, "#!/bin/sh\nfalse\n")
    far.run("copy", far.at(there.parent), script.parent, "--update")
    assert script.read_text() == there.read_text()
    assert mode(script) & 0o100


@by_rclone
def test_a_damaged_item_that_is_forced_keeps_what_only_its_manifest_has(far, project):
    item = far.send("copy", project, "far:work/project")
    for top in (item, project):
        (top / "model/config.json").unlink()

    assert contents(far.run("copy", far.at(item), "back", "--force").path) == contents(project)


@by_rclone
def test_what_a_repair_keeps_is_no_damage(site, far):
    write(site.outside / "job/log.txt", "1")
    write(site.outside / "job/notes.txt")
    item = far.send("copy", site.outside / "job", "far:work/job")
    write(item / "log.txt", "1 2")

    far.run("verify", far.at(item), "--repair")

    back = far.run("copy", far.at(item), "back").path
    assert (back / "log.txt.1.edited/log.txt").read_text() == "1 2"


@by_rclone
def test_all_lines_of_rclones_last_message_count(site, far, model):
    said = r"2026/01/02 03:04:05 Failed to copy: QuotaExceeded: full\n\tstatus code: 403, id: 1\n"
    script = f'test "$1" = copy || exec /usr/bin/rclone "$@"; printf "{said}" >&2; exit 1'
    path = f"{write_program(site.outside / 'fakes/rclone', script).parent}:/usr/bin:/bin"

    refusal = far.run("copy", model, "far:work/copy", "--verbose", env={"PATH": path}, code=5)

    assert "QuotaExceeded: full status code: 403" in refusal.err


@over_ssh
def test_promote_says_that_it_takes_all_of_a_trainers_run(far):
    _, broken = write_saves(far.root / "work/run", 1, 2)
    (broken / "model.safetensors").unlink()
    far.own()

    said = far.run("promote", "far:work/run").err

    assert "promoting the whole folder" in said
    assert f"{far.at(broken)} is not whole" in said


@over_ssh
def test_promote_passes_over_a_checkpoint_that_was_edited_there(site, far):
    write_saves(site.scratch / "runs/ft", 1, 2)
    far.run("promote", site.scratch / "runs/ft", "--all", "--to", "far")
    spoil(far.promoted / "ft/checkpoint-2/model.safetensors")
    words = ("promote", far.at(far.promoted / "ft"))

    for flags in ([], ["--all"]):
        result = far.run(*words, *flags)
        assert result.path.name == "checkpoint-1"
        assert "skipping" in result.err
    far.run(*words, "--step", "2", code=4)


@over_ssh
def test_an_absolute_link_inside_the_source_becomes_relative(far):
    target = write(far.root / "work/plain/a/target.txt")
    (far.root / "work/plain/link").symlink_to(target)
    far.own()

    assert os.readlink(far.run("copy", "far:work/plain", "back").path / "link") == "a/target.txt"


@over_ssh
def test_the_advice_for_a_run_whose_name_rsync_cannot_take_works(site, far):
    run = write_checkpoint(site.scratch / "lr=[1]", 1).parent
    folder = far.at(far.promoted / "NAME")

    assert folder in far.run("promote", run, "--to", "far", code=2).err
    far.run("promote", run, "--to", folder)


@over_ssh
def test_pull_of_a_thinned_source_names_its_whole_copy_on_a_remote(site, far):
    data = write_files(site.scratch / "data", "a.dat", "b.dat")
    age(data, 60)
    location = far.json("pull", data, "--to", "far")["item"]
    (data / "b.dat").unlink()

    assert location in site.run("pull", data, code=4).err
