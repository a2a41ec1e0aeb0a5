"""What a command costs follows its own work, and not what else the site holds.

These tests count metadata calls on the thread engine, where strace sees them all. None measures
time. `scripts/bench calls` makes the same counts at full size.
"""

import pytest

from bench import calls
from support.lifecycle import age_leases, write_data, write_program
from support.sanitized import SANITIZER
from support.trees import names

OTHERS = 30
FURTHER_CALLS_MAX = 20  # This is less than one call for each of the others.
# With any network or FUSE mount on the machine, such as another test's, a command also finds out
# where the user's state lies.
CALLS_BESIDE_A_MOUNT = 2


@pytest.fixture
def new_site(program, cleanup):
    """Makes a site, by default in memory, where hundreds of commands take little time."""
    return lambda *parent: cleanup.enter_context(calls.new_site(program, *parent))


@pytest.mark.skipif(SANITIZER is not None, reason="a sanitizer makes calls of its own")
@pytest.mark.parametrize(
    ("variables", "limit"),
    [
        pytest.param({}, calls.IDLE_PULL_MAX, id="outside-a-job"),
        pytest.param(calls.in_job(7), calls.IDLE_PULL_IN_A_JOB_MAX, id="in-a-job"),
    ],
)
def test_a_pull_of_six_unchanged_files_makes_few_calls(new_site, spare, variables, limit):
    assert calls.idle_pull(new_site(spare.parent), variables) <= limit + CALLS_BESIDE_A_MOUNT


@pytest.fixture(scope="module")
def alone(program):
    """The calls of each command on a site that holds nothing else."""
    with calls.new_site(program) as site:
        return calls.work_on_one_thing(site, "mine")


@pytest.mark.slow
@pytest.mark.parametrize(
    "crowd", ["promoted-items", "leases-on-one", "a-lease-on-each", "tracked-runs"]
)
def test_work_on_one_thing_costs_about_the_same_beside_many_others(new_site, alone, crowd):
    site = new_site()
    calls.CROWDS[crowd](site, OTHERS)

    crowded = calls.work_on_one_thing(site, "mine")

    allowed = {
        command: min(calls.BESIDE_MANY_MAX * count, count + FURTHER_CALLS_MAX)
        for command, count in alone.items()
    }
    dearer = [
        f"{command}: {alone[command]} calls alone, {count} beside {OTHERS}"
        for command, count in crowded.items()
        if count > allowed[command]
    ]
    assert not dearer, "\n".join(dearer)


@pytest.mark.slow
@pytest.mark.parametrize("has_budget", [False, True], ids=["no-budget", "budget"])
@pytest.mark.parametrize("command", calls.WORK_ON_MANY)
def test_a_further_checkpoint_costs_no_more_in_a_long_run(new_site, command, has_budget):
    """It compares differences, since at these sizes the fixed cost would hide a square."""
    few, some, many = sizes = 2, 8, 32
    count = {n: calls.WORK_ON_MANY[command](new_site(), n, has_budget=has_budget) for n in sizes}

    early = (count[some] - count[few]) / (some - few)
    late = (count[many] - count[some]) / (many - some)
    assert late <= 1.05 * early, f"calls by the number of checkpoints: {count}"


def test_an_eviction_costs_about_the_same_beside_many_leases_on_another_item(new_site):
    def count_beside(leases):
        site = new_site()
        calls.add_pulled_items(site, 3)
        calls.add_leases(site, leases)
        site.configure(tiers={"fast": {"max_files": 1}})
        count = calls.count_calls(site, "sweep")
        assert names(site.pulled) == ["popular"]
        return count

    assert count_beside(2 * OTHERS) <= count_beside(OTHERS) + FURTHER_CALLS_MAX


# None of the jobs is known any more. Slurm calls that an error only if it is asked about one job.
FORGETFUL_SQUEUE = """echo "$*" >>"$HOME/questions"
case "$*" in
  *--jobs=*[0-9],[0-9]*) ;;
  *--jobs=*) echo "slurm_load_jobs error: Invalid job id specified" >&2; exit 1 ;;
esac"""


def test_an_eviction_does_not_run_squeue_for_each_ended_lease(new_site):
    site = new_site()
    calls.add_leases(site, 12)
    age_leases(site.fast, days=2)
    write_program(site.home / "bin/squeue", FORGETFUL_SQUEUE)
    site.configure(tiers={"fast": {"max_files": 1}})

    calls.run(site, "pull", write_data(site.work / "new"), env=calls.in_job(1000))

    assert names(site.pulled) == ["new"]
    assert 1 <= len((site.home / "questions").read_text().splitlines()) <= 3
