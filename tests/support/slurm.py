"""Runs a real Slurm of one node. Needs root, and Debian's packages in PACKAGES.

The calling thread moves to a network namespace of its own for the duration, so the daemons listen
on a private loopback, which every process that the test starts meanwhile shares, as any user.
"""

import ctypes
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.process import Process
from support.waiting import PATIENCE_SECONDS, wait_until

PACKAGES = ("iproute2", "munge", "slurm-client", "slurmctld", "slurmd")
CLUSTER = "testbed"

_CLONE_NEWNET = 0x40000000
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# The node claims 8 CPUs whatever it has, so that several jobs can run at once.
_SETTINGS = """\
ClusterName={cluster}
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=main Nodes=node Default=YES
PartitionName=hidden Nodes=node Hidden=YES
"""


@contextmanager
def slurm(*more_settings: str) -> Iterator[dict[str, str]]:
    """Gives the variables that sbatch, squeue, scancel and scontrol need; they are in /usr/bin.

    `more_settings` are lines for slurm.conf, such as "PrivateData=jobs". Jobs that are left at the
    end are cancelled.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        stack.enter_context(_private_network())
        variables = _configure(folder, more_settings)

        def start(*command: str) -> Process:
            daemon = Process(command, env=variables | {"PATH": _PATH}, cwd=folder)
            stack.callback(daemon.close)
            return daemon

        def ask(*command: str) -> str:
            return subprocess.run(
                command,
                env=variables | {"PATH": _PATH},
                capture_output=True,
                text=True,
                timeout=PATIENCE_SECONDS,
            ).stdout

        files = ("key-file", "pid-file", "seed-file", "socket")
        munge = start(
            "munged", "--foreground", "--force", *(f"--{n}={folder}/munge.{n}" for n in files)
        )
        munge.wait_until((folder / "munge.socket").exists, "munged listens")
        controller = start("slurmctld", "-D", "-i")
        controller.wait_until(lambda: "UP" in ask("scontrol", "ping"), "slurmctld answers")
        node = start("slurmd", "-D", "-N", "node")
        node.wait_until(lambda: ask("sinfo", "-hpmain", "-o%t") == "idle\n", "the node is idle")
        try:
            yield variables
        finally:
            ask("scancel", "--partition=main")
            ask("scancel", "--partition=hidden")
            wait_until(lambda: not ask("squeue", "--all", "--noheader"), "all jobs have ended")


def _configure(folder: Path, more_settings: tuple[str, ...]) -> dict[str, str]:
    folder.chmod(0o755)
    (folder / "state").mkdir()
    (folder / "spool").mkdir()
    (folder / "spool").chmod(0o755)
    key = folder / "munge.key-file"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    settings = folder / "slurm.conf"
    host = socket.gethostname().split(".")[0]
    text = _SETTINGS.format(cluster=CLUSTER, host=host, folder=folder)
    settings.write_text(text + "".join(f"{line}\n" for line in more_settings))
    settings.chmod(0o644)
    return {"SLURM_CONF": str(settings)}


@contextmanager
def _private_network() -> Iterator[None]:
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net", "rb") as before:
        if libc.unshare(_CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        try:
            # Slurm resolves no address at all unless the machine has one besides 127.0.0.1.
            for words in ("link set lo up", "address add 127.0.0.2/8 dev lo"):
                subprocess.run(["ip", *words.split()], env={"PATH": _PATH}, check=True)
            yield
        finally:
            if libc.setns(before.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "cannot return to the first network namespace")
