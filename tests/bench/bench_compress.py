"""Packs real models in memory beside ZipNN and zstd on one core, then pulls one over a slow link.

Exits 1 if a target is missed. The pull needs root.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost, measure
from bench.options import option_parser
from bench.report import LEGEND, Figure, figure, markdown, print_verdicts, summarise, table
from bench.rounds import interleave
from support.imitation import mount_imitation

HERE = Path(__file__).parent
LINK_MIB_PER_SECOND = 100
POINTS_ALLOWED = 0.1

# Freed memory stays with the process, so that ZipNN's outputs are warm after the first round.
# Its threads must share the one arena that can be told so.
KEEP_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
}


@dataclass(frozen=True)
class Data:
    name: str
    what: str
    zipnn_dtype: str
    speedup: float | None  # The target. Without one, the size must be below ZipNN's.


DATA = [
    Data("bf16", "SmolLM2-135M-Instruct", "bfloat16", 1.5),
    Data("fp32", "GPT-2", "float32", 1.5),
    Data("fp16", "GPT-2, cast", "float16", 1.25),
    Data("checkpoint", "GPT-2 with Adam's state", "float32", None),
]


@dataclass(frozen=True)
class Round:
    stored_bytes: float
    pack_seconds: float
    unpack_seconds: float

    def __str__(self) -> str:
        return f"{self.pack_seconds:.3f} s and {self.unpack_seconds:.3f} s"


@dataclass(frozen=True)
class Result:
    percent: float
    pack: Figure  # GB of originals a CPU second.
    unpack: Figure


def on_one_core(*command: str | Path) -> list[str | Path]:
    return ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *command]


@contextmanager
def server(*command: str | Path) -> Iterator[Callable[[], Round]]:
    with subprocess.Popen(
        on_one_core(*command),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | KEEP_MEMORY,
    ) as process:

        def ask() -> Round:
            assert process.stdout is not None
            print(file=process.stdin, flush=True)
            return Round(*map(float, process.stdout.readline().split()))

        yield ask


def zstd(level: int, files: list[Path]) -> Result:
    """By its own benchmark, which keeps the best of at least one pass."""
    command = on_one_core("zstd", f"-b{level}", "-i0", "-q", "-B4M", *files)
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    found = re.search(r"(\d+) \(.*\) +([\d.]+) MB/s +([\d.]+) MB/s", output.stdout + output.stderr)
    assert found, output
    stored, pack, unpack = map(float, found.groups())
    return Result(100 * stored / total_bytes(files), Figure(pack / 1e3, 0), Figure(unpack / 1e3, 0))


def total_bytes(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def in_memory(data: Data, folder: Path, rounds: int) -> dict[str, Result]:
    files = sorted((folder / data.name).iterdir())
    size = total_bytes(files)
    python = os.environ["STAGE_FRAMEWORKS_PYTHON"]
    with (
        server(os.environ["STAGE_CODEC_SPEED"], *files) as stage,
        server(python, HERE / "zipnn_speed.py", data.zipnn_dtype, *files) as zipnn,
    ):
        measured = interleave({"stage": stage, "ZipNN": zipnn}, rounds)
    results = {
        tool: Result(
            100 * its[0].stored_bytes / size,
            figure([size / one.pack_seconds / 1e9 for one in its]),
            figure([size / one.unpack_seconds / 1e9 for one in its]),
        )
        for tool, its in measured.items()
    }
    return results | {f"zstd -{level}": zstd(level, files) for level in (1, 3)}


def verdicts(data: Data, stage: Result, zipnn: Result) -> dict[str, bool]:
    size = f"{data.name}, size against ZipNN's: {stage.percent - zipnn.percent:+.3f} points"
    if data.speedup is None:
        return {size: stage.percent < zipnn.percent}
    speeds = {"packing": (stage.pack, zipnn.pack), "unpacking": (stage.unpack, zipnn.unpack)}
    return {size: stage.percent <= zipnn.percent + POINTS_ALLOWED} | {
        f"{data.name}, {way} at least {data.speedup}x as fast: {ours.against(theirs)}": (
            ours.median >= data.speedup * theirs.median
        )
        for way, (ours, theirs) in speeds.items()
    }


def compare_pulls(model: Path, work: Path, rounds: int) -> dict[str, bool]:
    stage = os.environ["STAGE_PROGRAM"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(work), "FAST": str(work / "fast")}

    def pull(source: Path) -> Cost:
        (work / "fast").mkdir()
        machine.make_cold(source)
        command: Command = [stage, "pull", source, "--as", "model", "--quiet"]
        cost = measure([command], environment)
        copy = work / "fast/pretrained_models/model"
        subprocess.run(["diff", "-rq", "--exclude=.stage", model, copy], check=True)
        shutil.rmtree(work / "fast")
        return cost

    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as backing,
        mount_imitation(
            Path(backing), work / "slow", request_seconds=0.001, mib_per_second=LINK_MIB_PER_SECOND
        ) as slow,
    ):
        forms = {"plain": "none", "packed": "tensor"}
        for name, form in forms.items():
            copy: Command = [stage, "copy", model, f"{backing}/{name}", f"--compress={form}"]
            subprocess.run(copy, env=environment, capture_output=True, check=True)
        costs = interleave({name: partial(pull, slow.root / name) for name in forms}, rounds)
    summaries = {name: summarise(its) for name, its in costs.items()}
    print(f"\nA pull of bf16 from an imitation at {LINK_MIB_PER_SECOND} MiB/s\n")
    print(table(summaries, "plain"))
    packed, plain = summaries["packed"].wall, summaries["plain"].wall
    is_faster = packed.median < plain.median and not packed.ties_with(plain)
    return {f"a packed pull is faster than a plain one: {packed.against(plain)}": is_faster}


def main() -> int:
    parser = option_parser("compress", __doc__)
    names = [data.name for data in DATA]
    parser.add_argument("--only", nargs="+", choices=[*names, "pull"], default=[*names, "pull"])
    options = parser.parse_args()
    if "pull" in options.only and os.geteuid() != 0:
        parser.error("the pull needs root; leave it out with --only")
    models = Path(os.environ["STAGE_REAL_MODELS"])
    print(f"{machine.describe(options.dir)}.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}\n", flush=True)
    rows = [["Data", "Tool", "Size %", "Pack GB/s", "Unpack GB/s"]]
    targets: dict[str, bool] = {}
    for data in (data for data in DATA if data.name in options.only):
        results = in_memory(data, models, options.rounds)
        for tool, result in results.items():
            title = f"{data.name}: {data.what}" if tool == "stage" else ""
            rows.append(
                [title, tool, f"{result.percent:.2f}", str(result.pack), str(result.unpack)]
            )
        targets |= verdicts(data, results["stage"], results["ZipNN"])
    print(markdown(rows), flush=True)
    if "pull" in options.only:
        with tempfile.TemporaryDirectory(dir=options.dir.resolve()) as work:
            targets |= compare_pulls(models / "bf16", Path(work), options.rounds)
    return 0 if print_verdicts(targets) else 1


if __name__ == "__main__":
    sys.exit(main())
