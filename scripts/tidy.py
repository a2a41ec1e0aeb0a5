"""Runs clang-tidy on the units that are, or include, the given files, and remembers passes.

A pass holds while the unit, its headers, its flags, its configuration and clang-tidy are the same.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    command: str


def read_units(build: Path) -> list[Unit]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return [
        Unit(Path(entry["file"]).resolve(), Path(entry["directory"]), entry["command"])
        for entry in entries
    ]


@functools.cache
def inputs_of(unit: Unit) -> frozenset[Path]:
    """The source and every header that it includes, as the compiler finds them."""
    words = shlex.split(unit.command)
    output = words.index("-o")
    words[output : output + 2] = ["-M"]
    rule = subprocess.run(words, cwd=unit.directory, stdout=subprocess.PIPE, text=True, check=True)
    names = shlex.split(rule.stdout.replace("\\\n", " "))[1:]
    return frozenset(real_path(unit.directory / name) for name in names)


@functools.cache
def real_path(path: Path) -> Path:
    return path.resolve()


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Tidy:
    def __init__(self, program: str, build: Path, cache: Path) -> None:
        self._command = [program, "--quiet", "--experimental-custom-checks", "-p", str(build)]
        self._version = subprocess.check_output([program, "--version"], text=True)
        self._cache = cache
        cache.mkdir(parents=True, exist_ok=True)

    def passes(self, unit: Unit) -> bool:
        record = self._cache / self._key_of(unit)
        if record.exists():
            return True
        result = subprocess.run([*self._command, unit.source], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, end="", flush=True)
            return False
        record.touch()
        return True

    def _key_of(self, unit: Unit) -> str:
        """Leaves out where the checkout lies, so that all clones share their passes."""
        configs = (folder / ".clang-tidy" for folder in unit.source.parents)
        files = inputs_of(unit) | {config for config in configs if config.exists()}
        facts = [self._version, *self._command, unit.command]
        facts += [f"{path} {digest_of(path)}" for path in files]
        portable = sorted(fact.replace(str(ROOT), "") for fact in facts)
        return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="the clang-tidy to run")
    parser.add_argument("--build", type=Path, required=True, help="holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are kept")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()

    tidy = Tidy(options.program, options.build, options.cache)
    files = {path.resolve() for path in options.files}
    units = read_units(options.build)
    if all(path.suffix == ".cc" for path in files):
        units = [unit for unit in units if unit.source in files]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        unused = files.difference(*pool.map(inputs_of, units))
        chosen = [unit for unit in units if files & inputs_of(unit)]
        passed = sum(pool.map(tidy.passes, chosen))

    for path in sorted(unused):
        print(f"{path}: error: no target of the build compiles or includes this file")
    print(f"{passed} of {len(chosen)} units pass")
    return 0 if passed == len(chosen) and not unused else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"failed: {shlex.join(error.cmd)}")
