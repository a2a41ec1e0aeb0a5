"""Runs a real OpenSSH server on loopback. Needs root, and Debian's packages in PACKAGES.

Its accounts exist only in a mount namespace of its own, which shares all other files with the
machine. They are all ANN, in the group PROJECT, which is called GROUP there. The hosts are:

    login      an ordinary account with a shell
    mover      rsync and sftp only
    strict     the same, and rsync only as the far end of a transfer
    expired    `login`, with a certificate that has run out
    password   `login`, with no key, so that it asks for a password
    stranger   `login`, under a name whose host key is not known

Any other name leads to a closed port on loopback.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.process import Process
from support.site import ANN, PROJECT

PACKAGES = ("openssh-client", "openssh-server", "rsync")
GROUP = "project"
AS_ANN = ("/usr/bin/setpriv", f"--reuid={ANN.uid}", f"--regid={ANN.uid}", f"--groups={PROJECT}")

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_KEY_OWNER = 61999  # ssh minds who else can read a key only if it is the caller's own.

_SERVER_SETTINGS = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
PidFile none
AuthorizedKeysFile {folder}/key.pub
TrustedUserCAKeys {folder}/authority.pub
AllowUsers ann mover strict
StrictModes no
UsePAM no
MaxStartups 200
Subsystem sftp /usr/lib/openssh/sftp-server
Match User mover
  ForceCommand exec /usr/bin/python3 -IS {folder}/mover_shell.py any
Match User strict
  ForceCommand exec /usr/bin/python3 -IS {folder}/mover_shell.py server
"""

# The key exchange is the cheapest, since tests log in hundreds of times.
_CLIENT_SETTINGS = """\
Include {folder}/hosts/*
Host mover strict
  Port {port}
Host mover
  User mover
Host strict
  User strict
Host login expired password stranger
  Port {port}
Host stranger
  HostKeyAlias stranger
Host password
  PubkeyAuthentication no
Host expired
  IdentityFile {folder}/old
Host * !expired
  IdentityFile {folder}/key
Host *
  HostName 127.0.0.1
  Port 1
  User ann
  HostKeyAlias testbed
  IdentitiesOnly yes
  IdentityAgent none
  KexAlgorithms curve25519-sha256
  UserKnownHostsFile {folder}/known_hosts
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys no
"""

# $1 is the folder. sshd needs /run/sshd, which the machine may lack.
_START = """\
mount --bind "$1/passwd" /etc/passwd && mount --bind "$1/group" /etc/group &&
mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd &&
exec /usr/sbin/sshd -D -e -f "$1/sshd_config"
"""


@dataclass(frozen=True)
class Server:
    folder: Path
    port: int
    process: Process

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def environment(self) -> dict[str, str]:
        """A PATH whose ssh and sftp know this server's hosts, and no others."""
        return {"PATH": f"{self.folder}/bin:/usr/bin:/bin"}

    def inside(self, as_ann: bool = False) -> list[str]:
        """Words for root to put before a command, which then sees the server's accounts."""
        words = ["/usr/bin/nsenter", f"--mount=/proc/{self.process.pid}/ns/mnt", "--wd=."]
        return [*words, *AS_ANN] if as_ann else words

    @contextmanager
    def mounted(self, *words: str | Path) -> Iterator[None]:
        """Runs `mount WORDS` for the server alone. The last word is the mount point."""
        subprocess.run([*self.inside(), "mount", *words], check=True)
        try:
            yield
        finally:
            subprocess.run([*self.inside(), "umount", "--lazy", words[-1]], check=True)

    def add_host(self, name: str, *settings: str) -> None:
        """Another name for `login`, but for `settings`, which are lines of ssh_config."""
        lines = [f"Host {name}", *settings, f"Port {self.port}"]
        _write(self.folder / "hosts" / name, "".join(f"{line}\n" for line in lines))


@contextmanager
def sshd(more_settings: Sequence[str] = ()) -> Iterator[Server]:
    """`more_settings` are lines for sshd_config, such as "SetEnv PATH=/opt/bin:/usr/bin"."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sshd-")))
        folder.chmod(0o755)
        port = free_port()
        _make_keys(folder)
        _make_accounts(folder)
        _make_client(folder, port)
        settings = [*more_settings, _SERVER_SETTINGS.format(folder=folder, port=port)]
        _write(folder / "sshd_config", "\n".join(settings))
        command = ["unshare", "--mount", "sh", "-c", _START, "sh", str(folder)]
        process = Process(command, env={"PATH": _PATH}, cwd="/")
        stack.callback(process.close)
        process.wait_for_message("Server listening")
        yield Server(folder, port, process)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.write_text(text)
    path.chmod(mode)


def _make_keys(folder: Path) -> None:
    def keygen(*words: str) -> None:
        subprocess.run(["ssh-keygen", "-q", *words], cwd=folder, check=True)

    for name in ("host", "key", "old", "authority"):
        keygen("-t", "ed25519", "-N", "", "-f", name)
    keygen("-s", "authority", "-I", "ann", "-n", "ann", "-V", "-13h:-1h", "old.pub")
    for public in folder.glob("*.pub"):
        public.chmod(0o644)
    for name in ("key", "old"):
        os.chown(folder / name, _KEY_OWNER, PROJECT)
        (folder / name).chmod(0o640)
    _write(folder / "known_hosts", "testbed " + (folder / "host.pub").read_text())


def _make_accounts(folder: Path) -> None:
    home = folder / "home"
    home.mkdir()
    os.chown(home, ANN.uid, ANN.uid)
    names = ("ann", "mover", "strict")
    users = "".join(f"{name}:*:{ANN.uid}:{ANN.uid}::{home}:/bin/sh\n" for name in names)
    groups = f"ann:x:{ANN.uid}:\n{GROUP}:x:{PROJECT}:{','.join(names)}\n"
    _write(folder / "passwd", Path("/etc/passwd").read_text() + users)
    _write(folder / "group", Path("/etc/group").read_text() + groups)
    Path(shutil.copy(Path(__file__).with_name("mover_shell.py"), folder)).chmod(0o644)


def _make_client(folder: Path, port: int) -> None:
    # ssh finds its settings by the account's home, whatever $HOME says.
    for name in ("bin", "hosts"):
        (folder / name).mkdir()
        (folder / name).chmod(0o755)
    _write(folder / "ssh_config", _CLIENT_SETTINGS.format(folder=folder, port=port))
    for name in ("ssh", "sftp"):
        script = f'#!/bin/sh\nexec /usr/bin/{name} -F {folder}/ssh_config "$@"\n'
        _write(folder / "bin" / name, script, 0o755)
