"""pull, promote, copy, verify and ls keep their promises on each kind of remote."""

import json
import shutil
import subprocess

import pytest

from support.hub import add_snapshot
from support.lifecycle import write_saves
from support.runs import write_deepspeed
from support.samples import MIB, write, write_checkpoint, write_model, write_random, write_torch_zip
from support.trees import contents, cut_tail, files, flip_byte, names, stamps, total_bytes

# Both ssh kinds share all but the syncing, so one of them stands for both.
two_kinds = pytest.mark.parametrize("kind", ["mover", "s3"])
one_kind = pytest.mark.parametrize("kind", ["login"])


def header(item):
    return json.loads((item / ".stage/manifest.jsonl").read_text().split("\n")[0])


def test_a_model_goes_there_and_back_and_a_repeat_moves_nothing(site, far, model):
    write(model / "tools/run.sh", "#!/bin/sh\n").chmod(0o755)
    write(model / "tools/empty.dat", "")
    (model / "logs").mkdir()
    (model / "weights").symlink_to("model.safetensors")

    sent = far.json("pull", model, "--to", "far:fast")

    item = far.pulled / "tiny"
    assert (sent["path"], sent["checked"]) == (far.at(item), "hash")
    assert sent["bytes_copied"] == sent["bytes_total"] == total_bytes(model)
    assert header(item)["id"] == header(site.pull(model, "--to", site.outside))["id"]
    before = stamps(item)
    again = far.json("pull", model, "--to", "far:fast")
    assert (again["path"], again["action"], again["checked"]) == (sent["path"], "none", "size")
    assert stamps(item) == before

    back = far.json("pull", "far:fast/pretrained_models/tiny")

    assert (back["path"], back["checked"]) == (str(site.pulled / "tiny"), "hash")
    assert contents(site.pulled / "tiny") == contents(model)
    assert header(site.pulled / "tiny")["source"] == sent["path"]
    assert far.json("pull", sent["path"])["bytes_copied"] == 0
    assert not far.leftovers()


@two_kinds
def test_a_run_remembers_that_its_newest_checkpoint_has_moved_away(site, far):
    run = site.scratch / "runs/ft"
    (older,) = write_saves(run, 1, days=1)
    original = contents(write_checkpoint(run, 2))
    far.configure(lasting=["work"])
    move = ("promote", run, "--to", "far:work", "--move")
    location = far.json(*move)["item"]

    assert location in far.run(*move, code=3).err
    assert older.exists()
    assert "stage promote " in far.run("latest", run, code=4).err

    far.run("promote", location)
    assert contents(far.run("latest", run).path) == original
    (newer,) = write_saves(run, 3)
    assert far.run("latest", run).path == newer


@two_kinds
def test_a_printed_path_never_holds_other_content(site, far, model):
    first = far.send("pull", model, "--to", "far")
    old = contents(first)
    write_model(model, seed=1)

    second = far.send("pull", model, "--to", "far")

    assert second.name == "tiny@" + header(second)["id"][:12]
    assert (contents(first), contents(second)) == (old, contents(model))
    write_model(model)
    assert far.send("pull", model, "--to", "far") == first


@two_kinds
def test_a_folder_that_is_not_ours_stays_as_it_is(far, model):
    theirs = write(far.pulled / "tiny/notes.txt").parent
    far.own()
    before = stamps(theirs)

    item = far.send("pull", model, "--to", "far:fast")

    assert item.name.startswith("tiny@")
    assert stamps(theirs) == before


@one_kind
def test_a_dry_run_and_a_damaged_source_write_nothing(far, model):
    before = stamps(far.root)

    plan = far.json("pull", model, "--to", "far:fast", "--dry-run")
    cut_tail(model / "model.safetensors")
    refusal = far.run("pull", model, "--to", "far:fast", code=4)

    assert (plan["item"], plan["action"]) == (far.at(far.pulled / "tiny"), "publish")
    assert "model.safetensors" in refusal.err
    assert stamps(far.root) == before


@two_kinds
def test_damage_there_is_found_refused_and_repaired(site, far, model):
    item = far.send("pull", model, "--to", "far:fast")
    flip_byte(item / "model.safetensors")

    assert "model.safetensors" in far.run("pull", far.at(item), code=4).err
    assert names(site.pulled) == []
    (item / "config.json").unlink()
    found = far.json("verify", far.at(item), code=4)
    assert (found["missing"], found["changed"]) == (["config.json"], ["model.safetensors"])
    assert [each["state"] for each in far.json("ls", "far:fast")["items"]] == ["damaged"]

    repaired = far.json("verify", far.at(item), "--repair")

    assert repaired["repaired"] == ["config.json", "model.safetensors"]
    assert contents(item) == contents(model)
    assert not far.leftovers()


@one_kind
def test_a_lost_file_is_sent_again_and_an_edited_item_is_left(far, model):
    item = far.send("pull", model, "--to", "far:fast")
    (item / "config.json").unlink()

    mended = far.json("pull", model, "--to", "far:fast")
    assert (mended["action"], contents(item)) == ("patch", contents(model))
    assert mended["bytes_copied"] == (model / "config.json").stat().st_size

    flip_byte(item / "model.safetensors")
    edited = contents(item)
    fresh = far.send("pull", model, "--to", "far:fast", "--verify")
    assert (contents(fresh), contents(item)) == (contents(model), edited)


@one_kind
def test_an_item_here_is_repaired_from_a_remote(site, far, model):
    item = far.send("pull", model, "--to", "far:fast")
    here = site.pull(model)
    shutil.rmtree(model)
    flip_byte(here / "model.safetensors")

    far.run("verify", here, "--repair", "--from", far.at(item))

    assert contents(here) == contents(item)


@two_kinds
def test_a_plain_folder_is_examined_and_compared_by_hash(site, far):
    source = write_model(far.root / "work/upload")
    write_random(source / "extra/big.dat")
    far.own()
    words = ("pull", "far:work/upload", "--exclude", "**/extra")

    first = far.run(*words).path
    assert names(first) == [".stage", "config.json", "model.safetensors"]
    assert far.json(*words)["action"] == "none"

    flip_byte(source / "model.safetensors")  # The size and the time stay.
    assert far.run(*words).path.name.startswith("upload@")
    cut_tail(source / "model.safetensors")
    assert "far:" in far.run(*words, code=4).err
    assert not far.leftovers()


@one_kind
def test_a_hub_snapshot_goes_both_ways_without_its_links(site, far, model):
    add_snapshot(site.scratch / "hub", "org/tiny", model)
    snapshot = add_snapshot(far.root / "hub", "org/tiny", model)

    sent = far.send(
        "pull", "hf:org/tiny", "--to", "far", env={"HF_HUB_CACHE": site.scratch / "hub"}
    )
    fetched = far.run("pull", f"login:{snapshot}", "--as", "tiny").path

    assert contents(sent) == contents(fetched) == contents(model)


@one_kind
def test_nothing_that_a_remote_says_leads_out_of_the_copy(site, far, model):
    private = write(site.home / "private.txt")
    item = far.send("pull", model, "--to", "far:fast")
    manifest = item / ".stage/manifest.jsonl"
    manifest.write_text(manifest.read_text().replace('"config.json"', '"../../config.json"'))
    plain = write_model(far.root / "work/plain")
    (plain / "notes.txt").symlink_to(private)

    assert "not inside the copy" in far.run("pull", far.at(item), code=4).err
    assert "notes.txt" in far.run("pull", far.at(plain), code=2).err
    assert names(site.pulled) == []
    assert not far.leftovers()


@two_kinds
def test_checkpoints_are_promoted_listed_and_brought_back(site, far):
    run, namesake = site.scratch / "runs/ft", site.scratch / "other/ft"
    saves = [write_checkpoint(run, step) for step in (100, 200)]
    write_checkpoint(namesake, 100, seed=7)

    printed = far.run("promote", run, "--all", "--to", "far:work", "--to", "work").lines
    other = far.send("promote", namesake, "--to", "far:work")

    there, here = far.promoted / "ft", site.promoted / "ft"
    assert printed == [
        each for save in saves for each in (far.at(there / save.name), str(here / save.name))
    ]
    assert other.parent.name.startswith("ft@")
    listed = far.json("ls", far.at(there))["items"]
    assert [(each["step"], each["state"]) for each in listed] == [
        (100, "unverified"),
        (200, "unverified"),
    ]
    back = far.run("promote", far.at(there), "--to", "fast").path
    assert back == site.fast / "checkpoints/ft/checkpoint-200"
    assert contents(back) == contents(saves[1])


@two_kinds
@pytest.mark.parametrize("spoiled", ["optimizer.pt", ".stage/manifest.jsonl"])
def test_a_run_with_no_whole_checkpoint_is_not_promoted_as_a_folder(site, far, spoiled):
    item = far.send("promote", write_checkpoint(site.scratch / "runs/ft", 100), "--to", "far:work")
    cut_tail(item / spoiled)

    assert "only damaged" in far.run("promote", far.at(item.parent), code=4).err
    assert names(site.promoted) == []


@pytest.mark.parametrize("kind", ["s3"])
def test_copy_loses_no_link_in_object_storage(far, model):
    write(far.root / "work/plain/other.txt")
    link = model / "weights"
    link.symlink_to("model.safetensors")
    item = far.send("copy", model, "far:work/item")
    link.unlink()
    link.symlink_to("config.json")

    assert "weights" in far.run("copy", model, "far:work/plain", "--update", code=2).err
    assert "weights" in far.run("copy", model, far.at(item), code=2).err
    far.run("copy", model, far.at(item), "--update")
    assert (far.run("copy", far.at(item), "back").path / "weights").readlink() == link.readlink()
    (model / "other").symlink_to("config.json")
    assert "other" in far.run("copy", model, far.at(item), "--verify", code=2).err


@two_kinds
def test_an_update_puts_no_link_in_the_place_of_a_folder(far, model):
    write(model / "latest/a.txt")
    item = far.send("copy", model, "far:work/item")
    (model / "latest").rename(model / "v2")
    (model / "latest").symlink_to("v2")

    assert "would replace a folder" in far.run("copy", model, far.at(item), "--update", code=2).err
    far.run("verify", far.at(item))


@one_kind
def test_side_files_and_lone_files_keep_their_load_path(site, far):
    write_deepspeed(site.scratch / "runs/ds", 10)
    lone = write_torch_zip(site.outside / "model.pt")

    there = far.send("promote", site.scratch / "runs/ds", "--to", "far")
    printed = far.run("pull", lone, "--to", "far").lines[0]

    assert contents(there) == contents(site.promote(site.scratch / "runs/ds"))
    assert printed == far.at(far.pulled / "model.pt/model.pt")
    far.run("verify", printed)
    assert far.run("pull", printed).path.read_bytes() == lone.read_bytes()


@two_kinds
def test_a_move_needs_a_lasting_place_and_a_copy_that_reads_back(site, far):
    run = site.scratch / "runs/ft"
    save = write_checkpoint(run, 100)
    original = contents(save)
    far.configure(lasting=["work"])
    assert "lasting" in far.run("promote", run, "--to", "far:fast", "--move", code=2).err
    rotten = far.send("promote", run, "--to", "far:work")
    flip_byte(rotten / "model.safetensors")

    moved = far.json("promote", run, "--to", "far:work", "--move")

    assert (moved["moved"], moved["checked"]) == (True, "hash")
    assert contents(far.path_of(moved["item"])) == original
    assert not save.exists()
    assert site.run("latest", run, "--allow-none", code=None).code != 0


@one_kind
def test_a_run_inside_a_moved_folder_is_not_taken_for_a_new_one(site, far):
    write_checkpoint(site.scratch / "old/2025/a/ft", 100)
    far.configure(lasting=True)

    far.run("promote", site.scratch / "old", "--to", "far", "--move")

    assert "far:" in site.run("latest", site.scratch / "old/2025/a/ft", "--allow-none", code=4).err


@two_kinds
def test_copy_publishes_accepts_refuses_and_updates(site, far, model):
    copy = far.root / "work/a/b/copy"
    write(model / "old.txt")
    assert far.run("copy", model, "far:work/a/b/copy").lines == [far.at(copy)]
    assert far.json("copy", model, far.at(copy))["action"] == "none"
    (model / "old.txt").unlink()
    flip_byte(model / "model.safetensors")
    write(model / "new/file.txt")
    assert "--update" in far.run("copy", model, far.at(copy), code=2).err

    updated = far.json("copy", model, far.at(copy), "--update")

    assert updated["bytes_copied"] == total_bytes(model) - (model / "config.json").stat().st_size
    write(model / "old.txt")
    assert contents(copy) == contents(model)
    assert contents(far.run("copy", far.at(copy), "back").path) == contents(model)


@two_kinds
def test_copy_takes_a_lone_file_under_another_name(site, far):
    file, there = write_random(site.outside / "a.dat"), far.root / "work/b.dat"

    far.run("copy", file, far.at(there))
    flip_byte(file)
    far.run("copy", file, far.at(there), code=2)
    far.run("copy", file, far.at(there), "--update")

    assert names(there.parent) == ["b.dat"]
    assert far.run("copy", far.at(there), "c.dat").path.read_bytes() == file.read_bytes()


@two_kinds
def test_copy_never_updates_what_was_pulled(far, model):
    item = far.send("pull", model, "--to", "far")
    before = contents(item)
    weights = write_model(model, seed=1) / "model.safetensors"

    for source, path in ((model, item), (weights, item / weights.name), (model, item / "a/b")):
        assert "never changes" in far.run("copy", source, far.at(path), "--update", code=2).err
    assert contents(item) == before


@two_kinds
def test_a_packed_item_travels_packed_and_pull_unpacks_it(site, far):
    run = site.scratch / "runs/ft"
    save = write_checkpoint(run, 100)
    write(save / "log.txt", "step, loss\n" * MIB)

    sent = far.json("promote", run, "--to", "far:work", "--compress")

    item = far.path_of(sent["item"])
    assert "model.safetensors.stz" in files(item)
    assert sent["bytes_copied"] == total_bytes(item) < total_bytes(save) / 10
    assert far.json("promote", run, "--to", "far:work", "--compress")["action"] == "none"
    assert contents(far.run("pull", sent["path"]).path) == contents(save)
    flip_byte(item / "log.txt.stz", 100)
    assert far.json("verify", sent["path"], code=4)["changed"] == ["log.txt"]
    far.run("verify", sent["path"], "--repair")
    assert not far.leftovers()


@one_kind
def test_a_packed_item_here_is_sent_as_it_is_or_unpacked(site, far):
    save = write_checkpoint(site.scratch / "runs/ft", 100)
    packed = site.promote(save, "--compress")

    assert contents(far.send("promote", packed, "--to", "far", "--compress")) == contents(packed)
    assert contents(far.send("pull", packed, "--to", "far")) == contents(save)


@pytest.mark.parametrize("kind", ["s3"])
def test_an_item_goes_from_one_remote_to_another(site, far, ssh_server, model):
    item = far.send("pull", model, "--to", "far:fast")
    folder = ssh_server.home / site.root.name

    relayed = far.run("pull", far.at(item), "--to", f"mover:{folder}", env=ssh_server.environment)

    assert relayed.lines == [f"mover:{folder}/tiny"]
    assert contents(folder / "tiny") == contents(model)
    assert header(folder / "tiny")["source"] == far.at(item)


@pytest.mark.parametrize("kind", ["s3"])
def test_the_json_says_when_only_sizes_could_be_compared(far, model):
    """rclone's crypt shows no hashes."""
    password = subprocess.check_output(["rclone", "obscure", "sesame"], text=True).strip()
    keys = {"TYPE": "crypt", "REMOTE": f"store:{far.root.name}", "PASSWORD": password}
    far.environment |= {f"RCLONE_CONFIG_BARE_{name}": value for name, value in keys.items()}
    far.configure(rclone="bare:")

    assert far.json("pull", model, "--to", "far:a")["checked"] == "size"
    assert far.json("pull", model, "--to", "far:b", "--verify")["checked"] == "hash"
