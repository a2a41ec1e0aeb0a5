"""Takes each sync and each last-copy check out of the program in turn, and expects a test to fail.

The source is copied with all mutants in it, each behind a switch, so that it is built only once.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build/mutants"

SWITCH = """#ifndef STAGE_HAS_SWITCH
#define STAGE_HAS_SWITCH
#include <cstdlib>
static bool is_mutant(int number) {
  static const char* volatile built_in = "STAGE_MUTANT=000";
  const char* chosen = std::getenv("STAGE_MUTANT");
  return std::atoi(chosen != nullptr ? chosen : built_in + sizeof("STAGE_MUTANT")) == number;
}
#endif
"""

# A statement that syncs, from the start of its line, its block or the body of its `if`.
SYNC = re.compile(
    r"(?:^ +|\{ |\) )"
    r"(?P<statement>(?:[\w.>-]|\([^;{\n]*?\)(?=[.-]))*?"
    r"\b(?:sync|sync_file_system|sync_\w*names?|sync_name_of|sync_folders|sync_files|make_durable)\([^;\n]*\);)",
    re.MULTILINE,
)

# Each is a statement of the check that a copy stands in for what is deleted.
LAST_COPY_CHECKS = {
    "core/space/copies.cc": ["if (!is_lasting_copy(context, original, copy))"],
    "core/space/space.cc": [
        "secure_copy(context_, join(entry",
        "secure_copy(context_, join(now_at",
    ],
    "core/lifecycle/pruning.cc": ["if (!is_there) throw Doubt"],
    "core/runs/move.cc": ["if (!Item::open(context_, copy.item).inspect("],
}
# The comparison that they rest on, which its mutant always passes.
COMPARISON = ("core/space/copies.cc", "has_all_of(ours, theirs)")

# The quickest first. Those of pytest are tried only for the files whose work they cover.
GOOGLE_TESTS = [
    "OtherWrites*:OtherSyncs*:*GoesOnlyOnce*:*Syncs.Leave*:*Syncs.Follow*",
    "*WriteOrder*:JournalOrder*:AKill*",
    "*Syncs.That*-*/pull_large:*/resume",
]
LAST_COPY_TESTS = "*TheLastCopy*"
TASKS_TEST = "tests/e2e/test_nodes.py::test_the_names_that_lead_to_a_tasks_journal_are_synced"
PYTESTS = {
    "core/remotes/": "tests/remotes/test_syncs.py",
    "core/places/fitness.cc": "tests/e2e/test_unfit_storage.py",
    "core/nodes/": TASKS_TEST,
    "core/transfer/draft.cc": TASKS_TEST,
}


@dataclass(frozen=True)
class Mutant:
    number: int
    file: str
    line: str
    is_sync: bool = True


def switches_in(file: str, text: str) -> Iterator[tuple[int, str]]:
    """Where each goes, and its text, with a place for the mutant's number."""
    for match in SYNC.finditer(text):
        yield match.start("statement"), "if (!is_mutant({})) "
    for check in LAST_COPY_CHECKS.get(file, []):
        yield text.index(check), "if (!is_mutant({})) "
    if file == COMPARISON[0]:
        yield text.index(COMPARISON[1]), "is_mutant({}) || "


def copy_with_mutants() -> list[Mutant]:
    mutants: list[Mutant] = []
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    files = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    for stale in COPY.rglob("*.cc"):
        name = str(stale.relative_to(COPY))
        if name not in files and not name.startswith("build/"):
            stale.unlink()
    for file in files:
        content = (ROOT / file).read_bytes()
        if file.startswith(("core/", "daemon/")) and file.endswith(".cc"):
            text = original = content.decode()
            syncs = {match.start("statement") for match in SYNC.finditer(text)}
            for at, switch in sorted(switches_in(file, original), reverse=True):
                number = original.count("\n", 0, at)
                line = f"{number + 1}: {original.splitlines()[number].strip()}"
                mutants.append(Mutant(len(mutants) + 1, file, line, at in syncs))
                text = text[:at] + switch.format(len(mutants)) + text[at:]
            content = content if text == original else (SWITCH + text).encode()
        target = COPY / file
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            target.chmod((ROOT / file).stat().st_mode)
    return mutants


def first_failure(mutant: Mutant) -> str | None:
    """The name of a test that fails with this mutant. Number 0 changes nothing."""
    variables = os.environ | {"STAGE_MUTANT": str(mutant.number), "STAGE_LONG": "1"}
    pytests = {
        tests
        for start, tests in PYTESTS.items()
        if mutant.file.startswith(start) or mutant.number == 0
    }
    filters = GOOGLE_TESTS + [LAST_COPY_TESTS] * (mutant.number == 0)
    if not mutant.is_sync:
        filters = [LAST_COPY_TESTS]
    program = str(COPY / "build/tests/stage_tests")
    commands = [[sys.executable, "-m", "pytest", "-x", tests] for tests in sorted(pytests)]
    commands += [[program, "--gtest_fail_fast", f"--gtest_filter={one}"] for one in filters]
    with tempfile.TemporaryDirectory() as folder:
        variables["STAGE_PROGRAM"] = str(program_with(mutant, Path(folder)))
        for command in commands:
            result = subprocess.run(
                command, cwd=ROOT, env=variables, capture_output=True, text=True, errors="replace"
            )
            if result.returncode != 0:
                failed = re.search(r"^(?:\[  FAILED  \]|FAILED) ([^\s,]+)", result.stdout, re.M)
                assert failed, f"{command} broke down:\n{result.stdout[-2000:]}{result.stderr}"
                return failed[1]
    return None


def program_with(mutant: Mutant, folder: Path) -> Path:
    """The tests of pytest pass on no variable, so the mutant's number is written into the file."""
    program = folder / "stage"
    chosen = f"STAGE_MUTANT={mutant.number:03}".encode()
    program.write_bytes((COPY / "build/stage").read_bytes().replace(b"STAGE_MUTANT=000", chosen))
    program.chmod(0o755)
    return program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for FILE:LINE")
    only = re.compile(parser.parse_args().only)
    mutants = [one for one in copy_with_mutants() if only.search(f"{one.file}:{one.line}")]
    subprocess.run([COPY / "scripts/build", "--tests", "--strict"], check=True)
    survivors = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = pool.map(first_failure, [Mutant(0, "", ""), *mutants])
        if failure := next(failures):
            sys.exit(f"{failure} fails with nothing taken out")
        for mutant, failure in zip(mutants, failures, strict=True):
            print(f"{mutant.file}:{mutant.line}\n    {failure or 'NO TEST FAILS'}", flush=True)
            survivors += failure is None
    print(f"{len(mutants) - survivors} of {len(mutants)} mutants fail a test")
    return 1 if survivors or not mutants else 0


if __name__ == "__main__":
    sys.exit(main())
