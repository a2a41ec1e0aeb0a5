"""Stands in for scrontab, which Debian's Slurm leaves out. Usage: FOLDER (-l | -r | -)

It follows scrontab(1) of Slurm 22.05, and has its messages. Each entry becomes a job of the real
Slurm, with its #SCRON options, but the job does not recur. Only daily times are understood.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any


def slurm(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=script, capture_output=True, text=True)


def cancel(entries: list[Any]) -> None:
    for entry in entries:
        slurm("scancel", entry["job"])


def submit(lines: list[str]) -> list[Any]:
    """All entries, or none."""
    entries: list[Any] = []
    variables: dict[str, str] = {}
    own_lines: list[int] = []
    for number, line in enumerate(lines):
        if assignment := re.fullmatch(r"\s*(\w+)\s*=\s*(.*)", line):
            variables[f"${assignment[1]}"] = assignment[2]
        elif line.startswith("#SCRON"):
            own_lines.append(number)
        elif line.strip() and not line.startswith("#"):
            minute, hour, _, _, _, command = line.split(" ", 5)
            for name, value in variables.items():
                command = command.replace(name, value)
            options = [lines[at].replace("#SCRON", "#SBATCH", 1) for at in own_lines]
            options.append(f"#SBATCH --begin={hour:0>2}:{minute:0>2}")
            script = "\n".join(["#!/bin/sh", *options, command])
            result = slurm("sbatch", "--parsable", "--export=SLURM_CONF", script=script)
            if result.returncode != 0:
                cancel(entries)
                print(f"There was an issue with the job submission on lines {number}")
                sys.exit(1)
            entries.append({"job": result.stdout.strip(), "lines": [*own_lines, number]})
            own_lines = []
    return entries


def main(folder: str, action: str) -> None:
    path = Path(folder) / "scrontab.json"
    stored = json.loads(path.read_text()) if path.exists() else {"lines": [], "entries": []}
    if action == "-":
        lines = sys.stdin.read().splitlines()
        path.write_text(json.dumps({"lines": lines, "entries": submit(lines)}))
        cancel(stored["entries"])
    elif action == "-r":
        path.unlink(missing_ok=True)
        cancel(stored["entries"])
    elif not path.exists():
        print("no crontab for you")
        sys.exit(1)
    else:
        cancelled = slurm("squeue", "-h", "--states=CANCELLED", "-o%i").stdout.split()
        disabled = {
            at for one in stored["entries"] if one["job"] in cancelled for at in one["lines"]
        }
        for number, line in enumerate(stored["lines"]):
            print("#DISABLED: " * (number in disabled) + line)


if __name__ == "__main__":
    main(*sys.argv[1:])
