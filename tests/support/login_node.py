"""The login node that the guides show, with a real shell each for Ann and Bob. Needs root.

The shells run in the mount namespace of an sshd, where temporary folders cover /home, /mnt and
/srv, and where the crontabs are private. So the paths in the guides are the real ones. The hosts in
HOSTS lead to that sshd on loopback.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from support.cron import Cron
from support.process import Process
from support.site import ANN, BOB, PROJECT
from support.sshd import sshd

USERS = {"ann": ANN, "bob": BOB}
HOSTS = {"workstation": "ann", "mover.example.org": "mover"}

_EXAMPLES = Path(__file__).parents[2] / "examples"
_END = "\x1e"

# $1 is the temporary folder, and $2 the program. Unlike some machines, the node has a sendmail.
_LAY_OUT = f"""\
cd "$1"
mkdir -p home srv mnt/venv/bin mnt/venv/share/doc/stage
cp "$2" mnt/venv/bin/stage
ln -s /usr/bin/python3 mnt/venv/bin/python
install -d -m 2770 -g {PROJECT} mnt/work mnt/fast srv/archive
install -d -m 1777 mnt/local srv/tmp
mkdir mnt/scratch
for user in ann bob; do install -d -m 700 -o $user -g $user home/$user mnt/scratch/$user; done
for folder in home mnt srv; do mount --bind $folder /$folder; done
mount -t tmpfs none /dev/shm
cp -a /usr/sbin sbin
ln -sf /bin/true sbin/sendmail
mount --bind sbin /usr/sbin
"""


class LoginNode:
    """`root` holds `home`, `mnt` and `srv`, as the test sees them."""

    def __init__(self, program: Path, root: Path, cleanup: ExitStack) -> None:
        self.root = root
        self._cleanup = cleanup
        self._server = cleanup.enter_context(sshd())
        self._shells: dict[str, tuple[Process, int]] = {}
        with (self._server.folder / "passwd").open("a") as accounts:
            accounts.write(f"bob:*:{BOB.uid}:{BOB.uid}::/home/bob:/bin/sh\n")
        groups = self._server.folder / "group"
        groups.write_text(groups.read_text().rstrip() + f",bob\nbob:x:{BOB.uid}:\n")
        for host, account in HOSTS.items():
            self._server.add_host(host, f"User {account}")
        Cron(self._server)
        lay_out = [*self._server.inside(), "sh", "-ec", _LAY_OUT, "sh", str(root), str(program)]
        subprocess.run(lay_out, check=True)
        shutil.copytree(
            _EXAMPLES,
            root / "mnt/venv/share/doc/stage/examples",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        subprocess.run(["chmod", "-R", "a+rX", root / "mnt/venv"], check=True)

    def type(self, user: str, command: str) -> tuple[int, str]:
        """Gives the exit code, and both outputs as a terminal would mix them."""
        if user not in self._shells:
            self._shells[user] = self._log_in(user)
        shell, keyboard = self._shells[user]
        seen = len(shell.err)
        os.write(keyboard, f'{{ {command}\n}} </dev/null >&2; echo "{_END}$?{_END}" >&2\n'.encode())
        shell.wait_until(lambda: shell.err[seen:].endswith(f"{_END}\n"), f"{command} has ended")
        output, code, _ = shell.err[seen:].split(_END)
        return int(code), output

    def run(self, user: str, script: str) -> str:
        """Runs commands that must all succeed, and leaves the user's shell as it was."""
        code, output = self.type(user, f"(set -e\n{script}\n)")
        assert code == 0, f"{script}\n{output}"
        return output

    def _log_in(self, user: str) -> tuple[Process, int]:
        uid = USERS[user].uid
        variables = {
            "PATH": f"/mnt/venv/bin:{self._server.environment['PATH']}",
            "HOME": f"/home/{user}",
            "USER": user,
            "WORK": "/mnt/work",
            "FAST": "/mnt/fast",
            "SCRATCH": f"/mnt/scratch/{user}",
            "TMPDIR": "/mnt/local",
            "SLURM_CONF": os.devnull,  # Without it, Slurm's commands would ask DNS for a cluster.
            "TZ": "UTC",
        }
        command = [*self._server.inside(), "unshare", "--uts", "sh", "-ec"]
        command += ['hostname login01; cd; exec "$@"', "sh"]
        command += ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={PROJECT}"]
        command += ["bash", "--norc", "-o", "pipefail"]
        read_end, keyboard = os.pipe()
        self._cleanup.callback(os.close, keyboard)
        shell = Process(command, env=variables, stdin=read_end, cwd="/", umask=0o022)
        self._cleanup.callback(shell.close)
        os.close(read_end)
        return shell, keyboard
