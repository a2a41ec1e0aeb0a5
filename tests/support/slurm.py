"""Runs a real Slurm on this machine. Needs root, and Debian's packages in PACKAGES.

The calling thread moves to a network namespace of its own for the duration, so the daemons listen
on a private loopback, which every process that the test starts meanwhile shares, as any user.
"""

import ctypes
import os
import socket
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.process import Process
from support.waiting import PATIENCE_SECONDS, wait_until

PACKAGES = ("iproute2", "munge", "slurm-client", "slurmctld", "slurmd")
CLUSTER = "testbed"

_CLONE_NEWNET = 0x40000000
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# A node claims 8 CPUs and 4 GPUs whatever it has, so that several jobs can run at once.
_SETTINGS = """\
ClusterName={cluster}
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=256
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
NodeName=DEFAULT CPUs=8 RealMemory=4096 Gres=gpu:4
{nodes}
PartitionName=main Nodes=ALL Default=YES
PartitionName=hidden Nodes=ALL Hidden=YES
"""
_FIRST_PORT = 7001

# Takes a host name, pairs of paths for bind mounts, "--" and a command. The namespace must not keep
# another test's disk image mounted.
_AS_A_NODE = """\
hostname "$1"; shift
findmnt -rno TARGET -t xfs | grep /stage-e2e- | xargs -r umount --lazy || true
while [ "$1" != -- ]; do mount --bind "$2" "$1"; shift 2; done; shift
exec "$@"
"""

Mounts = Mapping[Path, Path]


@contextmanager
def slurm(*more_settings: str, nodes: Sequence[Mounts] = ()) -> Iterator[dict[str, str]]:
    """Gives the variables that sbatch, squeue, scancel and scontrol need; they are in /usr/bin.

    `more_settings` are lines for slurm.conf, such as "PrivateData=jobs". Jobs that are left at the
    end are cancelled.

    By default there is one node, "node", which is this machine as it is. `nodes` makes "node1",
    "node2" and so on, each with that host name, and seeing at each key of its mounts that key's
    value. They do not see what is mounted later.
    """
    wrappers = {f"node{n}": _as_a_node(f"node{n}", mounts) for n, mounts in enumerate(nodes, 1)}
    wrappers = wrappers or {"node": []}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        stack.enter_context(_private_network())
        variables = _configure(folder, list(wrappers), more_settings)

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
        for name, wrapper in wrappers.items():
            node = start(*wrapper, "slurmd", "-D", "-N", name)
        node.wait_until(lambda: ask("sinfo", "-hpmain", "-o%t") == "idle\n", "all nodes are idle")
        try:
            yield variables
        finally:
            ask("scancel", "--partition=main")
            ask("scancel", "--partition=hidden")
            wait_until(lambda: not ask("squeue", "--all", "--noheader"), "all jobs have ended")


def _as_a_node(name: str, mounts: Mounts) -> list[str]:
    paths = [str(path) for pair in mounts.items() for path in pair]
    return ["unshare", "--mount", "--uts", "sh", "-ec", _AS_A_NODE, "sh", name, *paths, "--"]


def _configure(folder: Path, names: list[str], more_settings: tuple[str, ...]) -> dict[str, str]:
    folder.chmod(0o755)
    (folder / "state").mkdir()
    (folder / "spool").mkdir()
    (folder / "spool").chmod(0o755)
    key = folder / "munge.key-file"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    for gpu in range(4):
        os.mknod(folder / f"gpu{gpu}", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
    (folder / "gres.conf").chmod(0o644)
    settings = folder / "slurm.conf"
    host = socket.gethostname().split(".")[0]
    nodes = "\n".join(
        f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port}"
        for port, name in enumerate(names, _FIRST_PORT)
    )
    text = _SETTINGS.format(cluster=CLUSTER, host=host, folder=folder, nodes=nodes)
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
