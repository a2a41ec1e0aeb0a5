"""Transfers that are killed, stopped or cut off from power, and then run again."""

import resource
import signal
import sys

import pytest

from support.matrix import once, twice
from support.samples import PIECE, write_files, write_random
from support.site import LONG_COPY_BYTES, ON_ANOTHER_NODE, SLOWLY
from support.trees import contents, describe, flip_byte, names, total_bytes
from support.volumes import DiskImage

AFTER_HALF_A_CPU_SECOND = """
import os, sys, time
while time.process_time() < 0.5:
    pass
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def source(site):
    """One large file and no other, so that whatever is synced lies inside it."""
    return write_random(site.work / "data/large.dat", LONG_COPY_BYTES).parent


def assert_resumes(site, source, synced_pieces):
    report = site.json("pull", source)

    assert 0 < report["bytes_copied"] <= total_bytes(source) - (synced_pieces - 1) * PIECE
    assert report["bytes_copied"] < total_bytes(source) - PIECE // 2
    assert report["path"] == str(site.pulled / source.name)
    assert contents(site.pulled / source.name) == contents(source)
    site.run("verify", report["path"])
    assert site.drafts() == []


def test_a_killed_pull_shows_nothing_and_resumes_inside_the_file(site, source):
    site.start_midway("pull", source).kill()

    assert names(site.pulled) == names(site.local) == []
    assert site.json("ls")["items"] == []
    assert_resumes(site, source, site.synced_pieces())


def test_a_resumed_pull_says_how_much_it_kept(site, source):
    site.start_midway("pull", source).kill()

    assert site.run("pull", source).err.count("resuming an interrupted copy: ") == 1


@twice
def test_progress_adds_up_over_several_kills(site, source):
    site.start_midway("pull", source).kill()
    first = site.synced_pieces()
    second_try = site.start("pull", source, *SLOWLY)
    second_try.wait_until(lambda: site.synced_pieces() > 2 * first, "it has got further")
    second_try.kill()

    assert_resumes(site, source, first + 1)


@twice
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1", "SIGHUP"])
@pytest.mark.slow
def test_a_signal_stops_it_cleanly(site, source, name):
    process = site.start_midway("pull", source)

    process.send(signal.Signals[name])

    result = process.wait(75)
    assert result.out == ""
    assert name in result.err
    assert names(site.pulled) == []
    assert_resumes(site, source, site.synced_pieces())


@twice
def test_it_stops_cleanly_before_the_cpu_limit(site, source):
    wrapper = [sys.executable, "-c", AFTER_HALF_A_CPU_SECOND]
    process = site.start_midway("pull", source, wrapper=wrapper)

    resource.prlimit(process.pid, resource.RLIMIT_CPU, (1, 1))

    assert "CPU" in process.wait(75).err
    assert_resumes(site, source, site.synced_pieces())


@once
def test_a_distant_cpu_limit_stops_nothing(site, model):
    assert contents(site.pull(model, wrapper=["prlimit", "--cpu=600"])) == contents(model)


@once
def test_under_nohup_a_hangup_stops_nothing(site, source):
    process = site.start_midway("pull", source, wrapper=["nohup"])

    process.send(signal.SIGHUP)

    assert contents(process.wait().path) == contents(source)


@twice
@pytest.mark.parametrize("command", ["promote", "copy", "copy-file"])
def test_the_other_transfers_resume_too(site, source, command):
    words = {
        "promote": ["promote", source, "--to", "fast"],
        "copy": ["copy", source, site.outside / "copy"],
        "copy-file": ["copy", source / "large.dat", site.outside / "large.dat"],
    }[command]
    site.start_midway(*words).kill()
    assert [name for name in names(site.outside) if not name.startswith(".")] == []

    report = site.json(*words)

    assert 0 < report["bytes_copied"] <= LONG_COPY_BYTES - PIECE
    copy = site.root / report["path"]
    assert describe(copy if copy.is_file() else copy / "large.dat") == describe(
        source / "large.dat"
    )
    assert site.drafts() == []


@twice
def test_finished_small_files_are_not_copied_again(site):
    source = write_files(
        site.work / "data", *(f"{n % 7}/{n}.dat" for n in range(300)), size=150_000
    )

    site.start_midway("pull", source).kill()

    synced = site.synced_pieces()
    assert site.json("pull", source)["bytes_copied"] <= (300 - synced) * 150_000
    assert contents(site.pulled / "data") == contents(source)


@twice
def test_a_source_that_changed_meanwhile_is_not_resumed(site, source):
    site.start_midway("pull", source).kill()
    flip_byte(source / "large.dat", 0)

    report = site.json("pull", source)

    assert report["bytes_copied"] == LONG_COPY_BYTES
    assert contents(site.pulled / "data") == contents(source)
    assert site.drafts() == []


@once
def test_a_draft_is_not_resumed_with_another_choice_of_files(site, source):
    write_files(source, "a.log")
    site.start_midway("pull", source).kill()

    assert list(contents(site.pull(source, "--exclude", "*.log"))) == ["large.dat"]


@once
@pytest.mark.parametrize("loss", ["journal-torn", "journal-gone", "file-gone", "file-cut"])
@pytest.mark.slow
def test_a_draft_that_has_suffered_still_gives_a_true_copy(site, source, loss):
    site.start_midway("pull", source).kill()
    (draft,) = site.drafts()
    path = draft / ("journal" if loss.startswith("journal") else "item/large.dat")
    data = path.read_bytes()
    path.unlink()
    if loss == "journal-torn":
        path.write_bytes(data + b"9 " + b"0" * 32 + b" " + b"0" * 16 + b"\n8 12\0\0\0")
    elif loss == "file-cut":
        path.write_bytes(data[:100])

    item = site.pull(source)

    assert contents(item) == contents(source)
    site.run("verify", item)


@twice
@pytest.mark.system
def test_a_pull_that_stopped_cleanly_on_another_node_resumes_inside_the_file(site, source):
    process = site.start_midway("pull", source, wrapper=ON_ANOTHER_NODE)
    process.send(signal.SIGTERM)
    process.wait(75)

    assert_resumes(site, source, site.synced_pieces())


@pytest.fixture
def image(spare):
    return DiskImage(spare / "image", spare / "xfs")


def test_a_pull_resumes_inside_the_file_after_a_power_cut(site, source, image, as_storage):
    site.configure(stall_after="2s")  # The cut may leave a claim that no longer names its holder.
    with as_storage(image.mounted()) as root:
        site.fast = root / "fast"
        site.fast.mkdir()
        process = site.start_midway("pull", source)
        # These journal lines are known to be durable only once later ones follow.
        durable = site.synced_pieces()
        process.wait_until(lambda: site.synced_pieces() > durable, "more is synced")
        image.cut_power()
        assert process.wait(1).out == ""

    with as_storage(image.mounted()):
        assert names(site.pulled) == []
        assert_resumes(site, source, durable)


@pytest.mark.parametrize("small_files", [3, 300])
def test_what_was_printed_survives_a_power_cut(site, image, as_storage, small_files):
    source = write_files(site.work / "data", *(f"{n % 3}/{n}.dat" for n in range(small_files)))
    write_random(source / "large.dat", PIECE + 1)
    (source / "empty").mkdir()
    (source / "link").symlink_to("large.dat")
    with as_storage(image.mounted()) as root:
        site.fast = root / "fast"
        site.fast.mkdir()
        item = site.pull(source)
        image.cut_power()

    with as_storage(image.mounted()):
        assert contents(item) == contents(source)
        site.run("verify", item)


def test_every_file_and_folder_is_synced_where_syncfs_commits_nothing(lustre):
    source = write_files(lustre.work / "data", *(f"{n % 3}/{n}.dat" for n in range(300)))
    write_random(source / "large.dat", PIECE + 1)
    write_random(source / "empty.dat", 0)

    item = lustre.pull(source)

    counts = lustre.imitation.counts_under(item.parent)
    assert len(counts) > 300
    assert [path for path, count in counts.items() if count.fsyncs == 0] == []


@once
def test_data_and_manifest_are_synced_before_the_rename_and_the_parent_after(site, model):
    log = site.home / "trace"
    trace = ["strace", "-fy", "-o", log, "-e", "trace=fsync,fdatasync,rename,renameat,renameat2"]

    site.pull(model, engine="threads", wrapper=trace)

    calls = log.read_text().splitlines()
    at = max(n for n, call in enumerate(calls) if "rename" in call and '"tiny"' in call)
    before = "\n".join(call for call in calls[:at] if "sync(" in call)
    for name in ("/model.safetensors", "/config.json", "/.stage/manifest.jsonl", "/.stage", ""):
        assert f"/item{name}>" in before
    assert any("sync(" in call and f"<{site.pulled}>" in call for call in calls[at:])
