"""What other commands and other people have put on a remote is not lost, shown or relied on."""

import shutil

import pytest

from support.hub import add_snapshot
from support.samples import MIB, write, write_checkpoint, write_json, write_model
from support.site import ANN, SLOWLY
from support.sshd import GROUP
from support.trees import contents, files, flip_byte, names

on_s3 = pytest.mark.parametrize("kind", ["s3"])
on_a_host = pytest.mark.parametrize("kind", ["login"])


@pytest.fixture
def large(site):
    return write_model(site.work / "models/large", 40 * MIB)


def begin_copy(far, source, copy):
    """Returns the process once the small files of `source` are there."""
    process = far.start("copy", source, far.at(copy), *SLOWLY)
    small = [copy / name for name, path in files(source).items() if path.stat().st_size < MIB]
    process.wait_until(lambda: all(path.exists() for path in small), "they have arrived")
    return process


@on_s3
@pytest.mark.parametrize("seed", [0, 1], ids=["same", "changed"])
def test_an_upload_that_is_run_again_clears_no_item_that_was_moved_there(site, far, large, seed):
    copy, save = far.root / "work/project", write_checkpoint(site.scratch / "runs/ft", 100)
    original = contents(save)
    far.configure(lasting=True)
    begin_copy(far, large, copy).kill()
    moved = far.send("promote", save, "--to", far.at(copy / "saves"), "--move")
    if seed:
        write_model(large, seed=seed)

    assert "saves/checkpoint-100" in far.run("copy", large, far.at(copy), code=2).err
    assert contents(moved) == original


@on_s3
def test_nor_one_that_it_had_sent_itself(site, far, large):
    copy, save = far.root / "work/project", write_checkpoint(site.scratch / "runs/ft", 100)
    inner = site.promote(save, "--to", large / "saves")
    begin_copy(far, large, copy).kill()
    shutil.rmtree(inner)

    far.run("copy", large, far.at(copy), code=2)

    assert contents(copy / "saves/checkpoint-100") == contents(save)


@on_s3
@pytest.mark.parametrize("is_retrained", [False, True])
def test_nor_does_it_overwrite_one_that_took_the_place_of_its_own(site, far, large, is_retrained):
    copy, run = far.root / "work/project", site.scratch / "runs/ft"
    site.promote(write_checkpoint(run, 100), "--to", large / "saves")
    begin_copy(far, large, copy).kill()
    if is_retrained:
        shutil.rmtree(copy / "saves")
        far.send("promote", write_checkpoint(run, 100, seed=1), "--to", far.at(copy / "saves"))

    far.run("copy", large, far.at(copy), code=2 if is_retrained else 0)

    assert contents(copy / "saves/checkpoint-100") == contents(run / "checkpoint-100")


@pytest.mark.parametrize("kind", ["mover", "s3"])
@pytest.mark.parametrize("command", ["pull", "promote"])
def test_nothing_is_published_inside_a_promoted_item(site, far, model, command):
    save = write_checkpoint(site.scratch / "runs/ft", 100)
    item = far.send("promote", save, "--to", "far:work")

    assert far.at(item) in far.run(command, model, "--to", far.at(item / "eval"), code=2).err
    assert contents(item) == contents(save)


@on_s3
@pytest.mark.parametrize("name", ["results.csv", "results.partial", "config.json.zst"])
def test_an_upload_that_fails_its_check_clears_no_file_of_anothers(far, large, name):
    copy = far.root / "work/project"
    process = begin_copy(far, large, copy)
    results = write(copy / name)

    assert name in process.wait(4).err
    assert results.exists()


@on_s3
def test_an_upload_clears_what_it_has_sent_of_an_earlier_state(far, large):
    copy, old = far.root / "work/project", write(large / "old.txt")
    begin_copy(far, large, copy).kill()
    write(copy / "model.safetensors.1a2b3c4d.partial")
    write_model(large, seed=1)
    old.unlink()

    far.run("copy", large, far.at(copy))

    assert contents(copy) == contents(large)
    assert not far.leftovers()


@on_a_host
def test_a_move_does_not_rely_on_a_copy_that_the_rules_may_drop(site, far):
    run = site.scratch / "runs/ft"
    original = contents(write_checkpoint(run, 100))
    watch = ("watch", run, "--keep-last", "1", "--now", "--", "/bin/true")
    far.configure(tiers={"work": str(site.work)}, lasting=True)
    ann, as_ann = site.as_user(ANN), far.server.inside(True)
    ann.own(site.root)
    far.run(*watch, wrapper=as_ann)

    moved = far.send("promote", run, "--to", "far:work", "--move", wrapper=as_ann)
    ann.own(write_checkpoint(run, 200, seed=2))
    far.run(*watch, wrapper=as_ann)

    assert not (site.promoted / "ft/checkpoint-100").exists()
    assert contents(moved) == original


@on_a_host
@pytest.mark.parametrize("command", [["pull"], ["pull", "--force"], ["copy", "fast:out"]])
def test_a_link_that_looks_like_one_to_a_blob_fetches_no_private_file(site, far, command):
    theirs, blob = write_model(far.root / "work/theirs"), far.root / "work/blobs" / ("a" * 40)
    blob.parent.mkdir()
    blob.symlink_to(write(far.root / "key", "secret"))
    (theirs / "notes.txt").symlink_to(blob)

    assert "notes.txt" in far.run(command[0], far.at(theirs), *command[1:], code=4).err
    assert names(site.pulled) == []
    assert not (site.fast / "out").exists()
    assert not far.leftovers()


@on_a_host
def test_a_damaged_blob_is_found(far, model):
    snapshot = add_snapshot(far.root / "hub", "org/tiny", model)
    flip_byte((snapshot / "model.safetensors").resolve())

    assert "does not match its published checksum" in far.run("pull", far.at(snapshot), code=4).err


@on_a_host
def test_a_repair_sends_nothing_through_a_link(far, model):
    write(model / "sub/a.txt", "the item's")
    item = far.send("pull", model, "--to", "far:fast")
    other = write(far.root / "work/other/a.txt", "precious")
    shutil.rmtree(item / "sub")
    (item / "sub").symlink_to(other.parent)
    (item / "config.json").unlink()
    far.own()

    assert far.json("verify", far.at(item), "--repair", code=4)["repaired"] == ["config.json"]
    assert other.read_text() == "precious"


@pytest.mark.parametrize("kind", ["mover", "s3"])
@pytest.mark.parametrize(
    "words", ["pull it --to far:fast", "promote it --to far:work", "copy it far:work/copy"]
)
def test_a_projects_name_adds_no_readers_there(site, far, model, words):
    key = write(model / "key.dat")
    key.chmod(0o600)
    write_json(site.work / "stage.yaml", {"names": {"it": str(model)}})
    if far.kind != "s3":
        far.configure(group=GROUP)

    assert "key.dat" in far.run(*words.split(), code=6).err
    assert files(far.root) == {}
    key.chmod(0o640)
    far.run(*words.split())
