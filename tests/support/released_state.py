"""What a released program stored, as a small ext4 image in tests/samples. Needs root.

Records hold absolute paths, host names, inodes and ctimes, so the sample is a file system, and is
always mounted at ROOT on the host NODE. All in it that can expire had already done so when it was
made, so it means the same on any later day. To add the sample of a release, run in tests/:

    python3 -m support.released_state COMMIT PROGRAM
"""

import ctypes
import lzma
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.lifecycle import age_leases, age_trash, write_program
from support.samples import write, write_checkpoint, write_model, write_torch_zip
from support.site import ANN, PROJECT, Site, Word
from support.trees import age

SAMPLES = Path(__file__).parents[1] / "samples"
ROOT = Path("/srv")
NODE = "login01"
CRONTAB = ROOT / "bin/table/crontab"

_NAMESPACES = {"mnt": 0x20000, "uts": 0x4000000}
_PAST_THE_PURGE_DAYS = 45
_FAKE_CRONTAB = f"""\
[ "$1" = -l ] || exec cat >{CRONTAB}
cat {CRONTAB} 2>/dev/null || {{ echo "no crontab for ann" >&2; exit 1; }}"""


class SampleSite(Site):
    """Its `crontab` keeps the table in CRONTAB, and its `ssh` reaches nothing."""

    def environment(self) -> dict[str, Word]:
        return super().environment() | {"PATH": f"{ROOT}/bin:/usr/bin:/bin"}

    def train(self, run: Path, *steps: int, seed: int = 0, days: float = 0) -> None:
        """Saves at `steps`. Each log has the earlier hundreds too, with losses by `seed`."""
        for step in steps:
            logged = (*range(100, step, 100), step)
            log = [{"step": at, "loss": 1 + seed + 1 / at} for at in logged]
            save = write_checkpoint(run, step, 16, seed=seed, log_history=log)
            for state in (*save.glob("*.pt*"), *save.glob("*.bin")):
                write_torch_zip(state, 4, seed=seed + step)
            age(save, days)
        self.own(run)


@contextmanager
def released_site(commit: str, program: Path) -> Iterator[SampleSite]:
    """Ann's site as that release left it, with `program` installed in its place."""
    with tempfile.NamedTemporaryFile() as image:
        Path(image.name).write_bytes(lzma.decompress(_sample(commit).read_bytes()))
        with _mounted(Path(image.name), program) as site:
            yield site


def _sample(commit: str) -> Path:
    return SAMPLES / f"state-{commit}.ext4.xz"


@contextmanager
def _own_namespaces() -> Iterator[None]:
    """Meanwhile, this thread and its children have their own mounts and host name."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result != 0:
            raise OSError(ctypes.get_errno(), "cannot change namespaces")

    with ExitStack() as undo:
        undo.callback(os.chdir, Path.cwd())
        for name, flag in _NAMESPACES.items():
            usual = os.open(f"/proc/thread-self/ns/{name}", os.O_RDONLY)
            undo.callback(os.close, usual)
            check(libc.unshare(flag))
            undo.callback(lambda fd: check(libc.setns(fd, 0)), usual)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        socket.sethostname(NODE)
        yield


@contextmanager
def _mounted(image: Path, program: Path) -> Iterator[SampleSite]:
    with _own_namespaces(), ExitStack() as cleanup:
        subprocess.run(["mount", "-o", "loop", image, ROOT], check=True)
        unmount = ["umount", "--recursive", "--lazy", str(ROOT)]
        cleanup.callback(lambda: subprocess.run(unmount, check=True))
        installed = write(ROOT / "bin/stage", "")
        subprocess.run(["mount", "--bind", program, installed], check=True)
        yield SampleSite(installed, "auto", ROOT, None, cleanup, ANN)


def _store_items(site: SampleSite) -> None:
    def model(folder: Path, seed: int) -> Path:
        return site.own(write_model(folder, 16, seed=seed))

    models = site.own(write(site.work / "models/README", "").parent)
    for seed, name in enumerate(("base", "base", "pinned", "spare", "removed")):
        site.pull(model(models / name, seed))
    site.run("pin", site.pulled / "pinned")
    age_leases(site.fast, 2)
    site.promote(model(site.scratch / "export", 9), "--as", "chat-v1", "--to", "work:models")


def _store_runs(site: SampleSite) -> None:
    runs, old = site.scratch / "runs", _PAST_THE_PURGE_DAYS
    site.train(runs / "ft", 100, 200, 300, 400, seed=1000, days=old + 1)
    site.run("pin", runs / "ft/checkpoint-100")
    site.train(runs / "purged", 100, 200, seed=2000, days=old + 1)
    site.train(runs / "forgotten", 500, seed=3000, days=old + 1)
    site.train(runs / "exempt", 100, 200, 300, seed=4000, days=old)
    site.train(runs / "rolled-back", 300, seed=5000, days=old + 1)
    site.train(runs / "rolled-back", 200, seed=5000, days=old)
    age(write(site.scratch / "results/scores.csv", "mmlu,0.61\n"), old)
    site.own(site.scratch)
    site.latest(runs / "rolled-back", "--order", "time")
    age_leases(site.scratch, 2)
    site.run("track", runs, "--keep-last", "2")
    site.run("track", runs / "exempt")
    site.run("track", site.scratch / "results")

    # In a tier with no purge, which could explain an absent save.
    site.train(site.work / "runs/shared", 100, 200, seed=6000, days=1)
    site.train(site.work / "runs/moved", 100, seed=7000, days=1)
    site.own(site.work / "runs")
    site.run("pin", site.work / "runs/shared/checkpoint-100")
    site.run("track", site.work / "runs/shared", "--keep-last", "1")
    site.promote(site.work / "runs/moved", "--move")
    site.run("sweep")

    shutil.rmtree(runs / "purged")
    shutil.rmtree(runs / "forgotten")
    site.run("forget", runs / "forgotten")
    site.train(runs / "forgotten", 100, 200, seed=8000, days=old)
    site.run("sweep")
    site.run("rm", site.pulled / "removed")
    for tier in (site.scratch, site.fast):
        age_trash(site, tier, 4)


def _store_draft(site: SampleSite) -> None:
    for part in range(20):
        write(site.work / f"models/large/{part}.dat", bytes([part]) * 16384)
    pull = site.start("pull", site.own(site.work / "models/large"), "--bwlimit=32K", "--jobs=1")
    pull.wait_until(lambda: site.synced_pieces() > 0, "a piece is synced")
    pull.send(signal.SIGTERM)
    pull.wait(75)


def _make_sample(commit: str, program: Path) -> None:
    with tempfile.NamedTemporaryFile() as image:
        options = "-q -b 1024 -I 256 -N 2048 -m 0 -O none,extent,filetype,ext_attr,extra_isize"
        subprocess.run(["mkfs.ext4", *options.split(), image.name, "8M"], check=True)
        with _mounted(Path(image.name), program) as site:
            for tier in (site.work, site.fast):
                os.chown(tier, 0, PROJECT)
                tier.chmod(0o2770)
            write_program(ROOT / "bin/crontab", _FAKE_CRONTAB)
            write_program(ROOT / "bin/ssh", "exit 255")
            site.own(write(CRONTAB, "0 0 1 1 * echo Ann's own\n").parent)
            _store_items(site)
            _store_runs(site)
            site.run("schedule", "install", "--with", "cron", "--at", "02:30", engine="")
            _store_draft(site)
            subprocess.run(["mount", "-o", "remount,ro", ROOT], check=True)
        _sample(commit).write_bytes(lzma.compress(Path(image.name).read_bytes(), preset=9))


if __name__ == "__main__":
    os.umask(0o022)
    _make_sample(sys.argv[1], Path(sys.argv[2]))
