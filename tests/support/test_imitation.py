"""Proves that the imitation refuses what Lustre refuses, and is a sound file system otherwise."""

import ctypes
import errno
import fcntl
import mmap
import os
import stat
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.imitation import Counts, mount_imitation
from support.lfs import project_of, quota_of
from support.waiting import wait_until

pytestmark = pytest.mark.system

PAGE = mmap.PAGESIZE
MIB = 1 << 20
AT_FDCWD = -100
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
ANN, BOB, EVE, PROJECT = 61001, 61002, 61003, 61100


@pytest.fixture
def folder():
    """A folder that other users can enter, on tmpfs, which has ACLs and keeps atime."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def mount(folder):
    """Mounts an imitation with the given options, and with the tiers `work` and `fast`."""
    with ExitStack() as stack:

        def mount_with(**options):
            mounted = mount_imitation(folder / "backing", folder / "mount", **options)
            imitation = stack.enter_context(mounted)
            for tier in ("work", "fast"):
                (imitation.root / tier).mkdir()
            return imitation

        yield mount_with


@pytest.fixture
def lustre(mount):
    return mount()


@pytest.fixture
def work(lustre):
    return lustre.root / "work"


@pytest.fixture
def file(work):
    (work / "file").write_bytes(b"x" * (2 * PAGE + 1))
    return work / "file"


@contextmanager
def refused(code):
    with pytest.raises(OSError, match=os.strerror(code)):
        yield


@contextmanager
def opened(path, flags):
    descriptor = os.open(path, flags, 0o644)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def call_libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def run_as(user, script, cwd, groups=(PROJECT,)):
    command = ["sh", "-ec", script]
    return subprocess.run(command, cwd=cwd, user=user, group=user, extra_groups=groups).returncode


def test_rename_flags_are_invalid(work, file):
    (work / "other").touch()
    for name, flag in (("new", RENAME_NOREPLACE), ("other", RENAME_EXCHANGE)):
        with refused(errno.EINVAL):
            call_libc("renameat2", AT_FDCWD, bytes(file), AT_FDCWD, bytes(work / name), flag)


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_locks_are_not_implemented(file, lock):
    with opened(file, os.O_RDWR) as descriptor, refused(errno.ENOSYS):
        lock(descriptor, fcntl.LOCK_EX)


def test_localflock_excludes_nobody(mount):
    path = mount(localflock=True).root / "work/lock"
    with opened(path, os.O_CREAT | os.O_RDWR) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        assert subprocess.run(["flock", "--nonblock", path, "true"]).returncode == 0


def test_there_is_no_fallocate(file):
    with opened(file, os.O_RDWR) as descriptor, refused(errno.EOPNOTSUPP):
        call_libc("fallocate", descriptor, 0, ctypes.c_int64(0), ctypes.c_int64(MIB))


def test_there_is_no_tmpfile(work):
    with refused(errno.EOPNOTSUPP):
        os.open(work, os.O_TMPFILE | os.O_WRONLY)


def test_there_is_no_copy_file_range(work, file):
    with (
        opened(file, os.O_RDONLY) as source,
        opened(work / "copy", os.O_CREAT | os.O_WRONLY) as copy,
        refused(errno.EINVAL),
    ):
        os.copy_file_range(source, copy, PAGE)


@pytest.mark.parametrize("operation", [os.rename, os.link])
def test_names_cannot_leave_their_tier(lustre, work, file, operation):
    with refused(errno.EXDEV):
        operation(file, lustre.root / "fast/file")
    (work / "below").mkdir()
    inode = file.stat().st_ino
    operation(file, work / "below/file")
    assert (work / "below/file").stat().st_ino == inode
    assert (lustre.backing / "work/below/file").stat().st_ino == inode


def test_times_are_whole_seconds(file):
    status = file.stat()
    for nanoseconds in (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns):
        assert nanoseconds % 10**9 == 0
    os.utime(file, (1.5, 2.5))
    assert (file.stat().st_atime, file.stat().st_mtime) == (1, 2)


@pytest.mark.parametrize("transfer", [os.preadv, os.pwritev])
def test_direct_io_must_be_aligned(file, transfer):
    page = memoryview(mmap.mmap(-1, PAGE))
    with opened(file, os.O_RDWR | os.O_DIRECT) as descriptor:
        assert transfer(descriptor, [page], PAGE) == PAGE
        for buffer, offset in ((page, 512), (page[:512], 0)):
            with refused(errno.EINVAL):
                transfer(descriptor, [buffer], offset)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)
        assert transfer(descriptor, [page[:512]], 1) == 512


def test_direct_read_is_short_at_the_end(file):
    with opened(file, os.O_RDONLY | os.O_DIRECT) as descriptor:
        assert os.preadv(descriptor, [mmap.mmap(-1, 4 * MIB)], 0) == file.stat().st_size


def test_direct_io_can_be_refused(mount):
    path = mount(refuse_direct=True).root / "work/file"
    path.touch()
    with refused(errno.EINVAL):
        os.open(path, os.O_RDONLY | os.O_DIRECT)


def test_noatime_is_honoured(file):
    os.utime(file, (1, 2))
    with opened(file, os.O_RDONLY | os.O_NOATIME) as descriptor:
        os.read(descriptor, PAGE)
    assert file.stat().st_atime == 1
    file.read_bytes()
    assert file.stat().st_atime > 1


def test_holes_can_be_found(work):
    with opened(work / "sparse", os.O_CREAT | os.O_RDWR) as descriptor:
        os.pwrite(descriptor, b"x", 8 * MIB)
        assert os.lseek(descriptor, 0, os.SEEK_DATA) == 8 * MIB


def test_a_long_listing_is_whole(lustre, work):
    names = {f"{number:0100}" for number in range(2000)}
    for name in names:
        (lustre.backing / "work" / name).touch()
    assert sorted(os.listdir(work)) == sorted(names)


def test_changing_a_symlink_leaves_its_target_alone(work, file):
    link = work / "link"
    link.symlink_to(file.name)
    os.lchown(link, ANN, PROJECT)
    os.utime(link, (1, 2), follow_symlinks=False)
    assert os.readlink(link) == file.name
    assert (link.lstat().st_uid, link.lstat().st_mtime) == (ANN, 2)
    assert file.stat().st_uid == 0


def test_an_open_file_outlives_its_name(work, file):
    with opened(file, os.O_RDWR) as descriptor:
        file.unlink()
        os.pwrite(descriptor, b"new", 0)
        os.ftruncate(descriptor, 4)
        os.fchmod(descriptor, 0o400)
        assert os.pread(descriptor, PAGE, 0) == b"newx"
        assert os.fstat(descriptor).st_nlink == 0
        assert os.listdir(work) == []


@pytest.mark.parametrize("flags", [os.O_RDONLY, os.O_PATH])
def test_an_open_folder_follows_a_rename(work, flags):
    (work / "draft").mkdir()
    with opened(work / "draft", flags) as descriptor:
        (work / "draft").rename(work / "item")
        (work / "draft").mkdir()
        os.mkdir("old", dir_fd=descriptor)
        os.rename("old", "new", src_dir_fd=descriptor, dst_dir_fd=descriptor)
        assert os.listdir(work / "item") == ["new"]
        os.rmdir("new", dir_fd=descriptor)
        (work / "item").rmdir()
        assert os.fstat(descriptor).st_nlink == 0


def test_quota_at_write(lustre, file):
    lustre.exceed_quota("write", after_bytes=PAGE)
    with opened(file, os.O_WRONLY) as descriptor:
        assert os.write(descriptor, bytes(PAGE)) == PAGE
        with refused(errno.EDQUOT):
            os.write(descriptor, b"x")
        lustre.lift_quota()
        assert os.write(descriptor, b"x") == 1


def test_quota_at_fsync(lustre, file):
    lustre.exceed_quota("fsync")
    with opened(file, os.O_WRONLY) as descriptor:
        os.write(descriptor, b"x")
        with refused(errno.EDQUOT):
            os.fsync(descriptor)


def test_quota_at_close_spares_readers(lustre, file):
    lustre.exceed_quota("close")
    descriptor = os.open(file, os.O_WRONLY)
    os.write(descriptor, b"y")
    with refused(errno.EDQUOT):
        os.close(descriptor)
    assert file.read_bytes().startswith(b"yx")


def test_a_full_quota_stops_one_tier_from_growing(lustre, work, file):
    lustre.exceed_quota("create", tier="work")
    for grow in ((work / "new").touch, (work / "new").mkdir, lambda: file.write_bytes(b"x")):
        with refused(errno.EDQUOT):
            grow()
    file.unlink()
    assert (lustre.root / "fast/new").write_bytes(b"x") == 1


def test_counts_follow_a_file_to_its_new_name(lustre, work):
    with opened(work / "draft", os.O_CREAT | os.O_WRONLY) as descriptor:
        os.write(descriptor, b"12345")
        os.fsync(descriptor)
    os.link(work / "draft", work / "item")
    os.unlink(work / "draft")
    with opened(work, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)
    assert lustre.counts_under(work) == {
        work: Counts(fsyncs=1),
        work / "item": Counts(bytes_written=5, fsyncs=1),
    }


def test_the_page_cache_hides_no_reader(lustre, work, file):
    size = len(file.read_bytes())
    lustre.reset_counts()
    file.read_bytes()
    assert lustre.counts(file) == Counts(bytes_read=size)
    file.unlink()
    assert lustre.total(work) == Counts()
    assert lustre.total() == Counts(bytes_read=size)


def test_files_take_the_callers_identity_and_umask(work):
    os.chown(work, 0, PROJECT)
    work.chmod(0o2770)
    assert run_as(ANN, "umask 027; mkdir below; echo secret >below/file", work) == 0
    for name, mode in (("below", 0o2750), ("below/file", 0o640)):
        status = (work / name).stat()
        assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (ANN, PROJECT, mode)
    assert run_as(BOB, "grep -q secret below/file", work) == 0
    assert run_as(BOB, "touch below/other", work) != 0
    assert run_as(EVE, "cat below/file", work, groups=()) != 0


def test_a_read_only_file_can_be_written_by_its_creator(work):
    os.chown(work, ANN, ANN)
    assert run_as(ANN, "umask 277; echo text >file", work) == 0
    assert (work / "file").read_text() == "text\n"
    assert run_as(ANN, "echo more >>file", work) != 0


def test_a_default_acl_overrides_the_umask(work):
    os.chown(work, ANN, ANN)
    subprocess.run(["setfacl", "-m", f"d:u:{EVE}:r,d:o::-", work], check=True)
    assert run_as(ANN, "umask 077; echo text >file", work) == 0
    assert run_as(EVE, "cat file", work) == 0
    assert run_as(BOB, "cat file", work) != 0


def test_requests_are_slow_but_served_together(mount):
    writers, seconds = 64, 0.2
    path = mount(request_seconds=seconds / 20, mib_seconds=seconds * MIB / PAGE).root / "work/file"
    page = mmap.mmap(-1, PAGE)
    with (
        opened(path, os.O_CREAT | os.O_WRONLY | os.O_DIRECT) as descriptor,
        ThreadPoolExecutor(writers) as pool,
    ):
        start = time.monotonic()
        os.ftruncate(descriptor, writers * PAGE)
        assert time.monotonic() - start >= seconds / 20

        start = time.monotonic()
        list(pool.map(lambda number: os.pwrite(descriptor, page, number * PAGE), range(writers)))
        assert seconds <= time.monotonic() - start < seconds * writers / 10


def test_hundreds_of_reads_are_served_at_once(mount):
    readers = 320
    lustre = mount(mib_seconds=2 * MIB / PAGE)
    (lustre.backing / "work/file").write_bytes(bytes(PAGE))
    with (
        opened(lustre.root / "work/file", os.O_RDONLY | os.O_DIRECT) as descriptor,
        ThreadPoolExecutor(readers) as pool,
    ):
        list(pool.map(lambda _: os.preadv(descriptor, [mmap.mmap(-1, PAGE)], 0), range(readers)))
    assert 300 <= lustre.traffic().most_reads_at_once <= readers


def test_statfs_is_counted_and_can_be_slow(mount):
    lustre = mount(statfs_seconds=0.05)
    lustre.reset_counts()
    start = time.monotonic()
    os.statvfs(lustre.root)
    assert time.monotonic() - start >= 0.05
    assert lustre.traffic().statfs_requests == 1


def test_a_layout_is_inherited_and_a_file_keeps_its_own(work, file):
    os.setxattr(work, "lustre.lov", b"wide")
    (work / "below").mkdir()
    (work / "below/new").touch()
    for path in (file, work / "below/new"):
        os.setxattr(path, "lustre.lov", b"too late")
    assert os.getxattr(work / "below/new", "lustre.lov") == b"wide"
    assert os.listxattr(work / "below") == ["lustre.lov"]
    with refused(errno.ENODATA):
        os.getxattr(file, "lustre.lov")


def test_only_a_file_can_be_renamed_into_another_project(lustre, work, file):
    own = work / "own"
    for folder in (own, work / "folder"):
        folder.mkdir()
    lustre.set_project(work, 1)
    lustre.set_project(own, 2)
    with refused(errno.EXDEV):
        (work / "folder").rename(own / "folder")
    with refused(errno.EXDEV):
        os.link(file, own / "file")
    file.rename(own / "file")
    (own / "draft").mkdir()
    (own / "draft").rename(own / "item")
    assert project_of(lustre.root) == (0, False)
    assert project_of(own / "item") == (2, True)
    assert project_of(own / "file") == (2, False)
    assert quota_of(1, work) == [0, 0, 2, 0]
    assert quota_of(2, work) == [3 * PAGE, 0, 3, 0]


def test_a_project_has_limits_and_frees_its_room_late(lustre, work, file):
    lustre.set_project(work, 1)
    lustre.limit_project(1, max_bytes=4 * PAGE, max_files=3, freeing_seconds=3600)
    with refused(errno.EDQUOT):
        (work / "other").write_bytes(bytes(2 * PAGE))
    file.unlink()
    with refused(errno.EDQUOT):
        file.touch()
    assert quota_of(1, work) == [3 * PAGE, 4 * PAGE, 3, 3]
    lustre.limit_project(1, max_files=3, freeing_seconds=0.1)
    (work / "other").unlink()
    wait_until(lambda: os.statvfs(work).f_ffree == 1, "the room is free")
    file.touch()


def test_statfs_in_a_project_shows_its_limit_and_no_excess(lustre, work, file):
    lustre.set_project(work, 1)
    lustre.limit_project(1, max_bytes=PAGE, max_files=5)
    usage = os.statvfs(file)
    assert (usage.f_blocks * usage.f_frsize, usage.f_bavail) == (PAGE, 0)
    assert (usage.f_files, usage.f_ffree) == (5, 3)
    assert os.statvfs(lustre.root).f_blocks == os.statvfs(lustre.backing).f_blocks


def test_a_hollow_fallocate_reserves_nothing_and_doubles_what_is_written(mount):
    lustre = mount(hollow_fallocate=True)
    work = lustre.root / "work"
    lustre.set_project(work, 1)
    lustre.limit_project(1, max_bytes=3 * PAGE)
    with opened(work / "file", os.O_CREAT | os.O_WRONLY) as descriptor:
        os.posix_fallocate(descriptor, 0, MIB)
        assert os.fstat(descriptor).st_size == MIB
        with refused(errno.EDQUOT):
            os.write(descriptor, bytes(2 * PAGE))
    assert (work / "plain").write_bytes(bytes(3 * PAGE)) == 3 * PAGE


def test_wide_inode_numbers_are_cut_for_ring_workers_alone(mount):
    work = mount(wide_inodes=True).root / "work"

    def numbers_seen_by(name):
        Path("/proc/thread-self/comm").write_text(name)
        return {work.stat().st_ino for _ in range(20)}

    with ThreadPoolExecutor(1) as thread:
        (wide,), seen = thread.map(numbers_seen_by, ["ordinary", "iou-wrk-1"])
    assert wide >= 1 << 32
    assert seen == {wide, wide % (1 << 32)}
    assert [entry.inode() for entry in os.scandir(work.parent) if entry.name == "work"] == [wide]


def test_the_mount_ends_despite_an_error_and_an_open_file(folder):
    root = folder / "mount"
    with ExitStack() as stack:
        with pytest.raises(ZeroDivisionError), mount_imitation(folder / "backing", root):  # noqa: PT012
            stack.enter_context(opened(root, os.O_RDONLY))
            raise ZeroDivisionError
        assert str(root) not in Path("/proc/self/mountinfo").read_text()
