"""Few descriptors and little lockable memory; outputs that are closed, full or a broken pipe."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.long_form import cases
from support.matrix import once
from support.samples import PIECE, write, write_checkpoint, write_files, write_random
from support.site import PROJECT, Site, User
from support.trees import contents, names
from support.volumes import mount_tmpfs

SCARCE = ("prlimit", "--nofile=256:256", "--memlock=65536:65536")


def widen_and_deepen(folder):
    """More folders and files than descriptors, and branches as deep as an item may be."""
    for number in range(cases(300, 3000)):
        write(folder / f"wide/{number}/a.dat", str(number))
    for branch in range(cases(2, 12)):
        for depth in range(0, 128, 3):
            write(folder.joinpath(f"deep{branch}", *"d" * (127 - depth), "a.dat"), str(depth))
    for number in range(cases(2, 40)):
        write_random(folder / f"large/{number}/a.dat", PIECE + 1)
    return folder


@pytest.fixture
def user(program, engine, spare, cleanup):
    """Not root, who may lock any amount. No other test has the id, since the limit is per user."""
    root = cleanup.enter_context(mount_tmpfs(spare / "ram", "size=4G"))
    site = Site(program, engine, root, None, cleanup, User(1_000_000 + os.getpid(), (PROJECT,)))
    for tier in (site.work, site.fast):
        site.own(tier, PROJECT).chmod(0o2775)
    return site


def scarcely(site, *words):
    """As much at once as on a large node or a slow file system."""
    return site.run(words[0], "--jobs", "1024", *words[1:], wrapper=SCARCE)


@pytest.mark.system
def test_every_command_works_with_256_descriptors_and_64_kib_to_lock(user):
    run = user.scratch / "runs/ft"
    save = widen_and_deepen(write_checkpoint(run, 1))
    user.own(user.scratch)
    expected = contents(save)

    pulled = scarcely(user, "pull", save, "--as", "model", "--verify").path
    packed = scarcely(user, "promote", save, "--as", "packed", "--compress").path
    copy = scarcely(user, "copy", packed, user.home / "copy").path
    scarcely(user, "share", copy, "--group", str(PROJECT))
    scarcely(user, "watch", run, "--to", "fast", "--", "true")
    for item in (pulled, copy, user.fast / "checkpoints/ft/checkpoint-1"):
        assert contents(item) == expected
    for item in (pulled, packed):
        scarcely(user, "verify", item)
        scarcely(user, "rm", item, "--force", "--now")

    assert contents(scarcely(user, "promote", save, "--move").path) == expected
    assert not save.exists()

    for step in range(2, 36):
        write_files(write_checkpoint(run, step), *(f"extra/{n}/a.dat" for n in range(20)), size=1)
    widen_and_deepen(run / "checkpoint-2")
    user.configure(tiers={"scratch": {"keep_trash": "0s"}})
    user.own(user.scratch)
    scarcely(user, "track", run.parent, "--keep-last", "1")
    assert "warning" not in scarcely(user, "sweep", "--scrub").err
    assert names(run) == ["checkpoint-35"]
    assert user.drafts() == []


@pytest.mark.system
def test_many_destinations_share_the_descriptors(user):
    source = write_files(user.scratch / "data", *(f"{n}/a.dat" for n in range(100)))
    user.own(user.scratch)

    copies = scarcely(user, "promote", source, *(f"--to=work:{n}" for n in range(7))).lines

    assert [contents(Path(copy)) for copy in copies] == [contents(source)] * 7


@contextmanager
def broken(how, descriptors):
    """Options that start `stage` with these of its descriptors broken."""
    if how == "closed":
        closing = " ".join(f"{descriptor}>&-" for descriptor in descriptors)
        yield {"wrapper": ["sh", "-c", f'exec "$@" {closing}', "sh"]}
        return
    if how == "full":
        end = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, end = os.pipe()
        os.close(reader)
    yield {("stdin", "stdout", "stderr")[descriptor]: end for descriptor in descriptors}
    os.close(end)


each_way = pytest.mark.parametrize("how", ["closed", "full", "broken-pipe"])


def commands_that_print(site, model, run):
    item = site.pulled / "tiny"
    return [
        ["pull", model],
        ["copy", model, site.scratch / "copy"],
        ["latest", run],
        ["track", run, "--keep-last", "1"],
        *([command, item] for command in ("verify", "sums", "share", "ls", "pin", "unpin")),
        *([command, "--json"] for command in ("status", "config", "sweep")),
        ["rm", item, "--force"],
        ["restore", item],
        ["promote", run, "--move"],
        ["pull", "--help"],
    ]


def assert_their_work_is_done(site, model, run, save):
    assert contents(site.pulled / "tiny") == contents(site.scratch / "copy") == contents(model)
    assert contents(site.promoted / "ft/checkpoint-1") == save
    assert names(run) == []
    for item in (site.pulled / "tiny", site.scratch / "copy", site.promoted / "ft/checkpoint-1"):
        assert "warning" not in site.run("verify", item).err


@once
@each_way
def test_a_result_that_cannot_be_printed_is_a_failure_that_loses_nothing(site, model, run, how):
    save = contents(write_checkpoint(run, 1))

    with broken(how, [1]) as options:
        for words in commands_that_print(site, model, run):
            result = site.run(*words, code=5 if how == "full" else 1, **options)
            assert "cannot write to standard output" in result.err, words

    assert_their_work_is_done(site, model, run, save)


@once
@each_way
def test_messages_that_cannot_be_written_change_nothing(site, model, run, how):
    save = contents(write_checkpoint(run, 1))

    with broken(how, [0, 2]) as options:
        for words in commands_that_print(site, model, run):
            assert site.run(*words, "--verbose", **options).out != "", words
        site.run("pull", "absent", code=3, **options)
        site.run("sweep", "--scheduled", "cron", "--verbose", **options)

    assert_their_work_is_done(site, model, run, save)


@pytest.mark.parametrize("storage", ["disk"])
def test_no_file_gets_the_number_of_a_closed_descriptor(site, large_model):
    with broken("closed", [0, 1, 2]) as options:
        process = site.start_midway("pull", large_model, "--verbose", **options)

    assert {os.readlink(f"/proc/{process.pid}/fd/{n}") for n in range(3)} == {"/dev/null"}


@once
@each_way
def test_watch_goes_on_promoting_when_it_cannot_print_and_fails_at_its_end(site, run, how):
    with broken(how, [1]) as options:
        process = site.start("watch", run, "--interval", "50ms", **options)
    for step in (1, 2):
        process.wait_for_message(f"promoted {write_checkpoint(run, step)} to")

    process.send(signal.SIGTERM)

    result = process.wait(5 if how == "full" else 1)
    assert "error: cannot write to standard output" in result.err
    assert "could not promote" not in result.err
    assert contents(site.promoted / "ft/checkpoint-2") == contents(run / "checkpoint-2")


@pytest.mark.parametrize("engine", ["auto"])
def test_a_quota_that_shows_only_at_close_fails_the_output(lustre):
    lustre.imitation.exceed_quota("close")

    result = lustre.run("config", wrapper=["sh", "-c", 'exec "$@" >result', "sh"], code=5)

    assert "standard output: Disk quota exceeded" in result.err


@once
def test_a_log_that_is_full_or_a_broken_pipe_gets_one_warning(site, model):
    with broken("broken-pipe", [0]) as options:
        for log in ("/dev/full", "/dev/stdin"):
            result = site.run("pull", model, "--verbose", "--log-file", log, **options)

            assert result.err.count("going on without the log") == 1
            assert contents(result.path) == contents(model)


@once
@pytest.mark.system
@pytest.mark.parametrize("lack", ["size=4k", "nr_inodes=2"])
def test_a_full_disk_fails_the_output_and_not_the_log(site, model, spare, cleanup, lack):
    full = cleanup.enter_context(mount_tmpfs(spare / "full", lack))
    filler = write(full / "filler", bytes(4096))

    result = site.run("pull", model, "--log-file", full / "log")

    assert "No space left" in result.err
    assert contents(result.path) == contents(model)
    if lack.startswith("size"):
        with filler.open("ab") as out:
            assert "standard output" in site.run("pull", model, stdout=out, code=5).err
