"""What a release stored keeps its meaning. support/released_state.py says what the sample holds."""

import shutil

import pytest

from support.lifecycle import DUE_DAYS, actions, age_leases, age_trash, steps_in, sweep, trash
from support.released_state import CRONTAB, released_site
from support.samples import write, write_model
from support.trees import age, contents, names, total_bytes

pytestmark = pytest.mark.system

# Seeds of the sample's runs, with which a trainer continues their logs.
FT, PURGED, EXEMPT, SHARED, SUCCESSOR = 1000, 2000, 4000, 6000, 8000


@pytest.fixture(params=["b57c19c"])
def old(request, program):
    with released_site(request.param, program) as site:
        yield site


@pytest.fixture
def runs(old):
    return old.scratch / "runs"


def held(folder):
    """What the items under `folder` hold, without their own records."""
    return {name: what for name, what in contents(folder).items() if "/.stage" not in name}


def changes(site):
    """Sweeps, and gives what that did besides reading items and emptying the trash."""
    return [step for step in sweep(site) if step[0] not in ("verify", "empty")]


def sweep_for_good(site):
    """Sweeps until all that the rules drop has left the trash."""
    for _ in range(2):
        site.run("sweep")
        for tier in (site.scratch, site.work):
            age_trash(site, tier, 4)


def test_a_sweep_finds_nothing_to_rescue_or_drop(old, runs):
    before = contents(runs), held(old.promoted)
    for _ in range(2):
        assert changes(old) == []
    assert (contents(runs), held(old.promoted)) == before
    assert old.json("status")["at_risk"] == []


def test_items_are_listed_whole_and_served_where_they_were(old):
    listed = old.json("ls")["items"]
    assert [item["state"] for item in listed] == ["complete"] * 20
    for item in listed:
        old.run("verify", item["path"])
    (version,) = old.pulled.glob("base@*")
    pulled = old.json("pull", "work:models/base")
    assert (pulled["path"], pulled["action"]) == (str(version), "none")


def test_a_name_stays_reserved_for_the_content_that_had_it(old):
    shutil.rmtree(old.pulled / "spare")
    old.own(write_model(old.work / "models/spare", 16, seed=77))
    assert old.pull("work:models/spare").name.startswith("spare@")


def test_a_promoted_name_gives_the_promoted_content(old):
    released = contents(old.work / "models/chat-v1")
    write_model(old.scratch / "export", 16, seed=77)
    assert contents(old.pull("chat-v1")) == released


def test_pulled_items_are_evicted_unless_pinned(old):
    size = total_bytes(old.pulled / "pinned")
    age(old.drafts()[0], 4)
    old.configure(tiers={"fast": {"budget": f"{2 * size}B"}})
    old.run("sweep")
    assert names(old.pulled) == ["base", "pinned"]  # The source of `base` has changed since.
    old.configure(tiers={"fast": {"budget": f"{size}B"}})
    old.run("sweep", code=5)
    old.run("unpin", old.pulled / "pinned")
    old.run("sweep")
    assert names(old.pulled) == ["base"]


def test_a_pin_in_a_shared_tier_holds_until_it_is_taken_back(old):
    run = old.work / "runs/shared"
    old.train(run, 300, seed=SHARED)
    old.run("sweep")
    assert steps_in(run) == [100, 300]
    old.run("unpin", run / "checkpoint-100")
    old.run("sweep")
    assert steps_in(run) == [300]


def test_the_rules_and_a_pin_go_on_for_a_run_and_its_old_copies(old, runs):
    old.train(runs / "ft", 500, seed=FT, days=DUE_DAYS)
    assert sorted(changes(old)) == [
        ("rescue", runs / "ft/checkpoint-500"),
        ("trash", runs / "ft/checkpoint-300"),
        ("trash", old.promoted / "ft/checkpoint-300"),
    ]
    assert steps_in(runs / "ft") == steps_in(old.promoted / "ft") == [100, 400, 500]
    old.run("unpin", runs / "ft/checkpoint-100")
    old.run("sweep")
    assert steps_in(runs / "ft") == steps_in(old.promoted / "ft") == [400, 500]


def test_an_inner_path_with_no_rules_stays_exempt(old, runs):
    old.train(runs / "exempt", 400, seed=EXEMPT, days=DUE_DAYS)
    assert changes(old) == [("rescue", runs / "exempt/checkpoint-400")]


def test_tracking_again_replaces_the_old_rules(old, runs):
    old.run("track", runs, "--keep-last", "3")
    old.train(runs / "ft", 500, seed=FT)
    assert changes(old) == []
    assert len(old.json("status")["tracked"]) == 4


def test_untracking_ends_the_old_rules(old, runs):
    old.run("untrack", runs)
    old.train(runs / "ft", 500, seed=FT, days=DUE_DAYS)
    assert changes(old) == []


def test_new_results_are_rescued_with_the_old(old):
    results = old.scratch / "results"
    age(old.own(write(results / "more.csv", "gsm8k,0.4\n")), DUE_DAYS)
    assert changes(old) == [("rescue", results)]
    (version,) = old.promoted.glob("*/results@*")
    assert contents(version) == contents(results)
    assert names(version.with_name("results")) == [".stage", "scores.csv"]


def test_a_run_remembers_its_order(old, runs):
    assert old.latest(runs / "rolled-back") == runs / "rolled-back/checkpoint-200"


def test_what_was_forgotten_stays_apart(old, runs):
    (later,) = old.promoted.glob("forgotten@*")
    old.train(runs / "forgotten", 300, seed=SUCCESSOR, days=DUE_DAYS)
    sweep_for_good(old)
    assert steps_in(old.promoted / "forgotten") == [500]
    assert steps_in(later) == [200, 300]
    assert old.latest(runs / "forgotten") == runs / "forgotten/checkpoint-300"


def test_the_purged_successor_of_a_forgotten_run_resumes_from_its_own_copy(old, runs):
    (later,) = old.promoted.glob("forgotten@*")
    shutil.rmtree(runs / "forgotten")
    assert old.latest(runs / "forgotten") == later / "checkpoint-200"


def test_a_moved_checkpoint_is_resumed_from_its_copy(old):
    assert old.latest(old.work / "runs/moved") == old.promoted / "moved/checkpoint-100"


def test_a_purged_run_is_resumed_and_its_old_copies_follow_its_rules(old, runs):
    assert old.latest(runs / "purged") == old.promoted / "purged/checkpoint-200"
    age_leases(old.work, 2)
    old.train(runs / "purged", 300, seed=PURGED, days=DUE_DAYS)
    old.run("sweep")
    assert steps_in(old.promoted / "purged") == [200, 300]


@pytest.mark.parametrize("is_swept_first", [False, True])
@pytest.mark.parametrize("steps", [(10, 20, 30), (500, 600, 700)], ids=["lower", "higher"])
def test_a_new_experiment_leaves_a_purged_run_its_copies(old, runs, steps, is_swept_first):
    copies = held(old.promoted / "purged")
    if is_swept_first:
        old.run("sweep")
    old.train(runs / "purged", *steps, seed=77, days=DUE_DAYS)
    sweep_for_good(old)
    assert held(old.promoted / "purged") == copies
    (own,) = old.promoted.glob("purged@*")
    assert steps_in(own) == steps_in(runs / "purged") == list(steps[1:])
    assert old.latest(runs / "purged") == runs / f"purged/checkpoint-{steps[-1]}"


@pytest.mark.parametrize("is_swept_first", [True, False])
@pytest.mark.parametrize("is_name_reused", [True, False])
def test_a_pin_and_copies_follow_a_rename(old, runs, is_swept_first, is_name_reused):
    if is_swept_first:
        old.run("sweep")
    renamed = (runs / "ft").rename(runs / "ft-old")
    old.train(renamed, 500, seed=FT)
    if is_name_reused:
        old.train(runs / "ft", 100, 600, 700, seed=77)
    assert "rescue" not in dict(changes(old))
    sweep_for_good(old)
    assert steps_in(renamed) == [100, 400, 500]
    assert steps_in(old.promoted / "ft") == [100, 400]

    for save in renamed.iterdir():
        if save.name != "checkpoint-500":
            shutil.rmtree(save)
    sweep_for_good(old)
    assert steps_in(old.promoted / "ft") == [100, 400]


def test_new_times_on_an_old_run_change_nothing(old, runs):
    age(runs / "ft", DUE_DAYS)
    assert changes(old) == []
    assert [save["step"] for save in old.json("ls", runs / "ft")["checkpoints"]] == [100, 300, 400]


def test_the_trash_is_listed_and_restored(old, runs):
    entries = trash(old)
    assert sorted(entries) == [old.pulled / "removed", runs / "ft/checkpoint-200"]
    for path, entry in entries.items():
        before = contents(entry)
        old.run("restore", path)
        assert contents(path) == before
    assert old.json("pull", "work:models/removed")["action"] == "none"


def test_the_trash_is_emptied_after_its_term_and_not_before(old, runs):
    old.configure(tiers={tier: {"keep_trash": "36500d"} for tier in ("scratch", "fast")})
    old.run("sweep")
    assert len(trash(old)) == 2
    old.configure(tiers={tier: {"keep_trash": "3d"} for tier in ("scratch", "fast")})
    assert ("empty", runs / "ft/checkpoint-200") in actions(old.json("sweep"))
    assert trash(old) == {}


def test_a_draft_is_resumed(old):
    pulled = old.json("pull", "work:models/large")
    assert 0 < pulled["bytes_copied"] < pulled["bytes_total"]
    assert contents(old.pulled / "large") == contents(old.work / "models/large")
    assert old.drafts() == []


def test_an_abandoned_draft_is_cleared(old):
    (draft,) = old.drafts()
    age(draft, 4)
    old.run("sweep")
    assert old.drafts() == []


def schedule(site, *words):
    return site.json("schedule", *words, engine="")


def our_lines():
    return [line for line in CRONTAB.read_text().splitlines() if "--scheduled" in line]


def test_the_old_line_of_the_schedule_still_sweeps(old, runs):
    shown = schedule(old, "show")
    assert (shown["with"], shown["at"], shown["state"]) == ("cron", "02:30", "active")
    old.train(runs / "ft", 500, seed=FT, days=DUE_DAYS)
    (line,) = our_lines()
    as_in_cron = dict.fromkeys(old.environment().keys() - {"HOME", "PATH"})
    old.spawn("sh", "-c", line.split(maxsplit=5)[5], env=as_in_cron).wait()
    assert steps_in(old.promoted / "ft") == [100, 400, 500]
    assert our_lines() == [line]
    assert schedule(old, "show")["last_run"]["ok"]


def test_installing_again_replaces_the_old_schedule(old):
    schedule(old, "install", "--with", "cron", "--at", "03:15")
    assert [line.split()[:2] for line in our_lines()] == [["15", "3"]]


def test_the_old_schedule_can_be_removed(old):
    schedule(old, "remove")
    assert CRONTAB.read_text() == "0 0 1 1 * echo Ann's own\n"
    assert not schedule(old, "show")["installed"]
