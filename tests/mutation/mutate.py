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
MOST_SECONDS = 3600  # For one command. A hang ends the run; it does not count as a test's failure.

# What `stage bench` writes is thrown away.
MUTATED = r"(core/(?!bench/)|daemon/).*\.cc"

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
    r"(?P<statement>(?:return )?(?:[\w.>-]|\([^;{\n]*?\)(?=[.-]))*?"
    r"\b(?:sync|sync_(?!or_)\w+|make_durable)\([^;\n]*\);)",
    re.MULTILINE,
)

SKIP = "if (!is_mutant({})) "
PASS = "is_mutant({}) ? true : "


@dataclass(frozen=True)
class Check:
    """A part of the proof that something else stands in for what is deleted."""

    file: str
    start: str  # Of a statement to SKIP, or of a condition to PASS.
    tests: str = "*TheLastCopy*"  # For GoogleTest, or else for pytest.
    switch: str = SKIP


BUDGETS, MOVES = "tests/e2e/test_budgets.py::test_", "tests/e2e/test_move.py::test_"
FAR_MOVES = "tests/remotes/test_faults.py::test_d3_"
FAR_TICK = "tests/remotes/test_faults.py::test_no_far_file_is_read_within_the_second_of_its_listing"
PROOF, MOVE_PROOF = "core/removal/copy_proof.cc", "core/removal/move_proof.cc"
TICK_WAIT = ("core/items/tree_state.cc", "context.scheduler.sleep_for(")
REMOVE = "core/removal/remove.cc"
LAST_COPY_CHECKS = [
    Check(PROOF, "if (!is_lasting_copy(context, join(now_at"),
    Check(PROOF, "has_all_of(ours, theirs, reading)", switch=PASS),
    Check(PROOF, "if (other->stamp ==", BUDGETS + "d1_a_hard_link_is_no_copy"),
    Check(
        PROOF,
        "is_lasting(context, path) &&",
        BUDGETS + "d2_a_copy_that_does_not_last_is_no_copy",
        PASS,
    ),
    Check(REMOVE, "if (const auto* proof = std::get_if<CopyProof>"),
    Check(REMOVE, "if (proof_ != nullptr) proof_->confirm("),
    Check("core/lifecycle/pruning.cc", "if (!is_there) throw StalePlanError"),
    Check(*TICK_WAIT, "AFreshSave.*"),
    Check(*TICK_WAIT, FAR_TICK),
    Check(
        "core/lifecycle/clearing.cc",
        "if (entry.fate == TrashState::kDropped && is_missed(",
        "tests/e2e/test_retention.py::"
        "test_a_dropped_save_outstays_its_term_while_the_run_has_no_whole_one",
    ),
    Check(
        "core/lifecycle/rescue.cc",
        'throw StalePlanError(older.path(), "no later copy',
        "tests/e2e/test_rescue.py::"
        "test_d3_an_earlier_rescue_of_results_gives_way_only_to_a_whole_later_one",
    ),
    Check(
        "core/commands/promote.cc",
        "Mover(context_, source).check_destinations(",
        MOVES + "the_source_stays_unless_a_whole_copy_lasts",
    ),
    Check(
        REMOVE,
        "if (what_.state &&",
        "tests/e2e/test_trash.py::test_d3_a_checkpoint_returns_if_it_is_written_to_on_its_way_out",
    ),
    Check(MOVE_PROOF, "moved->check_original("),
    Check("core/transfer/local_folder.cc", "if (item.header().id != header().id"),
    Check(
        "core/remotes/remote_item.cc",
        "if (!is_as_read)",
        FAR_MOVES + "a_move_is_undone_if_the_far_copy_changes_after_it_was_read",
    ),
    Check(
        MOVE_PROOF,
        "if (!differences.identical()",
        FAR_MOVES + "a_save_that_changes_while_its_far_copy_is_read_stays",
    ),
]

# The quickest first. Those of pytest are tried only for the files whose work they cover.
GOOGLE_TESTS = [
    "OtherWrites*:OtherSyncs*:*GoesOnlyOnce*:*Syncs.Leave*:*Syncs.Follow*",
    "*WriteOrder*:JournalOrder*:AKill*:ManyFiles*:*TrashedMembers.*PowerCut*",
    "*Syncs.That*-*/pull_large:*/resume",
]
TASKS_TEST = "tests/e2e/test_nodes.py::test_the_names_that_lead_to_a_tasks_journal_are_synced"
PYTESTS = {
    "core/remotes/": "tests/remotes/test_syncs.py",
    "core/tiers/fitness.cc": "tests/e2e/test_unfit_storage.py",
    "core/nodes/": TASKS_TEST,
    "core/transfer/draft.cc": TASKS_TEST,
}


@dataclass(frozen=True)
class Mutant:
    number: int
    file: str
    line: str
    tests: list[str]  # One of them must fail.


def switches_in(file: str, text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Where each goes, its text with a place for the mutant's number, and its tests."""
    pytests = sorted({tests for start, tests in PYTESTS.items() if file.startswith(start)})
    for match in SYNC.finditer(text):
        yield match.start("statement"), SKIP, pytests + GOOGLE_TESTS
    for check in LAST_COPY_CHECKS:
        if check.file == file:
            yield text.index(check.start), check.switch, [check.tests]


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
        if re.fullmatch(MUTATED, file):
            text = original = content.decode()
            for at, switch, tests in sorted(switches_in(file, original), reverse=True):
                number = original.count("\n", 0, at)
                line = f"{number + 1}: {original.splitlines()[number].strip()}"
                mutants.append(Mutant(len(mutants) + 1, file, line, tests))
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
    program = str(COPY / "build/tests/stage_tests")
    commands = [
        [sys.executable, "-m", "pytest", "-x", tests]
        if tests.startswith("tests/")
        else [program, "--gtest_fail_fast", f"--gtest_filter={tests}"]
        for tests in mutant.tests
    ]
    with tempfile.TemporaryDirectory() as folder:
        variables["STAGE_PROGRAM"] = str(program_with(mutant, Path(folder)))
        for command in commands:
            result = subprocess.run(
                command,
                cwd=ROOT,
                env=variables,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=MOST_SECONDS,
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
    all_tests = sorted({tests for mutant in mutants for tests in mutant.tests})
    unchanged = [Mutant(0, "", "", [tests]) for tests in all_tests]
    # The tests mostly wait for the file system's clock to tick.
    with ThreadPoolExecutor(4 * len(os.sched_getaffinity(0))) as pool:
        if failure := next(filter(None, pool.map(first_failure, unchanged)), None):
            sys.exit(f"{failure} fails with nothing taken out")
        failures = pool.map(first_failure, mutants)
        for mutant, failure in zip(mutants, failures, strict=True):
            print(f"{mutant.file}:{mutant.line}\n    {failure or 'NO TEST FAILS'}", flush=True)
            survivors += failure is None
    print(f"{len(mutants) - survivors} of {len(mutants)} mutants fail a test")
    return 1 if survivors or not mutants else 0


if __name__ == "__main__":
    sys.exit(main())
