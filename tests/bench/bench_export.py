"""Times `promote --safetensors` beside the frameworks' converters and `stage copy`.

Each command starts with cold caches, ends when its result is durable, and may open 256 files. The
cases are DCP checkpoints with Adam's moments, cut into rows for 8 and for 1,024 ranks; one huge
tensor that is cut into columns; and ZeRO-3 on two ranks. Exits 1 if a target is missed.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench import machine
from bench.measure import Command, Cost, measure
from bench.options import option_parser, positive
from bench.report import LEGEND, Summary, markdown, print_verdicts, summarise
from bench.rounds import interleave
from frameworks.worker import quiet_variables

CASES = ("dcp-8", "dcp-1024", "huge-8", "huge-1024", "zero3")
EXPORT, TO_BF16, COPY, CONVERTER = "export", "export to bf16", "stage copy", "converter"
PEAK_MIB_MAX = 512
DIGESTS: dict[str, str] = {}  # Of the export of each model, as first seen.


class Site:
    def __init__(self, root: Path) -> None:
        self.root, self.work = root, root / "work"
        self.python, self.stage = os.environ["STAGE_FRAMEWORKS_PYTHON"], os.environ["STAGE_PROGRAM"]
        tiers = {name: root / name.lower() for name in ("HOME", "WORK", "SCRATCH")}
        for tier in tiers.values():
            tier.mkdir()
        self.environment = quiet_variables(str(root)) | {k: str(v) for k, v in tiers.items()}
        self.environment["PATH"] = f"{Path(self.python).parent}:{os.environ['PATH']}"

    def run(self, *command: str | Path) -> str:
        return subprocess.check_output(command, env=self.environment, text=True).strip()

    def trial(self, command: Command) -> Cost:
        shutil.rmtree(self.work)
        self.work.mkdir()
        machine.make_cold(self.root)
        return measure([["prlimit", "--nofile=256", *command]], self.environment)

    def converter(self, case: str, save: Path) -> Command:
        """It may use every CPU, and is followed by a sync."""
        command: Command = ["-m", "torch.distributed.checkpoint.format_utils", "dcp_to_torch", save]
        if case == "zero3":
            command = [save.parent / "zero_to_fp32.py", "--safe_serialization", save.parent]
        script = 'unset OMP_NUM_THREADS MKL_NUM_THREADS; "$@" 2>&1 && sync -f "$WORK"'
        return ["sh", "-c", script, "sh", self.python, *command, self.work / "converted"]

    def compare(self, case: str, options: argparse.Namespace) -> tuple[int, dict[str, Summary]]:
        save = self.root / "scratch/run" / ("global_step1" if case == "zero3" else "step-1")
        maker = Path(__file__).with_name("export_checkpoints.py")
        self.run(self.python, maker, save, str(options.width), case)
        export: Command = [self.stage, "promote", save, "--safetensors", "--quiet"]
        weights = self.root / "scratch/model.safetensors"
        Path(self.run(*export), weights.name).rename(weights)
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha1").hexdigest()
        if DIGESTS.setdefault(case.split("-", maxsplit=1)[0], digest) != digest:
            raise RuntimeError(f"{case} gives other bytes than the same model on other ranks")
        commands = {EXPORT: export}
        if case in ("dcp-8", "zero3"):
            commands[TO_BF16] = [*export, "--dtype", "bf16"]
            commands[COPY] = [self.stage, "copy", weights, self.work / "copy", "--quiet"]
            commands[CONVERTER] = self.converter(case, save)
        trials = {tool: partial(self.trial, command) for tool, command in commands.items()}
        costs = interleave(trials, options.rounds)
        return weights.stat().st_size, {tool: summarise(some) for tool, some in costs.items()}


def verdicts_on(results: dict[str, dict[str, Summary]]) -> dict[str, bool]:
    verdicts = {}
    for case, tools in results.items():
        ours = tools[EXPORT].wall.median
        peak = max(one.peak_mib for tool, one in tools.items() if tool in (EXPORT, TO_BF16))
        verdicts[f"{case}: under {PEAK_MIB_MAX} MiB: {peak:.0f} MiB"] = peak < PEAK_MIB_MAX
        if CONVERTER in tools:
            lead, share = (tools[tool].wall.median / ours for tool in (CONVERTER, COPY))
            target = f"{case}: 3x the converter's speed, or 80% of a copy's"
            verdicts[f"{target}: {lead:.1f}x, {share:.0%}"] = lead >= 3 or share >= 0.8
        if case.endswith("-1024") and (few := results.get(case.replace("-1024", "-8"))):
            ratio = ours / few[EXPORT].wall.median
            verdicts[f"{case}: at most twice the time of 8 ranks: {ratio:.2f}x"] = ratio <= 2
    return verdicts


def main() -> int:
    parser = option_parser("export", __doc__, rounds=2)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    parser.add_argument("--width", type=positive, default=2048, help="default: 2048, for 2 GB")
    options = parser.parse_args()
    print(f"{machine.describe(options.dir)}; cold by {machine.cooling()}.")
    print(f"Rounds: {options.rounds}, after one that is discarded. {LEGEND}", flush=True)
    rows = [["Checkpoint", "Weights GB", "Command", "Wall s", "CPU s", "Peak MiB"]]
    results = {}
    for case in options.cases:
        with tempfile.TemporaryDirectory(dir=options.dir) as root:
            size, results[case] = Site(Path(root).resolve()).compare(case, options)
        for tool, one in results[case].items():
            costs = [str(one.wall), str(one.cpu), f"{one.peak_mib:.0f}"]
            rows.append([case, f"{size / 1e9:.2f}", tool, *costs])
    print(f"\n{markdown(rows)}")
    return 0 if print_verdicts(verdicts_on(results)) else 1


if __name__ == "__main__":
    sys.exit(main())
