"""The only program of an account that has no shell: it starts rsync or sftp, and refuses the rest.

usage: mover_shell.py any | server

With `server`, rsync may only be the far end of a transfer, and cannot copy by itself.
"""

import os
import shlex
import sys


def main() -> None:
    words = shlex.split(os.environ.get("SSH_ORIGINAL_COMMAND", ""))
    is_rsync = words[:1] == ["rsync"] and (sys.argv[1] == "any" or words[1:2] == ["--server"])
    if not is_rsync and words != ["/usr/lib/openssh/sftp-server"]:
        sys.exit("This account is restricted to rsync and sftp.")
    os.execvpe(words[0], words, {"PATH": "/usr/bin"})


if __name__ == "__main__":
    main()
