"""The choice of an engine, what the kernel may refuse or interrupt, and a transfer's limits."""

import errno
import os
import time

import pytest

from support.matrix import WHAT_AUTO_TAKES, once
from support.samples import (
    MIB,
    PIECE,
    write,
    write_checkpoint,
    write_files,
    write_model,
    write_random,
)
from support.seccomp import URING_CALLS, answering
from support.site import LONG_COPY_BYTES, SLOWLY
from support.trees import contents, names


def failing(site, calls, error, *more):
    """A wrapper that makes the program's `calls` fail, and logs them to home/trace."""
    inject = ["-e", f"trace={calls}", "-e", f"inject={calls}:error={error}"]
    return ["strace", "-f", "-o", site.home / "trace", *inject, *more]


def open_below(process, folder):
    return [(path, flags) for path, flags in process.open_files() if folder in path.parents]


def test_the_engine_that_was_asked_for_is_used(site, model, engine):
    assert site.json("pull", model)["engine"] == engine.replace("auto", WHAT_AUTO_TAKES)


@once
def test_the_default_is_io_uring_where_the_kernel_allows_it(site, model):
    assert site.json("pull", model, engine="")["engine"] == WHAT_AUTO_TAKES


@once
@pytest.mark.parametrize(
    ("calls", "error"),
    [
        pytest.param(URING_CALLS, errno.ENOSYS, id="old-kernel"),
        pytest.param(URING_CALLS, errno.EPERM, id="switched-off"),
        pytest.param(["io_uring_setup"], errno.ENOMEM, id="no-memory-to-lock"),
        pytest.param(["io_uring_register"], errno.EINVAL, id="operations-unknown"),
        pytest.param(["io_uring_enter"], errno.EPERM, id="only-set-up"),
    ],
)
def test_auto_falls_back_to_threads_when_io_uring_is_refused(site, model, calls, error):
    refusal = answering(error, *calls)

    assert "io_uring" in site.run("pull", model, engine="uring", preexec_fn=refusal, code=2).err
    result = site.run("pull", model, "--json", preexec_fn=refusal)

    assert result.json["engine"] == "threads"
    assert "warning" not in result.err
    assert contents(site.pulled / "tiny") == contents(model)


@once
@pytest.mark.system
def test_auto_takes_threads_where_the_kernel_has_lustre(site, model, spare):
    known = write(spare / "filesystems", "nodev\tproc\nnodev\tlustre\n")
    script = 'mount --bind "$0" /proc/filesystems && exec "$@"'

    report = site.json("pull", model, wrapper=["unshare", "--mount", "sh", "-c", script, known])

    assert report["engine"] == "threads"


@once
@pytest.mark.parametrize("error", [errno.ENOSYS, errno.EPERM], ids=errno.errorcode.get)
def test_no_call_is_needed_that_an_old_kernel_or_container_refuses(site, run, error):
    newer = ("statx", "renameat2", "faccessat2", "openat2", "copy_file_range", "close_range")
    old = answering(error, *URING_CALLS, *newer)
    save = write_checkpoint(run, 1, PIECE + 2)
    expected = contents(save)
    pulled = site.pull(save)

    again = site.json("pull", save, preexec_fn=old)
    item = site.promote(save, "--move", preexec_fn=old)
    for command in ("rm", "restore", "verify"):
        site.run(command, item, preexec_fn=old)

    assert (again["path"], again["bytes_copied"]) == (str(pulled), 0)
    assert contents(item) == expected


@once
def test_the_thread_engine_needs_no_io_uring_and_no_lock(site, model):
    site.pull(model, engine="threads", wrapper=failing(site, "io_uring_setup,flock", "ENOSYS"))

    assert "INJECTED" not in (site.home / "trace").read_text()


@once
def test_io_uring_works_with_little_memory_to_lock(site, team):
    source = write_model(site.work / "large", 2 * PIECE)

    report = team.ann.json("pull", source, wrapper=["prlimit", f"--memlock={MIB}"])

    assert report["engine"] == WHAT_AUTO_TAKES
    assert contents(site.pulled / "large") == contents(source)


@once
@pytest.mark.parametrize("error", ["EINTR", "EAGAIN"])
def test_interrupted_reads_and_writes_are_tried_again(site, error):
    source = write_random(site.work / "data/large.dat", 2 * PIECE + 1).parent
    wrapper = failing(site, "pwrite64", f"{error}:when=1+2")
    item = site.pull(source, engine="threads", wrapper=wrapper)
    assert "INJECTED" in (site.home / "trace").read_text()

    wrapper = failing(site, "pread64", f"{error}:when=1+2", "-P", item / "large.dat")
    site.run("verify", item, engine="threads", wrapper=wrapper)

    assert "INJECTED" in (site.home / "trace").read_text()
    assert contents(item) == contents(source)


@once
def test_a_read_error_names_the_file_and_publishes_nothing(site):
    source = write_files(site.work / "data", "a.dat", "b.dat")
    wrapper = failing(site, "pread64", "EIO", "-P", source / "b.dat")

    result = site.run("pull", source, engine="threads", wrapper=wrapper, code=1)

    assert str(source / "b.dat") in result.err
    assert "Input/output error" in result.err
    assert names(site.pulled) == []


def test_a_large_file_is_read_and_written_with_direct_io(lustre):
    source = write_random(lustre.work / "data/large.dat", LONG_COPY_BYTES).parent

    process = lustre.start_midway("pull", source)

    for tier in (lustre.work, lustre.fast):
        assert any(flags & os.O_DIRECT for _, flags in open_below(process, tier)), tier
    # Lustre would refuse a read that has to wait for a lock.
    assert not any(flags & os.O_NONBLOCK for _, flags in open_below(process, lustre.work))


def test_a_file_system_may_refuse_direct_io(make_lustre):
    site = make_lustre(refuse_direct=True)
    source = write_model(site.work / "large", 2 * PIECE + 2)

    assert contents(site.pull(source, "--verify")) == contents(source)


def test_a_file_is_read_once_and_written_once(lustre):
    source = write_random(lustre.work / "data/large.dat", 3 * PIECE)
    lustre.imitation.reset_counts()

    copy = lustre.imitation.counts(lustre.pull(source.parent) / "large.dat")

    assert lustre.imitation.counts(source).bytes_read == 3 * PIECE
    assert (copy.bytes_written, copy.bytes_read) == (3 * PIECE, 0)


@once
@pytest.mark.parametrize(("flags", "least", "most"), [([], 4, 8), (["--jobs", "2"], 1, 2)])
def test_several_files_are_in_flight_but_no_more_than_jobs(site, flags, least, most):
    source = write_files(site.work / "data", *(f"{n}.dat" for n in range(8)), size=2 * PIECE)
    process = site.start_midway("pull", source, *flags)
    counts = []

    def has_enough_open():
        process.pause()
        counts.append(len({path for path, _ in open_below(process, source)}))
        process.resume()
        return len(counts) >= 10 and max(counts) >= least

    process.wait_until(has_enough_open, f"{least} files are open")

    assert max(counts) <= most


def test_one_cpu_one_job_and_few_descriptors_are_enough(site):
    source = write_files(site.work / "data", *(f"{n % 100}/{n}.dat" for n in range(200)))
    write_random(source / "large.dat", PIECE + 1)
    limits = ["prlimit", "--nofile=100", "taskset", "-c", str(min(os.sched_getaffinity(0)))]

    item = site.pull(source, wrapper=limits)

    assert contents(item) == contents(source)
    site.run("verify", item, "--jobs", "1", wrapper=limits)


@once
def test_bwlimit_is_not_exceeded(site):
    source = write_files(site.work / "data", "a.dat", "b.dat", size=3 * PIECE)
    start = time.monotonic()

    item = site.pull(source, *SLOWLY)

    # A lower bound, which no load can break: 24 MiB at 8 MiB/s, less one piece of head start.
    assert time.monotonic() - start >= 2.5
    assert contents(item) == contents(source)
