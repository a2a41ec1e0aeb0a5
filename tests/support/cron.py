"""Gives an sshd's accounts a real cron, whose tables are its own and not the machine's."""

import subprocess
import time
from contextlib import closing
from pathlib import Path

from support.process import Process, children_of
from support.sshd import Server
from support.waiting import wait_until

_SPOOL = "/var/spool/cron/crontabs"
_PRIVATE_SPOOL = f"""\
mount -t tmpfs -o mode=755 none /var/spool/cron
install -d -g crontab -m 1730 {_SPOOL}
"""

# $1 is the folder. The daemon sees none of the machine's jobs, and has a sendmail that writes to a
# file. Its time zone is odd by some seconds, so that it is now $2 seconds after midnight there.
_START = """\
cp /usr/sbin/cron "$1/cron"
for folder in /run /etc/cron.d /usr/sbin; do mount -t tmpfs -o mode=755 none $folder; done
mount --bind "$1/crontab" /etc/crontab
printf '#!/bin/sh\\ncat >>%s/mail\\n' "$1" >/usr/sbin/sendmail && chmod 755 /usr/sbin/sendmail
ahead=$((($2 - $(date +%s) % 86400 + 86400) % 86400))
TZ=ODD-$(date -u -d @$ahead +%T) exec "$1/cron" -f
"""


class Cron:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._folder = server.folder / "cron"
        self._folder.mkdir()
        self._folder.chmod(0o755)
        subprocess.run([*server.inside(), "sh", "-ec", _PRIVATE_SPOOL], check=True)
        self._table = Path(f"/proc/{server.process.pid}/root{_SPOOL}/ann")
        (self._folder / "mail").write_text("")
        (self._folder / "mail").chmod(0o666)

    @property
    def table(self) -> bytes | None:
        """Ann's, as it is stored, without the three lines that Debian puts first."""
        return self._table.read_bytes().split(b"\n", 3)[3] if self._table.exists() else None

    @property
    def mail(self) -> str:
        return (self._folder / "mail").read_text(errors="replace")

    def set_table(self, table: bytes) -> None:
        subprocess.run([*self._server.inside(as_ann=True), "crontab", "-"], input=table, check=True)

    def live_through(self, hour: int, minute: int) -> None:
        """Runs the daemon from just before that time, until the jobs that it started have ended."""
        for lead_seconds in (2, 10, 50):  # On a busy machine it may start too late.
            if self._fires(hour, minute, lead_seconds):
                return
        raise TimeoutError("cron started no job")

    def _fires(self, hour: int, minute: int, lead_seconds: int) -> bool:
        fired = self._folder / "fired"
        fired.unlink(missing_ok=True)
        (self._folder / "crontab").write_text(
            f"{minute} {hour} * * * root sleep 1; touch {fired}\n"
        )
        (self._folder / "crontab").chmod(0o644)
        clock = (hour * 60 + minute) * 60 - lead_seconds
        namespaces = ["unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]
        command = [*self._server.inside(), *namespaces, "sh", "-ec", _START, "sh"]
        with closing(Process([*command, str(self._folder), str(clock)])) as daemon:
            deadline = time.monotonic() + lead_seconds + 10
            daemon.wait_until(lambda: fired.exists() or time.monotonic() > deadline, "it fires")
            if fired.exists():
                (cron,) = children_of(daemon.pid)
                wait_until(lambda: not children_of(cron), "cron's jobs have ended")
        return fired.exists()
