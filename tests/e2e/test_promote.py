"""`promote` of a named folder or file."""

import shutil

import pytest

from support.matrix import once, twice
from support.samples import PIECE, write_checkpoint, write_model, write_torch_zip
from support.trees import contents, describe, files, mode, names, stamps, total_bytes


@pytest.fixture
def checkpoint(site):
    return write_checkpoint(site.scratch / "runs/ft", 500)


def test_a_checkpoint_is_saved_read_only_under_its_run(site, checkpoint):
    before = stamps(site.scratch / "runs")

    item = site.promote("ckpt", "scratch:runs/ft/checkpoint-500")

    assert item == site.work / "checkpoints/ft/checkpoint-500"
    assert contents(item) == contents(checkpoint)
    assert not any(mode(path) & 0o222 for path in files(item).values())
    assert stamps(site.scratch / "runs") == before
    assert site.json("promote", checkpoint)["bytes_copied"] == 0


@once
def test_a_final_model_is_saved_under_the_folder_that_holds_it(site):
    source = write_model(site.scratch / "out/final")

    assert site.promote(source) == site.promoted / "out/final"
    assert contents(site.promoted / "out/final") == contents(source)


@twice
def test_a_lone_file_goes_inside_an_item(site):
    source = write_torch_zip(site.scratch / "runs/ft/last.pt")

    path = site.promote(source)

    assert (path.parent.parent, path.name) == (site.promoted / "ft", "last.pt")
    assert describe(path) == describe(source)
    assert site.promote(source.parent) == path
    site.run("verify", path.parent)


@once
def test_each_file_that_is_saved_over_has_copies_of_its_own(site, run):
    last, best = (write_torch_zip(run / name) for name in ("last.pt", "best.pt"))
    copy = site.promote(last)
    site.promote(best)

    [row] = site.json("ls", last)["checkpoints"]

    assert row["copies"] == [str(copy.parent)]


@twice
def test_a_checkpoint_that_was_saved_again_is_a_new_version(site, checkpoint):
    write_checkpoint(checkpoint.parent, 400)  # It shows that this is still the same run.
    first = site.promote(checkpoint)
    before = stamps(first)
    write_checkpoint(checkpoint.parent, 500, seed=1)

    second = site.promote(checkpoint)

    assert second.parent == first.parent
    assert second.name.startswith("checkpoint-500@")
    assert contents(second) == contents(checkpoint)
    assert stamps(first) == before


@once
def test_a_run_is_its_resolved_path_not_its_name(site, checkpoint):
    first = site.promote(checkpoint)
    (site.home / "alias").symlink_to(checkpoint.parent)
    write_checkpoint(checkpoint.parent, 600)

    same_run = site.promote(site.home / "alias/checkpoint-600")
    other_run = site.promote(write_checkpoint(site.scratch / "other/ft", 700))

    assert same_run.parent == first.parent
    assert other_run.parent.name.startswith("ft@")
    assert names(other_run.parent) == ["checkpoint-700"]


@twice
def test_several_destinations_print_a_line_each(site, checkpoint):
    words = ["promote", checkpoint, "--to", "work", "--to", "home:keep", "--as", "best"]
    expected = [site.promoted / "ft/best", site.home / "keep/best"]

    assert site.run(*words).lines == [str(path) for path in expected]

    assert [contents(path) for path in expected] == [contents(checkpoint)] * 2
    shutil.rmtree(expected[1])
    again = site.json(*words)["transfers"]
    assert [transfer["action"] for transfer in again] == ["none", "publish"]
    assert [transfer["bytes_copied"] for transfer in again] == [0, total_bytes(checkpoint)]


def test_several_destinations_read_the_source_once(lustre):
    checkpoint = write_checkpoint(lustre.scratch / "ft", 500, 3 * PIECE)
    lustre.imitation.reset_counts()

    lustre.run("promote", checkpoint, "--to", "work", "--to", "fast")

    assert 3 * PIECE < lustre.imitation.total(checkpoint).bytes_read < 4 * PIECE


@twice
def test_a_promoted_checkpoint_can_be_pulled_back_when_its_run_is_gone(site, checkpoint):
    item = site.promote(checkpoint)
    shutil.rmtree(checkpoint.parent)

    assert contents(site.pull("checkpoint-500")) == contents(item)
