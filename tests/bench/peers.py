"""The other copy tools, each with the flags that suit the workload, and fio for the limit."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost
from bench.workloads import MIB, Workload

CP = "cp -r"
PARALLEL_CP = "parallel cp"
PARALLEL_DD = "64 dd"
RSYNC = "rsync"
RCLONE = "rclone"

# $1 and $2 are the source and the copy, $3 the processes at once, $4 the files of each.
_PARALLEL_CP = """cd "$1" && mkdir "$2" &&
find . -mindepth 1 -type d -print0 | (cd "$2" && xargs -0 -r -P "$3" mkdir -p) &&
find . -type f -print0 | xargs -0 -P "$3" -n "$4" cp --parents -t "$2" """
_SYNC_EACH = 'find "$1" -print0 | xargs -0 -P "$2" -n "$3" sync'
# $1 is the folder to make and $2 the processes at once. Five operands follow for each process.
_PARALLEL_DD = """mkdir -p "$1" && width=$2 && shift 2 && printf '%s\\0' "$@" |
xargs -0 -P "$width" -n 5 dd bs=16M iflag=direct,skip_bytes,count_bytes oflag=seek_bytes \\
conv=notrunc status=none"""

_DD_WIDTH = 64
_SLOW_WIDTH = 32
_FIO_DEPTH = 32  # Over all files, and for reads and writes each. With less, fio is slower.


def peers(workload: Workload, source: Path, copy: Path) -> dict[str, list[Command]]:
    """The commands by which each makes a durable copy. None is asked to hash what it copies."""
    if workload.into_memory:
        return {PARALLEL_DD: [_parallel_dd(workload, source, copy)]}
    cpus = len(os.sched_getaffinity(0))
    width = _SLOW_WIDTH if workload.on_imitation else 2 * cpus
    batch = str(max(1, workload.files // (2 * width)))
    rsync = ["--recursive", "--whole-file", "--inplace", "--checksum-choice=none"]
    rclone = ["--ignore-checksum", "--no-check-dest", "--local-no-set-modtime"]
    rclone += [f"--transfers={width}", f"--checkers={width}"]
    if workload.on_imitation:
        rclone += ["--multi-thread-cutoff=16M", "--multi-thread-streams=8"]
    fpsync = ["-n", str(width), "-f", batch, "-o", " ".join(rsync[1:])]
    copiers: dict[str, Command] = {
        CP: ["cp", "-r", source, copy],
        PARALLEL_CP: ["sh", "-c", _PARALLEL_CP, "sh", source, copy, str(width), batch],
        RSYNC: ["rsync", *rsync, f"{source}/", copy],
        RCLONE: ["rclone", "copy", "--quiet", *rclone, source, copy],
        "fpsync": ["fpsync", *fpsync, f"{source}/", f"{copy}/"],
    }
    if shutil.which("dcp") and shutil.which("mpiexec"):
        ranks = "8" if workload.on_imitation else str(cpus)
        direct = ["--direct"] if workload.file_bytes >= MIB else []
        copiers["dcp"] = ["mpiexec", "-n", ranks, "dcp", "--quiet", *direct, source, copy]
    # As on Lustre, syncfs commits nothing on the imitation.
    sync_each: Command = ["sh", "-c", _SYNC_EACH, "sh", copy, str(width), batch]
    sync: Command = sync_each if workload.on_imitation else ["sync", "--file-system", copy]
    return {name: [copier, sync] for name, copier in copiers.items()}


def fio(source: Path, copy: Path | None = None) -> Cost:
    """Reads the files under `source`, while it writes and syncs as many bytes under `copy`.

    The time is fio's own count, without its start-up.
    """
    files = sorted(source.rglob("*.dat"))
    words = ["fio", "--output-format=json", "--thread", "--direct=1", "--ioengine=libaio"]
    words += ["--bs=4M", f"--iodepth={max(1, _FIO_DEPTH // len(files))}", "--end_fsync=1"]
    for file in files:
        words += ["--name=read", "--rw=read", f"--filename={_for_fio(file)}"]
        if copy:
            copy.mkdir(exist_ok=True)
            words += ["--name=write", "--rw=write", f"--filename={_for_fio(copy / file.name)}"]
            words.append(f"--size={file.stat().st_size}")
    start = machine.busy_seconds()
    jobs = json.loads(subprocess.check_output(words))["jobs"]
    return Cost(
        wall_seconds=max(job["job_runtime"] for job in jobs) / 1000,
        cpu_seconds=sum(job["job_runtime"] * (job["usr_cpu"] + job["sys_cpu"]) for job in jobs)
        / 100_000,
        machine_cpu_seconds=machine.busy_seconds() - start,
        peak_mib=0,
    )


def _parallel_dd(workload: Workload, source: Path, copy: Path) -> Command:
    """Each process copies one stretch of a file. The files must lie in one folder."""
    (folder,) = source.iterdir()
    stretch = -(-workload.files * workload.file_bytes // (_DD_WIDTH * MIB)) * MIB
    operands = []
    for file in sorted(folder.iterdir()):
        for start in range(0, workload.file_bytes, stretch):
            operands += [f"if={file}", f"of={copy / folder.name / file.name}"]
            operands += [f"skip={start}", f"seek={start}", f"count={stretch}"]
    return ["sh", "-c", _PARALLEL_DD, "sh", copy / folder.name, str(_DD_WIDTH), *operands]


def _for_fio(path: Path) -> str:
    return str(path).replace(":", "\\:")
