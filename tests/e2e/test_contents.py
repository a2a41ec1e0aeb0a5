"""What a transfer takes from its source, and that it leaves the source alone."""

import json
import os
import stat
import subprocess
import time

import pytest

from support.matrix import once, once_on_disk, twice
from support.samples import MIB, PAGE, PIECE, write, write_checkpoint, write_files, write_random
from support.trees import DAY_SECONDS, age, contents, files, names, payload, stamp, stamps, walk

EVERY_BYTE = [bytes([byte]) for byte in range(1, 256) if byte != ord("/")]
ODD_NAMES = ["-rf", " ", "%41", "A", "\\n", "...", "a:b", "é", "e\u0301", "😀", "n" * 255]


def test_any_byte_may_be_in_a_name(site):
    source = site.work / "odd"
    for byte in EVERY_BYTE:
        write(source / os.fsdecode(b"a" + byte + b"z"), byte)
    for name in ODD_NAMES:
        write(source / name / name, name)
    (source / "link").symlink_to(os.fsdecode(b"a\xffz"))

    item = site.pull(source)

    assert contents(item) == contents(source)
    site.run("verify", item)
    assert site.json("pull", source)["bytes_copied"] == 0


def test_sizes_around_page_and_piece_borders_are_copied_exactly(site):
    source = site.work / "sizes"
    borders = (1, PAGE, 128 << 10, PIECE, PIECE + PAGE, 2 * PIECE)
    for size in (border + step for border in borders for step in (-1, 0, 1)):
        write_random(source / f"{size}.dat", size)

    assert contents(site.pull(source, "--verify")) == contents(source)


def test_empty_files_empty_folders_and_executable_bits_are_kept(site):
    source = write_files(site.work / "data", "bin/run", "plain.dat", ".hidden/.file")
    (source / "bin/run").chmod(0o755)
    write(source / "empty.dat", b"")
    (source / "nothing/in/here").mkdir(parents=True)

    assert contents(site.pull(source)) == contents(source)


@twice
def test_read_only_folders_and_files_are_copied(site):
    source = site.scratch / "frozen"
    write_random(source / "sub/large.dat", PIECE + 1).chmod(0o444)
    for folder in (source / "sub", source):
        folder.chmod(0o555)

    assert contents(site.copy(source, site.home / "copy")) == contents(source)


def test_holes_are_kept(site):
    source = site.work / "sparse"
    size = 8 * PIECE + 5
    for name, offsets in {"middle": [0, size - 4], "ends": [3 * PIECE - 2], "all": []}.items():
        with write(source / f"{name}.dat", b"").open("r+b") as file:
            file.truncate(size)
            for offset in offsets:
                os.pwrite(file.fileno(), b"data", offset)

    item = site.pull(source)

    assert contents(item) == contents(source)
    for name, path in files(item).items():
        assert path.stat().st_blocks * 512 < MIB, name


@once_on_disk  # The imitation finds a tier by the whole path.
def test_paths_may_be_longer_than_the_kernel_takes_at_once(site):
    make = 'for level in $(seq 30); do mkdir "$1" && cd -P "$1"; done; echo deep > file'
    source = write_files(site.work / "deep", "top.dat")
    site.spawn("bash", "-ec", make, "bash", "d" * 200, cwd=source).wait()

    item = site.pull(source)

    found = site.spawn(
        "find", item, "-name", "file", "-execdir", "cat", "{}", ";", env={"PATH": "/usr/bin:/bin"}
    )
    assert found.wait().out == "deep\n"
    site.run("verify", item)


@once
def test_nesting_past_the_limit_is_refused(site):
    source = site.work / "deep"
    write(source / ("d/" * 129) / "file")

    assert "128" in site.run("pull", source, code=2).err
    assert names(site.pulled) == []


def test_sockets_and_fifos_are_skipped_with_a_warning(site):
    source = write_files(site.work / "data", "a.dat")
    os.mkfifo(source / "pipe")
    os.mknod(source / "socket", stat.S_IFSOCK | 0o644)
    (source / "device").symlink_to("/dev/zero")

    result = site.run("pull", source)

    assert list(payload(result.path)) == ["a.dat"]
    assert result.err.count("warning") == 3
    assert str(source / "pipe") in result.err
    assert str(source / "socket") in result.err


@once
def test_a_fifo_is_no_source(site):
    os.mkfifo(site.work / "pipe")

    site.run("copy", site.work / "pipe", site.scratch / "copy", code=2)

    assert not (site.scratch / "copy").exists()


@twice
def test_hard_links_become_separate_files(site):
    source = write_files(site.work / "data", "a.dat")
    os.link(source / "a.dat", source / "b.dat")

    item = site.pull(source, "--to", "work")

    assert contents(item) == contents(source)
    assert [path.stat().st_nlink for path in files(item).values()] == [1, 1]


def test_a_copy_of_old_files_has_todays_times(site):
    source = write_files(site.work / "data", "small.dat", "sub/small.dat")
    write_random(source / "large.dat", PIECE + 1)
    age(source, days=200)

    item = site.pull(source, "--to", "scratch")

    for path in walk(item):
        assert min(path.stat().st_atime, path.stat().st_mtime) > time.time() - DAY_SECONDS, path


@pytest.mark.parametrize("command", ["pull", "promote", "sums"])
@twice
def test_the_source_keeps_its_atimes_and_folder_mtimes(site, command):
    run = site.scratch / "runs/ft"
    checkpoint = write_checkpoint(run, 100, PIECE + PAGE)
    paths = list(walk(run))
    age(run, days=10)
    before = [(path.stat().st_atime_ns, stamp(path)) for path in paths]

    site.run(command, checkpoint)

    assert [(path.stat().st_atime_ns, stamp(path)) for path in paths] == before


@once
def test_the_manifest_lists_the_hash_of_each_piece(site):
    data = write_random(site.work / "data/a.dat", PIECE + 5).read_bytes()

    item = site.pull(site.work / "data", env={"SLURM_JOB_ID": "4711"})

    header, entry = map(json.loads, (item / ".stage/manifest.jsonl").read_text().splitlines())
    assert (header["format"], header["version"]) == ("stage-manifest", 1)
    assert (header["piece_bytes"], header["files"], header["bytes"]) == (PIECE, 1, len(data))
    assert (header["kind"], header["source"]) == ("pull", str(site.work / "data"))
    assert "4711" in header["job"]
    assert entry["pieces"] == [
        subprocess.check_output(["xxh128sum"], input=piece)[:32].decode()
        for piece in (data[:PIECE], data[PIECE:])
    ]


def test_an_item_as_a_source_is_checked_and_gets_a_manifest_of_its_own(site, model):
    item = site.pull(model)
    write(item / ".stage/note")
    before = stamps(item)

    copy = site.copy(item, site.scratch / "copy")

    assert contents(copy) == contents(model)
    assert "note" not in names(copy / ".stage")
    assert stamps(item) == before
    site.run("verify", copy)
